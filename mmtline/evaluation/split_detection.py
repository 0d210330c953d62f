"""Running a detector on every photo of a dataset split."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmtline.structures.annotations import DatasetSplit
from mmtline.structures.detections import Detections
from mmtline.utils.image_io import read_photo


class SplitDetections(NamedTuple):
    """For each photo, in the split's order: its detections, and the seconds spent on decoding and detection."""

    detections: list[Detections]
    seconds: list[float]


def detect_split(detect: Callable[[np.ndarray], Detections], split: DatasetSplit) -> SplitDetections:
    """Call `detect` on the upright BGR pixels of each photo of `split`.

    Example: `compute_average_precision(ground_truths, detect_split(detector, split).detections, classes)`
    """
    result = SplitDetections([], [])
    for photo in split.photos:
        start = time.perf_counter()
        result.detections.append(detect(read_photo(split.get_photo_path(photo))))
        result.seconds.append(time.perf_counter() - start)
    return result
