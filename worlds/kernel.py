"""How the simulators' inner loops are compiled.

numba keeps each compiled kernel in `__pycache__`, together with the kernels that it calls, and looks only at the
kernel's own file for changes. So after changing a kernel or a constant that another file uses, delete those folders.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and let other threads run meanwhile."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
