import contextlib
import io

import numpy as np
import pytest
from helpers import create_random_boxes, write_split
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmtline.data_tools.coco import load_split, write_coco
from mmtline.evaluation.average_precision import GroundTruth, compute_average_precision, get_ground_truths
from mmtline.structures import box_ops
from mmtline.structures.bolt_roles import BoltNames
from mmtline.structures.detections import Detections


@pytest.mark.parametrize("categories", [{"bolt": 1, "ring": 2}, {"ring": 0, "bolt": 90}])
def test_perfect_detections_score_one_for_any_category_ids_and_over_100_objects(tmp_path, categories):
    bolts = [("bolt", [x * 6, y * 6, 5, 5]) for x in range(15) for y in range(10)]
    write_split(tmp_path, "val", {"a.jpg": [*bolts, ("ring", [0, 0, 50, 50])], "b.jpg": []}, categories)
    split = load_split(tmp_path, "val")
    classes = ["bolt", "ring"]
    perfect = Detections(split.photos[0].boxes, np.linspace(0.9, 0.5, 151), np.array([0] * 150 + [1]))
    scores = compute_average_precision(get_ground_truths(split, classes, BoltNames()), [perfect, Detections()], classes)
    for name in ("AP", "AP75", "bolt/AP", "ring/AP50", "AP_small", "AP_medium"):
        assert scores[name] == pytest.approx(1)
    assert "AP_large" not in scores


def test_scores_equal_pycocotools_summary(tmp_path):
    rng = np.random.default_rng(0)
    boxes = box_ops.to_xywh(create_random_boxes(rng, 40, (400, 400), (10, 150))).round()
    annotations = [("ab"[index % 2], box, index < 4) for index, box in enumerate(boxes.tolist())]
    write_split(tmp_path, "val", {"a.jpg": annotations}, size=(402, 402))
    split = load_split(tmp_path, "val")
    write_coco(split, "")
    truth = GroundTruth(split.photos[0].boxes, np.arange(40) % 2, split.photos[0].crowd)
    result = Detections(truth.boxes + rng.normal(0, 2, (40, 4)), rng.random(40), truth.labels ^ (rng.random(40) < 0.2))
    rows = np.column_stack([np.ones(40), box_ops.to_xywh(result.boxes), result.scores, result.labels + 1])
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO(split.path)
        reference = COCOeval(coco, coco.loadRes(rows), "bbox")
        reference.evaluate()
        reference.accumulate()
        reference.summarize()
    scores = compute_average_precision([truth], [result], ["a", "b"])
    names = ("AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large")
    assert [scores[name] for name in names] == pytest.approx(reference.stats[:6])


def test_threshold_maximizes_f1_and_empty_detections_score_zero():
    boxes = np.array([[0, 0, 9, 9], [20, 0, 29, 9], [40, 0, 49, 9], [60, 0, 69, 9.0]])
    truth = GroundTruth(boxes[:2], np.zeros(2, int), np.zeros(2, bool))
    result = Detections(boxes, np.array([0.9, 0.6, 0.3, 0.2]), np.zeros(4, int))
    assert compute_average_precision([truth], [result], ["a"])["a/threshold"] == 0.6
    assert compute_average_precision([truth], [Detections()], ["a"])["AP50"] == 0
