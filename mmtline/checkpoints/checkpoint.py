"""mmtline's checkpoint format: weights, metadata and config, as tensors and built-in values only."""

import copy
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from mmengine import Config, ConfigDict, DefaultScope
from mmengine.device import get_device
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS
from torch import nn

from mmtline.checkpoints.components import find_unsafe_components
from mmtline.checkpoints.migrations import FORMAT_VERSION, migrate_checkpoint
from mmtline.checkpoints.quantization import dequantize_weights, quantize_weights
from mmtline.checkpoints.serialization import load_tensors, to_builtin_types
from mmtline.structures.model_metadata import ModelMetadata, Task
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import write_atomically

TASK_SCOPES: dict[Task, str] = {"detector": "mmdet", "classifier": "mmpretrain"}
# The entries of a config that describe the model rather than one run of it.
_PORTABLE_CONFIG_KEYS = ("model", "default_scope", "custom_imports", "classes", "bolts", "views", "merge", "crop_view")


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint of any format version, upgraded to the current one.

    Attributes:
        path: The file.
        config: The resolved config of the run, including `model`.
        state_dict: The model's parameters and buffers.
        stored_metadata: None if the model was trained on a stock dataset and has not been converted.
    """

    path: Path
    config: dict[str, Any]
    state_dict: dict[str, torch.Tensor]
    stored_metadata: ModelMetadata | None

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint that mmtline wrote, without running code from it.

        Raises:
            MmtlineError: For any other file. For a stock checkpoint, the message has the command that converts it.
        """
        content = read_checkpoint_dict(path)
        meta = content.get("meta")
        if not isinstance(meta, dict) or "mmtline_format" not in meta:
            raise _create_conversion_error(path)
        config = json.loads(meta["config_json"]) | dict(model=meta["model"])
        metadata = ModelMetadata.from_dict(meta["mmtline"]) if meta["mmtline"] else None
        return cls(path, config, content["state_dict"], metadata)

    @property
    def metadata(self) -> ModelMetadata:
        """`stored_metadata`. Raises `MmtlineError` if there is none."""
        if self.stored_metadata is None:
            raise _create_conversion_error(self.path)
        return self.stored_metadata

    def build_model(self, task: Task | None = None, device: str | None = None) -> nn.Module:
        """Build the trained model, in eval mode.

        Args:
            task: If given, a checkpoint of the other task is refused.
            device: Defaults to the best available one.
        """
        if task is not None and self.metadata.task != task:
            raise MmtlineError(f"{self.path} is a {self.metadata.task}, not a {task}. Check that they are not swapped.")
        model = build_safe_model(self.config["model"], self.config.get("default_scope", "mmengine"), self.path)
        model.load_state_dict(self.state_dict)
        return model.to(device or get_device()).eval()


def build_safe_model(model_config: Mapping[str, Any], scope: str, source: str | Path) -> nn.Module:
    """Build an untrained model, unless `find_unsafe_components` objects. `source` is the file to name in the error."""
    if unsafe_names := find_unsafe_components(model_config, scope):
        raise MmtlineError(
            f"{source} names the component {unsafe_names[0]!r}, which is not registered or could run code. "
            "If it is your own, import its module and call mmtline from Python."
        )
    with DefaultScope.overwrite_default_scope(scope):
        return revert_sync_batchnorm(MODELS.build(copy.deepcopy(ConfigDict(model_config))))


def read_checkpoint_dict(path: Path) -> dict[str, Any]:
    """Load any torch checkpoint safely. One of mmtline's is upgraded, and its int8 weights are restored."""
    content = load_tensors(path)
    migrate_checkpoint(content, path)
    dequantize_weights(content)
    return content


def convert_to_mmtline_format(checkpoint: dict[str, Any], config: Config, metadata: ModelMetadata | None) -> None:
    """Convert the dictionary that mmengine is about to save to the current format, in place.

    `meta["cfg"]`, the config as Python text, stays for the stock inferencers. mmtline never evaluates it.

    Args:
        checkpoint: Has `meta` and `state_dict`, and optionally the run state.
        config: The resolved config.
        metadata: None if the model cannot be used for inspection without `mmtline convert`.
    """
    settings = to_builtin_types(config.to_dict())
    checkpoint["meta"].update(
        mmtline_format=FORMAT_VERSION,
        mmtline=metadata.to_dict() if metadata else None,
        model=settings.pop("model"),  # not as JSON: some components require tuples, or numbers as keys
        config_json=json.dumps(settings),
    )
    if "message_hub" in checkpoint:
        # The loss history is only for the log, and pickles functions.
        hub = checkpoint["message_hub"]
        runtime_info = {key: value for key, value in hub["runtime_info"].items() if key != "cfg"}
        hub.update(log_scalars={}, runtime_info=runtime_info, resumed_keys=dict.fromkeys(runtime_info, True))
    checkpoint.update({key: to_builtin_types(value) for key, value in checkpoint.items() if key != "state_dict"})


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Save `content` atomically."""
    with write_atomically(path) as temp_path, temp_path.open("wb") as file:
        torch.save(content, file)


def write_inference_checkpoint(
    path: Path,
    config: Mapping[str, Any],
    state_dict: Mapping[str, torch.Tensor],
    metadata: ModelMetadata,
    *,
    quantize: bool = False,
) -> None:
    """Write a checkpoint without run state or paths, atomically.

    Args:
        path: The file.
        config: Has `model` and `default_scope`. Of its other entries, only those that describe the model are kept.
        state_dict: The model's parameters and buffers.
        metadata: The model's metadata.
        quantize: Whether to store large weights as int8.
    """
    portable_config = Config({key: config[key] for key in _PORTABLE_CONFIG_KEYS if key in config})
    portable_config.model.get("backbone", {}).pop("init_cfg", None)  # may name a local file
    content = dict(meta=dict(dataset_meta=dict(classes=tuple(metadata.classes))), state_dict=dict(state_dict))
    convert_to_mmtline_format(content, portable_config, metadata)
    if quantize:
        quantize_weights(content)
    write_checkpoint(path, content)


def write_compact_checkpoint(source: Path, target: Path) -> None:
    """Write a starter model: `source` with int8 weights and `is_starter` set, without paths or run state."""
    checkpoint = Checkpoint.read(source)
    metadata = replace(checkpoint.metadata, is_starter=True)
    write_inference_checkpoint(target, checkpoint.config, checkpoint.state_dict, metadata, quantize=True)


def _create_conversion_error(path: Path) -> MmtlineError:
    return MmtlineError(
        f"{path} has no mmtline metadata. If it is an MMDetection or MMPretrain checkpoint, convert it with the "
        f"config that it was trained with:\n  mmtline convert CONFIG {shlex.quote(str(path))} --out converted.pth"
    )
