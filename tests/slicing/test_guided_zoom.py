import numpy as np
import pytest
from helpers import create_random_boxes

from mmtline.slicing import guided_zoom
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.sliced_inference import MergeSettings, predict_sliced
from mmtline.slicing.views import View
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections

FINE_VIEW = View(scale=0.7, window=224, overlap=24, sizes=(0, 128))
PHOTO_WH = (4000, 3000)


def create_hints(boxes, scores=0.5):
    boxes = np.array(boxes, float).reshape(-1, 4)
    return Detections(boxes, np.broadcast_to(scores, len(boxes)), np.zeros(len(boxes), np.int64))


@pytest.mark.parametrize("seed", range(20))
def test_guided_windows_contain_every_hint_and_lie_inside_the_photo(seed):
    rng = np.random.default_rng(seed)
    boxes = np.vstack([create_random_boxes(rng, rng.integers(1, 120), PHOTO_WH, (20, 180)), [[0, 2970, 30, 3000]]])
    window_boxes = np.array(
        [window.photo_box for window in guided_zoom.get_guided_windows(create_hints(boxes), 0.1, FINE_VIEW, PHOTO_WH)]
    )
    assert box_ops.compute_intersections(boxes, window_boxes).max(1) == pytest.approx(box_ops.compute_areas(boxes))
    assert box_ops.clip_boxes(window_boxes, PHOTO_WH) == pytest.approx(window_boxes)


def test_clustered_hints_share_a_window_and_low_score_or_large_hints_are_ignored():
    cluster = create_random_boxes(np.random.default_rng(0), 30, (290, 290), (20, 50)) + 1000
    others = [[3000, 100, 3040, 140], [2000, 2000, 2900, 2900]]
    hints = create_hints([*cluster, *others], [0.5] * 30 + [0.09, 0.9])
    assert len(guided_zoom.get_guided_windows(hints, 0.1, FINE_VIEW, PHOTO_WH)) == 1
    assert guided_zoom.get_guided_windows(create_hints([]), 0.1, FINE_VIEW, PHOTO_WH) == []


def test_dense_hints_fall_back_to_all_windows():
    hints = create_hints(create_random_boxes(np.random.default_rng(0), 5000, PHOTO_WH, (20, 150)))
    assert guided_zoom.get_guided_windows(hints, 0.1, FINE_VIEW, PHOTO_WH) == FINE_VIEW.get_windows(PHOTO_WH)


def test_guided_zoom_detects_all_objects_with_few_windows():
    gt_boxes, window_scales = create_random_boxes(np.random.default_rng(0), 12, PHOTO_WH, (24, 60)), []

    def predict(_, windows):
        for window in windows:
            window_scales.append(window.scale[0])
            boxes = box_ops.clip_boxes(window.from_photo(gt_boxes), window.size_wh)
            # The coarse view scores them below min_score.
            yield create_hints(boxes, 0.9 if window.scale[0] == 0.7 else 0.04)[
                (box_ops.compute_sizes(boxes) >= 3).all(1)
            ]

    views, photo = [View(scale=0.26, window=224, sizes=(20, 176)), FINE_VIEW], ImagePyramid(np.empty((3000, 4000, 0)))
    detections = predict_sliced(photo, views, predict, MergeSettings(), 0.03).detections
    assert sorted(detections.boxes.round(3).tolist()) == sorted(gt_boxes.round(3).tolist())
    assert window_scales.count(0.7) <= len(gt_boxes)


def calibrate_on_bolts(weak_count, photo_count=20, critical_index=1):
    """Each photo has ten distant bolts. In `weak_count` photos, the first has a hint score of only 0.055."""
    bolts = np.array([[400 * i, 100, 400 * i + 30, 130] for i in range(10)], float)
    scores = [[0.055 if index < weak_count else 0.11] + [0.11] * 9 for index in range(photo_count)]
    is_critical = np.arange(10) == critical_index
    return guided_zoom.calibrate_guidance(
        [
            guided_zoom.measure_window_recall(
                create_hints(bolts, photo_scores), bolts, is_critical, FINE_VIEW, PHOTO_WH
            )
            for photo_scores in scores
        ]
    )


def test_calibration_selects_the_highest_threshold_that_keeps_the_recall():
    assert (calibrate_on_bolts(6)["score"], calibrate_on_bolts(6)["recall"]) == (0.1, 0.97)
    assert (calibrate_on_bolts(7)["score"], calibrate_on_bolts(7)["recall"]) == (0.05, 1)
    assert calibrate_on_bolts(1, critical_index=0)["score"] == 0.05


@pytest.mark.parametrize(("windows", "guided"), [(120, True), (121, False)])
def test_guidance_that_saves_under_half_of_the_windows_is_not_used(windows, guided):
    rows = np.array([[windows, 300, 100]] * len(guided_zoom.SCORE_THRESHOLDS) + [[240, 300, 100]])
    assert bool(guided_zoom.calibrate_guidance([rows])) == guided


def test_calibration_is_empty_with_too_few_objects_or_no_hints():
    assert calibrate_on_bolts(0, photo_count=9) == {}
    bolts = create_random_boxes(np.random.default_rng(0), 200, PHOTO_WH)
    assert (
        guided_zoom.calibrate_guidance(
            [guided_zoom.measure_window_recall(create_hints([]), bolts, np.zeros(200, bool), FINE_VIEW, PHOTO_WH)]
        )
        == {}
    )
