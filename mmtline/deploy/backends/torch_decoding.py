"""`slicing.dense_decoding` for a whole batch in PyTorch, so that only the selected boxes leave the device.

Shapes: B images, N priors over all levels, C classes, M candidates in the batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import batched_nms

from mmtline.structures.detections import Detections


def select_batch_detections(
    outputs: Mapping[str, Tensor], size_wh: tuple[int, int], test_cfg: Mapping[str, Any]
) -> list[Detections]:
    """Apply a dense detector's score threshold, per-level top-k and NMS on the device of `outputs`.

    Args:
        outputs: `boxes` (B, N, 4), `scores` (B, N, C), `qualities` (B, N) and `levels` (B, N).
        size_wh: The unpadded size of the images, to which boxes are clipped.
        test_cfg: The detector's `test_cfg`.

    Returns:
        Each image's detections, in descending order of score.
    """
    image_count, prior_count, class_count = outputs["scores"].shape
    candidates = (outputs["scores"] > test_cfg.get("score_thr", 0)).nonzero()  # (M, 3): image, prior, label
    if test_cfg.get("nms_pre", -1) > 0:
        images, priors, labels = candidates.T
        groups = images * prior_count + outputs["levels"][images, priors].long()
        candidates = candidates[_select_top_k(outputs["scores"][images, priors, labels], groups, test_cfg["nms_pre"])]
    images, priors, labels = candidates.T
    scores = (outputs["scores"][images, priors, labels] * outputs["qualities"][images, priors]).double()
    # In float64, because batched_nms separates its groups by adding large offsets to the coordinates.
    boxes = outputs["boxes"][images, priors].double()
    boxes = torch.minimum(boxes.clamp(min=0), boxes.new_tensor([*size_wh, *size_wh]))
    rows = torch.column_stack([boxes, scores, labels.double(), images.double()])
    rows = rows[(boxes[:, 2:] - boxes[:, :2] > test_cfg.get("min_bbox_size", -1)).all(1)]
    groups = (rows[:, 6] * class_count + rows[:, 5]).long()
    kept_rows = rows[batched_nms(rows[:, :4], rows[:, 4], groups, test_cfg["nms"]["iou_threshold"])].cpu().numpy()

    kept_rows = kept_rows[np.argsort(kept_rows[:, 6], kind="stable")]
    image_rows = np.split(kept_rows, np.searchsorted(kept_rows[:, 6], np.arange(1, image_count)))
    return [
        Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))[: test_cfg["max_per_img"]]
        for table in image_rows
    ]


def _select_top_k(scores: Tensor, groups: Tensor, count: int) -> Tensor:
    """Return the indices of the `count` highest `scores` of each value of `groups`."""
    order = scores.argsort(descending=True, stable=True)
    sorted_groups, group_order = groups[order].sort(stable=True)
    ranks = torch.arange(len(order), device=order.device) - torch.searchsorted(sorted_groups, sorted_groups)
    return order[group_order][ranks < count]
