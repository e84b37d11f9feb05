"""The GPU back end, for TensorRT 10.3 to 11. Importing this package needs neither TensorRT nor CUDA."""
