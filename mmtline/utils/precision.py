"""Autocast for a model's backbone, neck and heads only. Unlike mmengine's mixed precision, it supports CPUs."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from mmengine.utils import apply_to
from torch import nn

# Box decoding, assignment and losses lie outside these modules' forward, and need float32.
_AUTOCAST_MODULES = ("backbone", "neck", "rpn_head", "bbox_head")


@functools.cache
def cpu_has_bfloat16() -> bool:
    """Return whether bfloat16 runs in hardware; emulated, it is slower than float32. False if torch cannot tell."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


def _run_with_autocast(device: str, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with torch.autocast(device, dtype=torch.bfloat16 if device == "cpu" else torch.float16):
        outputs = forward(*args, **kwargs)
    return apply_to(outputs, torch.is_tensor, torch.Tensor.float)


@contextmanager
def half_precision(model: nn.Module) -> Iterator[None]:
    """Run the backbone, neck and heads in float16 on CUDA, or in bfloat16 on a CPU that supports it."""
    device = next(model.parameters()).device.type
    modules = []
    if device == "cuda" or (device == "cpu" and cpu_has_bfloat16()):
        modules = [module for name, module in model.named_modules() if name.rpartition(".")[2] in _AUTOCAST_MODULES]
    for module in modules:
        module.forward = functools.partial(_run_with_autocast, device, module.forward)
    try:
        yield
    finally:
        for module in modules:
            del module.forward


def cpu_bfloat16(model: nn.Module) -> AbstractContextManager:
    """Return `half_precision` for a model on a CPU, and no autocast on a GPU, where float16 can overflow."""
    return half_precision(model) if next(model.parameters()).device.type == "cpu" else nullcontext()
