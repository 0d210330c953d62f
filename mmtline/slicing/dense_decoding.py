"""Selection of a dense detector's detections in NumPy, equivalent to that of MMDetection's `BaseDenseHead`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmtline.slicing.sliced_inference import apply_batched_nms
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections


def select_detections(
    outputs: Mapping[str, np.ndarray], size_wh: tuple[int, int], test_cfg: Mapping[str, Any]
) -> Detections:
    """Apply a dense detector's score threshold, per-level top-k and NMS to one window.

    Args:
        outputs: For N priors and C classes, `boxes` (N, 4), `scores` (N, C), `qualities` (N,) and `levels` (N,).
        size_wh: The unpadded size of the window, to which boxes are clipped.
        test_cfg: The detector's `test_cfg`.

    Returns:
        The detections in descending order of score.
    """
    priors, labels = np.nonzero(outputs["scores"] > test_cfg.get("score_thr", 0))
    if not len(priors):
        return Detections()
    scores = outputs["scores"][priors, labels]
    levels = outputs["levels"][priors]
    order = np.lexsort((-scores, levels))
    if test_cfg.get("nms_pre", -1) > 0:
        ranks_in_level = np.arange(len(order)) - np.searchsorted(levels[order], levels[order])
        order = order[ranks_in_level < test_cfg["nms_pre"]]
    boxes = box_ops.clip_boxes(outputs["boxes"][priors[order]].astype(float), size_wh)
    candidates = Detections(boxes, (scores * outputs["qualities"][priors])[order].astype(float), labels[order])
    candidates = candidates[(box_ops.compute_sizes(boxes) > test_cfg.get("min_bbox_size", -1)).all(1)]
    return apply_batched_nms(candidates, test_cfg["nms"]["iou_threshold"])[: test_cfg["max_per_img"]]
