"""How training multiplies its matrices: in bf16 where that is allowed and fast, and otherwise in fp32."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

LARGE_PRODUCT = 1 << 26
"""Multiply-adds, below which setting up a convolution costs more than it saves."""


def matmul_context(device: torch.device, allow_bf16: bool, width: int) -> Callable[[], AbstractContextManager[Any]]:
    """Makes the context for a network of this width to run in."""
    if allow_bf16 and has_bf16(device):
        return lambda: torch.autocast(device.type, torch.bfloat16)
    return _AsConvolutions if device.type == "cpu" and width >= 128 else nullcontext


class _AsConvolutions(TorchFunctionMode):
    """Runs large fp32 layers as 1 × 1 convolutions, which go to oneDNN. On AMD that is twice as fast as MKL."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is nn.functional.linear and args[0].dim() == 2 and len(args[0]) * args[1].numel() >= LARGE_PRODUCT:
            rows, weights, bias = args
            # Channels last, so nothing is copied. On one thread, torch takes oneDNN only for 16 images or more.
            images = rows.reshape(math.gcd(len(rows), 16), -1, 1, rows.shape[1]).permute(0, 3, 1, 2)
            return nn.functional.conv2d(images, weights[..., None, None], bias).permute(0, 2, 3, 1).flatten(0, 2)
        return function(*args, **kwargs or {})


class WithoutBf16(TorchFunctionMode):
    """Keeps torch's Muon in fp32. It always casts to bf16, which a CPU without that type emulates very slowly."""

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[0].clone() if function is torch.Tensor.bfloat16 else function(*args, **kwargs or {})


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
