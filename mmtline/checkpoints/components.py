"""Checking that a stored model config names only components that are safe to build."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from mmengine import DefaultScope
from mmengine.registry import MODELS, TASK_UTILS, WEIGHT_INITIALIZERS, Registry
from torch import nn

# The packages whose components are registered in any process that loads a checkpoint.
_KNOWN_PACKAGES = ("mmtline", "mmdet", "mmpretrain", "mmcv", "mmengine", "torch", "torchvision")
_SCOPES = ("mmdet", "mmpretrain", "mmengine")
_MMCV_OPERATORS = ("nms", "soft_nms", "RoIAlign", "RoIPool")  # mmcv.ops has no registry
# Library modules with a constructor that evaluates an argument, or loads a config or model that an argument names.
_UNSAFE_MODULES = re.compile(
    r"mm(det|pretrain)\..*(track|language_models|multimodal|hugging_face|timm|kd_one_stage|\.lad$|d2_wrapper)"
)


def find_unsafe_components(model: Mapping[str, Any], scope: str) -> list[str]:
    """List the components of a model config that a checkpoint may not name.

    mmengine imports, and mmcv's NMS evaluates, any type name that is not registered. So only registered names are
    accepted, without those whose constructors run code that their arguments name.

    Args:
        model: The config's `model`.
        scope: The config's `default_scope`.

    Returns:
        The offending `type` and `_scope_` values; empty if the model can be built.
    """
    if scope not in _SCOPES:
        return [str(scope)]
    allowed_types = set(_MMCV_OPERATORS)
    with DefaultScope.overwrite_default_scope(scope):
        for registry in (MODELS, TASK_UTILS, WEIGHT_INITIALIZERS):
            allowed_types.update(_iter_safe_names(registry))
    allowed = {"type": allowed_types, "_scope_": _SCOPES}
    return [
        str(value)
        for key, value in _iter_items(model)
        if key in allowed and value is not None and not (isinstance(value, str) and value in allowed[key])
    ]


def list_external_packages(model: nn.Module) -> list[str]:
    """Return the packages of `model`'s modules that mmtline does not import itself, such as a team's own."""
    return sorted({type(module).__module__.partition(".")[0] for module in model.modules()}.difference(_KNOWN_PACKAGES))


def _iter_safe_names(registry: Registry) -> Iterator[str]:
    for name, component in registry.module_dict.items():
        if not _UNSAFE_MODULES.match(component.__module__):
            yield from (name, f"{registry.scope}.{name}")
    for child in registry.children.values():
        yield from _iter_safe_names(child)


def _iter_items(node: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(node, Mapping):
        yield from node.items()
        node = list(node.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from _iter_items(child)
