"""Storing weight matrices as per-channel int8, which makes a checkpoint a quarter of its size."""

from typing import Any

import torch

# Smaller layers add little to the file, and include the output layers, which are the most sensitive to rounding.
_MIN_QUANTIZED_ELEMENTS = 25_000


def quantize_weights(content: dict[str, Any]) -> None:
    """Move each large weight from `content["state_dict"]` to `content["int8_weights"]`, as (values, scales).

    They leave `state_dict` so that a stock loader reports them as missing, and never uses unscaled integers.
    """
    state_dict = content["state_dict"]
    content["int8_weights"] = {}
    for name, weight in list(state_dict.items()):
        if name.endswith("weight") and weight.dim() > 1 and weight.numel() >= _MIN_QUANTIZED_ELEMENTS:
            weight = state_dict.pop(name).float()
            scales = weight.abs().amax(tuple(range(1, weight.dim())), keepdim=True).clamp(min=1e-20) / 127
            content["int8_weights"][name] = ((weight / scales).round().to(torch.int8), scales)


def dequantize_weights(content: dict[str, Any]) -> None:
    """Invert `quantize_weights` in place, to within half a scale step. Other checkpoints are left unchanged."""
    for name, (values, scales) in content.pop("int8_weights", {}).items():
        content["state_dict"][name] = values.float() * scales
