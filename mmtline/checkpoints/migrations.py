"""The table that upgrades a checkpoint of any earlier format, one version at a time."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from mmtline.structures.bolt_roles import BoltNames
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.errors import MmtlineError

FORMAT_VERSION = 3
# Format 2 named the layers of a fused ConvNeXt block differently from the stock block's.
_FUSED_LAYER_NAMES = {"widen": "pointwise_conv1", "narrow": "pointwise_conv2"}
_REMOVED_BUFFERS = ("validation_defects", "post_processor.missed_centres", "post_processor.flag_gamma")
_DISABLED_FLAG_THRESHOLD = 2.0  # above every probability


def migrate_checkpoint(content: dict[str, Any], path: Path) -> None:
    """Upgrade a loaded checkpoint to `FORMAT_VERSION`, in place. A file without a version is left unchanged.

    Args:
        content: The result of `load_tensors`.
        path: The file, for error messages.
    """
    meta = content.get("meta")
    if not isinstance(meta, dict) or "mmtline_format" not in meta:
        return
    version = meta["mmtline_format"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise MmtlineError(f"{path} has format {version}, but this mmtline reads 1 to {FORMAT_VERSION}. Upgrade it.")
    for source_version in range(version, FORMAT_VERSION):
        _MIGRATIONS[source_version](content)
    meta["mmtline_format"] = FORMAT_VERSION


def _migrate_1_to_2(content: dict[str, Any]) -> None:
    """Move the model config out of the JSON, where the tuple that SSD's anchor generator requires became a list."""

    def restore_tuple(node: dict[str, Any]) -> dict[str, Any]:
        if node.get("basesize_ratio_range"):
            node["basesize_ratio_range"] = tuple(node["basesize_ratio_range"])
        return node

    config = json.loads(content["meta"]["config_json"], object_hook=restore_tuple)
    content["meta"]["model"] = config.pop("model")
    content["meta"]["config_json"] = json.dumps(config)


def _migrate_2_to_3(content: dict[str, Any]) -> None:
    """Move what training learnt from the config to `ModelMetadata`, and drop the classifier's second library."""
    meta = content["meta"]
    config = json.loads(meta["config_json"])
    metadata = _build_format_2_metadata(config, content)
    for key in ("guidance", "score_thresholds", "int8_ranges"):
        config.pop(key, None)
    meta["config_json"] = json.dumps(config)
    meta["mmtline"] = metadata.to_dict() if metadata else None

    state_dict = content["state_dict"]
    if "validation_defects" in state_dict:
        for name in _REMOVED_BUFFERS:
            state_dict.pop(name, None)
        state_dict["flag_threshold"] = torch.tensor(_DISABLED_FLAG_THRESHOLD)


def _build_format_2_metadata(config: dict[str, Any], content: dict[str, Any]) -> ModelMetadata | None:
    """Return None for a model that was trained on a stock dataset, and so has no views or crop view."""
    meta = content["meta"]
    classes = list(config.get("classes") or meta.get("dataset_meta", {}).get("classes") or ())
    if not classes or not ("views" in config or "crop_view" in config):
        return None
    run_state = content.get("message_hub", {}).get("runtime_info", {})
    bolts = config.get("bolts") or {}
    shared: dict[str, Any] = dict(
        classes=classes,
        bolts=bolts,
        class_counts=config.get("class_counts") or [],
        trained_steps=meta.get("iter", 0),
        planned_steps=_estimate_planned_steps(config.get("train_cfg") or {}, meta),
        training_seconds=run_state.get("training_seconds", 0.0),
        validation_scores=run_state.get("validation", {}),
    )
    if "views" not in config:
        return ModelMetadata(
            task="classifier",
            crop_view=config["crop_view"],
            crop_context=config.get("crop_context"),
            defect_labels=list(meta["model"].get("defect_labels") or ()),
            **shared,
        )
    return ModelMetadata(
        task="detector",
        bolt_classes=config.get("bolt_classes", [name for name in classes if BoltNames(**bolts).is_bolt(name)]),
        defect_classes=config.get("defect_classes") or [],
        views=config["views"],
        merge=config.get("merge") or {},
        score_thresholds=dict(config.get("score_thresholds") or ()),
        guidance=config.get("guidance"),
        int8_ranges=[(_rename_layer(name), low, high) for name, low, high in config.get("int8_ranges") or ()],
        **shared,
    )


def _estimate_planned_steps(train_cfg: dict[str, Any], meta: dict[str, Any]) -> int:
    """Format 2 stored the steps and epochs that were run; a time limit may have made those fewer than configured."""
    if train_cfg.get("max_epochs") and meta.get("epoch"):
        return round(meta.get("iter", 0) * train_cfg["max_epochs"] / meta["epoch"])
    return train_cfg.get("max_iters") or 0


def _rename_layer(name: str) -> str:
    return re.sub(r"(?<=\.)(widen|narrow)$", lambda match: _FUSED_LAYER_NAMES[match[0]], name)


# From each version to the next. To change the format, raise FORMAT_VERSION, add an entry, and store a sample.
_MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {1: _migrate_1_to_2, 2: _migrate_2_to_3}
