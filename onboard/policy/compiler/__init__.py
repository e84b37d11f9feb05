"""Turns a policy's ONNX stages into machine code for this CPU.

    onnx_graph ─▶ graph ─▶ tensors ─▶ program ─▶ machine_code ─▶ cache
                    │         │
               operators/   kernels: copying, reductions, products, lookups ─▶ llvm_ir

`graph` looks up each ONNX node in `operators.OPERATORS`, whose entries are written with `Tensor`s as one would write
numpy. A tensor is only a recipe: views cost nothing, and elementwise work is fused into the loop that needs its result.
`program` writes those loops as LLVM IR, and `machine_code` has llvmlite compile them.

The code is for one agent, and takes the number of slots as an argument. Every size is thus a polynomial in that number
(`sizes`), and each view is proved to lie within its buffer for all of them. What cannot be proved is not compiled.

To cover another operator, add an entry to `OPERATORS`, and a case to tests/support/operator_cases.py.
"""
