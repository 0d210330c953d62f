import numpy as np
import pytest
from helpers import create_random_boxes

from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.sliced_inference import MergeSettings, predict_sliced
from mmtline.slicing.views import View
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections


def detect_boxes(gt_boxes, views, size_wh):
    """Run sliced inference with a fake detector that boxes each visible part, and scores truncated boxes higher."""
    gt_boxes = np.array(gt_boxes, float).reshape(-1, 4)

    def predict(_, windows):
        for window in windows:
            full_boxes = window.from_photo(gt_boxes)
            visible = box_ops.clip_boxes(full_boxes, window.size_wh)
            scores = np.where((visible == full_boxes).all(1), 0.8, 0.9)
            yield Detections(visible, scores, np.zeros(len(gt_boxes), np.int64))[
                (box_ops.compute_sizes(visible) >= 4).all(1)
            ]

    detections = predict_sliced(ImagePyramid(np.empty((*size_wh[::-1], 0))), views, predict, MergeSettings()).detections
    return sorted(detections.boxes.round(3).tolist())


def test_object_on_a_window_border_gives_one_complete_box():
    assert detect_boxes([630, 50, 700, 90], [View(scale=1, window=640, overlap=160)], (1120, 640)) == [
        [630, 50, 700, 90]
    ]


def test_object_wider_than_the_overlap_gets_a_refinement_window():
    assert detect_boxes([170, 160, 280, 270], [View(scale=1, window=224, overlap=16)], (432, 432)) == [
        [170, 160, 280, 270]
    ]


def test_large_and_small_objects_come_from_their_own_views():
    views = [View(fit=(448, 448), sizes=(32, 1e9)), View(scale=1, window=640, sizes=(0, 400))]
    gt_boxes = [[500, 400, 2000, 1900], [1210, 600, 1240, 630]]
    assert detect_boxes(gt_boxes, views, (4000, 3000)) == gt_boxes


def test_touching_objects_on_a_window_border_are_not_merged():
    gt_boxes = [[190, 50, 216, 76], [212, 52, 238, 78]]
    assert detect_boxes(gt_boxes, [View(scale=1, window=224, overlap=16)], (432, 224)) == gt_boxes


@pytest.mark.parametrize("seed", range(25))
def test_random_scene_is_detected_exactly(seed):
    rng = np.random.default_rng(seed)
    size_wh = tuple(rng.integers(1000, 2500, 2).tolist())
    gt_boxes = np.vstack(
        [
            create_random_boxes(rng, 60, size_wh, (20, 120)),
            create_random_boxes(rng, 4, size_wh, (100, 900)),
            [[0, 0, 30, 30]],
        ]
    )
    gt_boxes = gt_boxes[np.triu(box_ops.compute_ious(gt_boxes, gt_boxes), 1).max(0) < 0.3]
    views = [
        View(fit=(448, 448), sizes=(32, 1e9)),
        View(scale=0.26, window=224, overlap=32, widest=448 * (seed % 3), sizes=(20, 176)),
        View(scale=0.7, window=224, overlap=24, sizes=(0, 128)),
    ]
    assert detect_boxes(gt_boxes, views, size_wh) == sorted(gt_boxes.round(3).tolist())


def test_boxes_beyond_the_photo_are_clipped_and_an_empty_photo_gives_none():
    detections = Detections(np.array([[-1.0, 4, 20, 30]]), np.array([0.9]), np.array([0]))
    result = predict_sliced(
        ImagePyramid(np.empty((50, 50, 0))),
        [View(scale=1)],
        lambda _, windows: [detections] * len(windows),
        MergeSettings(),
    )
    assert result.detections.boxes.tolist() == [[0, 4, 20, 30]]
    assert detect_boxes([], [View(scale=1)], (2000, 900)) == []
