"""A run, a checkpoint or a user's torch module in; a verified policy file out.

Importing this package does not import torch.
"""

from .api import export_benchmarl, export_module, export_run
from .reports import ModuleExport, RunExport

__all__ = ["ModuleExport", "RunExport", "export_benchmarl", "export_module", "export_run"]
