"""The interface of an inference backend, and its input batching. This module does not import torch."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from mmtline.slicing.crops import CropView
from mmtline.slicing.views import parse_views
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.files import compute_sha256, translate_read_errors

Outputs = dict[str, np.ndarray]
InferenceFunction = Callable[[np.ndarray, np.ndarray], Outputs]
"""Maps padded BGR images (B, H, W, 3) and their unpadded width and height (2,) to the network's named outputs."""

_DEFAULT_PHOTO_WH = (4000, 3000)


class ExecutionInfo(NamedTuple):
    """Where and how a network runs. `str()` gives, for example, "cpu, openvino, int8"."""

    device: str
    runtime: str
    precision: str

    def __str__(self) -> str:
        return ", ".join(self)


class Backend(Protocol):
    """A network in one runtime. Its methods are thread-safe.

    Attributes:
        metadata: The checkpoint's metadata.
        export_spec: `exports` (whether ONNX export is supported), `batch` (the exported batch size), `divisor`
            (inputs are padded to multiples of it) and, for a detector, `test_cfg`.
        sha256: The checkpoint file's hash.
    """

    metadata: ModelMetadata
    export_spec: Mapping[str, Any]
    sha256: str

    @property
    def execution(self) -> ExecutionInfo:
        """The device, runtime and precision in use."""

    @property
    def backend_id(self) -> str:
        """The settings besides the checkpoint that affect outputs, for use in cache keys."""

    def __call__(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        """Return the network's outputs for each of `images`, which are BGR and of equal size."""

    def detect(self, images: Sequence[np.ndarray]) -> list[Detections]:
        """Return a detector's detections after NMS for each of `images`, which are BGR and of equal size."""


def get_padded_size(size_wh: Sequence[int], divisor: int) -> tuple[int, int]:
    """Return `size_wh` rounded up to multiples of `divisor`."""
    width, height = size_wh
    return width + -width % divisor, height + -height % divisor


def get_default_input_size(metadata: ModelMetadata, divisor: int) -> tuple[int, int]:
    """Return the padded width and height of a classifier's input, or of a window of a detector's last view."""
    if metadata.task == "classifier":
        return get_padded_size(CropView(**metadata.crop_view).input_size_wh, divisor)
    return get_padded_size(parse_views(metadata.views)[-1].get_size(_DEFAULT_PHOTO_WH), divisor)


def pad_batch(images: Sequence[np.ndarray], divisor: int, batch_size: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Build the arguments of an `InferenceFunction`.

    Args:
        images: BGR images of equal size.
        divisor: Width and height are zero-padded to multiples of it.
        batch_size: The minimum number of images; zero images are appended.

    Returns:
        The padded images (B, H, W, 3), and their unpadded width and height (2,).
    """
    height, width = images[0].shape[:2]
    padded_width, padded_height = get_padded_size((width, height), divisor)
    batch = np.zeros((max(batch_size, len(images)), padded_height, padded_width, 3), np.uint8)
    for index, image in enumerate(images):
        batch[index, :height, :width] = image
    return batch, np.array([width, height], np.float32)


def unbatch_outputs(outputs: Outputs, image_count: int) -> list[Outputs]:
    """Return the outputs of each of a batch's first `image_count` images."""
    return [{name: values[index] for name, values in outputs.items()} for index in range(image_count)]


def split_into_batches(images: Sequence[np.ndarray], batch_size: int) -> list[Sequence[np.ndarray]]:
    """Return consecutive slices of at most `batch_size` images."""
    return [images[start : start + batch_size] for start in range(0, len(images), batch_size)]


def compute_checkpoint_sha256(path: Path) -> str:
    """Return the file's hash, or raise an `MmtlineError` that names the unreadable checkpoint."""
    with translate_read_errors(path, "the checkpoint "):
        return compute_sha256(path)
