from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from mmtline.inspection.detector import Detector
from mmtline.slicing.scale_selection import list_photo_scales
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata

METADATA = ModelMetadata(
    task="detector",
    classes=["yoke", "bolt"],
    bolt_classes=["bolt"],
    views=[dict(fit=(352, 352), sizes=(26, 1e9)), dict(scale=0.7, window=448, overlap=48, sizes=(0, 128))],
    photo_long_sides=[3900, 4600, 6000],
    bolt_long_sides=[25, 37, 100],
)


class SizeLimitedDetector(Detector):
    """Detects the bolts that measure 16 to 128 px in a window, as a network does that was trained on those sizes."""

    def __init__(self, boxes, metadata):
        super().__init__(SimpleNamespace(metadata=metadata))
        self.boxes = boxes
        self.scales = set()

    def predict(self, pyramid, windows):
        for window in windows:
            self.scales.add(window.scale[0])
            full_boxes = window.from_photo(self.boxes)
            boxes = box_ops.clip_boxes(full_boxes, window.size_wh)
            sides = box_ops.compute_long_sides(full_boxes)
            boxes = boxes[(sides >= 16) & (sides <= 128) & (box_ops.compute_areas(boxes) > 0)]
            yield Detections(boxes, np.full(len(boxes), 0.9), np.ones(len(boxes), np.int64))


def detect_bolts(long_side, bolt_sides, metadata=METADATA):
    """Return the number of detections, the reported scale and the number of passes."""
    corners = np.linspace(0.1, 0.8, len(bolt_sides))[:, None] * (long_side, long_side / 2)
    detector = SizeLimitedDetector(np.hstack([corners, corners + np.array(bolt_sides)[:, None]]), metadata)
    detections, scale = detector.predict_photo(np.empty((long_side // 2, long_side, 0)))
    return len(detections), scale, len(detector.scales) - 1


@pytest.mark.parametrize("long_side", [3100, 4600, 7700])
def test_photo_like_the_training_ones_runs_once_at_its_own_resolution(long_side):
    assert detect_bolts(long_side, [24, 26, 30]) == (3, 1, 1)


@pytest.mark.parametrize("factor", [0.35, 0.5, 2, 4])
def test_resized_photo_gives_all_bolts_only_with_scale_selection(factor):
    sides = np.array([26, 40, 45, 60, 110]) * factor
    count, scale, _ = detect_bolts(round(4600 * factor), sides)
    assert (count, scale) == (5, pytest.approx(1 / factor))
    assert detect_bolts(round(4600 * factor), sides, replace(METADATA, photo_long_sides=[]))[0] < 5


def test_large_photo_of_distant_bolts_runs_at_full_resolution_and_keeps_large_bolts():
    assert detect_bolts(9200, [25, 30, 50, 52, 54, 300]) == (6, 1, 2)


def test_small_photo_is_enlarged_unless_it_is_a_close_up():
    assert detect_bolts(1600, [100, 110, 120]) == (3, 1, 1)
    assert detect_bolts(2300, [13, 14, 40, 45, 50]) == (5, 2, 2)


def test_scales_are_bounded_and_an_overview_only_detector_has_one():
    assert list_photo_scales((100, 80), METADATA) == [1, 3]
    assert list_photo_scales((18400, 9000), METADATA) == [0.25, 0.5, 1]
    assert list_photo_scales((100, 80), replace(METADATA, views=METADATA.views[:1])) == [1]
