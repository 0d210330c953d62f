"""Helpers for torch modules."""

from collections.abc import Sequence
from typing import Any

from mmengine.model import is_model_wrapper
from mmengine.runner import Runner
from torch import nn


def freeze_parameters(backbone: nn.Module, name_parts: Sequence[str]) -> None:
    """Disable gradients for each parameter whose name contains one of `name_parts`."""
    for name, parameter in backbone.named_parameters():
        if any(part in name for part in name_parts):
            parameter.requires_grad_(False)


def unwrap_model(runner: Runner) -> Any:
    """Return the runner's model without its distributed wrapper."""
    return runner.model.module if is_model_wrapper(runner.model) else runner.model
