"""The parity check: whether a runtime or a precision reproduces PyTorch's float32 outputs."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from mmtline.deploy.backends.base import InferenceFunction, Outputs
from mmtline.structures import box_ops
from mmtline.structures.model_metadata import Task

# Half precision stays well within these bounds; a wrong operator or an overflow does not.
MAX_SCORE_ERROR = 0.1
MAX_BOX_ERROR = 0.1
MAX_FLAG_ERROR = 0.25
MAX_MASK_ERROR = 0.1
_COMPARED_BOX_COUNT = 150
_SKY_BGR = (225, 200, 175)
# A synthetic scene, and a column of square crops of its bolts.
_IMAGE_DIRECTORY = Path(__file__).with_name("reference_images")


class ReferenceSample(NamedTuple):
    """The arguments of an `InferenceFunction`, and PyTorch's float32 outputs for them."""

    images: np.ndarray
    size_wh: np.ndarray
    expected: Outputs


class ParityResult(NamedTuple):
    """Differences from the expected outputs, each the maximum over all samples.

    Attributes:
        score_error: The maximum absolute difference of a score.
        box_error: Detector: the 95th percentile of the top-scoring boxes' edge errors, over their long sides.
        flag_error: Classifier: the fraction of `vetoed` and `flagged` values that differ.
        mask_error: Classifier: the 99th percentile of the absolute difference of `masks`.
    """

    score_error: float
    box_error: float = 0.0
    flag_error: float = 0.0
    mask_error: float = 0.0

    @property
    def passes(self) -> bool:
        """Whether all errors are within their bounds. NaN fails."""
        return bool(np.less_equal(self, (MAX_SCORE_ERROR, MAX_BOX_ERROR, MAX_FLAG_ERROR, MAX_MASK_ERROR)).all())


def create_reference_inputs(
    task: Task, shape_wh: tuple[int, int], batch_size: int = 1, divisor: int = 1
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Create an empty input, one filled with bolts, and a scene with as much padding as `divisor` allows.

    Args:
        task: For a classifier, each image of the second input shows one bolt; for a detector, a grid of bolts.
        shape_wh: The padded width and height.
        batch_size: The number of images in each input.
        divisor: The network's padding divisor.

    Returns:
        Three pairs of `InferenceFunction` arguments.
    """
    width, height = shape_wh
    bolt_column = _read_reference_image("bolts.jpg")
    bolts = np.split(bolt_column, len(bolt_column) // bolt_column.shape[1])
    cell_width, cell_height = shape_wh if task == "classifier" else (32, 32)
    row_count = math.ceil(height / cell_height)
    grid_shape = (batch_size, row_count, math.ceil(width / cell_width), cell_height, cell_width, 3)
    cells = np.resize([cv2.resize(bolt, (cell_width, cell_height)) for bolt in bolts], grid_shape)
    crowded = cells.swapaxes(2, 3).reshape(batch_size, row_count * cell_height, -1, 3)[:, :height, :width]
    scene = np.stack([cv2.resize(_read_reference_image("scene.jpg"), shape_wh)] * batch_size)
    full_size = np.array(shape_wh, np.float32)
    return [
        (np.full(crowded.shape, _SKY_BGR, np.uint8), full_size),
        (np.ascontiguousarray(crowded), full_size),
        (scene, np.array([width, height - divisor + 1], np.float32)),
    ]


def _read_reference_image(name: str) -> np.ndarray:
    # cv2.imread cannot open non-ASCII paths on Windows.
    return np.asarray(cv2.imdecode(np.fromfile(_IMAGE_DIRECTORY / name, np.uint8), cv2.IMREAD_COLOR))


def create_reference_samples(
    run: InferenceFunction, inputs: Iterable[tuple[np.ndarray, np.ndarray]]
) -> list[ReferenceSample]:
    """Return each of `inputs` with the outputs that `run` gives for it."""
    return [ReferenceSample(images, size_wh, run(images, size_wh)) for images, size_wh in inputs]


def measure_parity(run: InferenceFunction, samples: Sequence[ReferenceSample], task: Task) -> ParityResult:
    """Return the differences between the outputs of `run`, a dense detector or a classifier, and those of `samples`."""
    compare_outputs = _compare_detector_outputs if task == "detector" else _compare_classifier_outputs
    errors = [compare_outputs(run(images, size_wh), expected) for images, size_wh, expected in samples]
    return ParityResult(*np.max(errors, 0).tolist())


def _compare_detector_outputs(actual: Outputs, expected: Outputs) -> ParityResult:
    actual_scores = actual["scores"] * actual["qualities"][..., None]
    expected_scores = expected["scores"] * expected["qualities"][..., None]
    top_priors = np.argsort(-expected_scores[0].max(1))[:_COMPARED_BOX_COUNT]
    expected_boxes = expected["boxes"][0, top_priors]
    edge_errors = np.abs(actual["boxes"][0, top_priors] - expected_boxes).max(1)
    # Not the maximum: in an image with few objects, some of these boxes are low-scoring noise.
    box_error = np.quantile(edge_errors / box_ops.compute_long_sides(expected_boxes).clip(8), 0.95)
    return ParityResult(np.abs(actual_scores - expected_scores).max(), box_error=box_error)


def _compare_classifier_outputs(actual: Outputs, expected: Outputs) -> ParityResult:
    flag_error = np.mean([actual[name] != expected[name] for name in ("vetoed", "flagged")])
    mask_error = np.quantile(np.abs(actual["masks"] - expected["masks"]), 0.99) if "masks" in expected else 0.0
    score_error = np.abs(actual["scores"] - expected["scores"]).max()
    return ParityResult(score_error, flag_error=float(flag_error), mask_error=float(mask_error))
