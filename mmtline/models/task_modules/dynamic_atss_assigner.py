"""Dynamic ATSS: positives are chosen by the IoUs of both the anchors and the predictions.

Shapes: B images, N anchors over all levels, G boxes in the batch, K candidates for each box.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from mmdet.models.task_modules import AssignResult, BaseAssigner
from mmdet.registry import TASK_UTILS
from mmdet.structures.bbox import bbox_overlaps
from mmengine.structures import InstanceData
from torch import Tensor

from mmtline.models.layers.chunking import split_box_indices


class BatchBoxes(NamedTuple):
    """The boxes of all images of a batch."""

    boxes: Tensor  # (G, 4)
    image_indices: Tensor  # (G,)

    @classmethod
    def concatenate(cls, image_boxes: Sequence[Tensor]) -> "BatchBoxes":
        """Join each image's (n, 4) boxes. The counts come from the shapes, so the host does not wait for the device."""
        boxes = torch.cat(list(image_boxes)).float()
        image_indices = torch.repeat_interleave(torch.tensor([len(each) for each in image_boxes]))
        return cls(boxes, image_indices.to(boxes.device))


def compute_box_centers(boxes: Tensor) -> Tensor:
    """Return the centers, (..., 2), of (..., 4) boxes."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


@TASK_UTILS.register_module()
class DynamicATSSAssigner(BaseAssigner):
    """Assigns anchors to ground-truth boxes by the rule of Dynamic ATSS.

    With A the IoU of a candidate anchor and P the IoU of its prediction, the candidate is positive if its center lies
    in the box and `A + P >= mean(A) + std(A) + mean(P) + std(P)` over that box's candidates. An anchor that is
    positive for several boxes is assigned to the one with the largest A + P.

    Args:
        topk: The number of candidates for each box and level: the anchors nearest to the box's center.
    """

    def __init__(self, topk: int = 9) -> None:
        self.topk = topk

    def assign(
        self,
        pred_instances: InstanceData,
        num_level_priors: list[int],
        gt_instances: InstanceData,
        gt_instances_ignore: InstanceData | None = None,
    ) -> AssignResult:
        """Assign one image, as `ATSSAssigner.assign` does. `pred_instances.bboxes` holds the decoded predictions."""
        if "bboxes" not in pred_instances:
            raise ValueError(
                "DynamicATSSAssigner needs pred_instances.bboxes. Use it with DynamicATSSHead or DVRAtssHead."
            )
        anchors = pred_instances.priors[:, :4]
        ignored_boxes = gt_instances.bboxes[:0] if gt_instances_ignore is None else gt_instances_ignore.bboxes
        (gt_inds,), (overlaps,) = self.assign_batch(
            anchors,
            num_level_priors,
            pred_instances.bboxes[None],
            anchors.new_ones(1, len(anchors), dtype=torch.bool),
            BatchBoxes.concatenate([gt_instances.bboxes]),
            BatchBoxes.concatenate([ignored_boxes]),
        )
        labels = torch.cat([gt_inds.new_tensor([-1]), gt_instances.labels])[gt_inds.clamp(min=0)]
        return AssignResult(len(gt_instances), gt_inds, overlaps, labels)

    @torch.no_grad()
    def assign_batch(
        self,
        anchors: Tensor,
        level_sizes: list[int],
        predicted_boxes: Tensor,
        is_valid: Tensor,
        ground_truth: BatchBoxes,
        ignored: BatchBoxes,
    ) -> tuple[Tensor, Tensor]:
        """Assign all images at once. No shape depends on a tensor's values, so the host never waits for the device.

        Args:
            anchors: (N, 4) the anchors, which all images share.
            level_sizes: The number of anchors on each level.
            predicted_boxes: (B, N, 4) the decoded predictions.
            is_valid: (B, N) false for the anchors in an image's padding.
            ground_truth: The boxes to assign.
            ignored: Regions in which background anchors are ignored.

        Returns:
            (B, N) each anchor's index into `ground_truth` plus one, 0 for background, or -1 if it is ignored or
            invalid; and (B, N) the mean of A and P for positives, otherwise 0.
        """
        anchors = anchors.float()
        centers = compute_box_centers(anchors)
        boxes, image_indices = ground_truth
        no_box = len(boxes) + 1
        gt_inds = torch.full((is_valid.numel(),), no_box, device=anchors.device)
        best_quality = anchors.new_zeros(is_valid.numel())
        if len(boxes):
            candidates = self._find_candidates(centers, level_sizes, is_valid, ground_truth)  # (G, K)
            flat_candidates = image_indices[:, None] * len(anchors) + candidates  # indices into B * N
            is_candidate = is_valid.flatten()[flat_candidates]  # a level may have fewer than topk valid anchors
            targets = boxes[:, None].expand(-1, candidates.shape[1], -1)
            predictions = predicted_boxes.flatten(0, 1)[flat_candidates].float()
            anchor_ious = bbox_overlaps(anchors[candidates], targets, is_aligned=True)
            predicted_ious = bbox_overlaps(predictions, targets, is_aligned=True)
            quality = anchor_ious + predicted_ious
            threshold = _compute_threshold(torch.stack([anchor_ious, predicted_ious]), is_candidate)
            is_positive = is_candidate & (quality >= threshold) & _is_inside(centers[candidates], targets)

            best_quality.scatter_reduce_(0, flat_candidates.flatten(), quality.where(is_positive, 0).flatten(), "amax")
            is_best = is_positive & (quality == best_quality[flat_candidates])
            box_numbers = torch.arange(1, no_box, device=anchors.device)[:, None].where(is_best, no_box)
            gt_inds.scatter_reduce_(0, flat_candidates.flatten(), box_numbers.flatten(), "amin")

        is_ignored = ~is_valid | _find_covered_anchors(centers, ignored, len(is_valid))
        gt_inds = gt_inds.view_as(is_valid)
        return gt_inds.where(gt_inds != no_box, -is_ignored.long()), best_quality.view_as(is_valid) / 2

    def _find_candidates(
        self, centers: Tensor, level_sizes: list[int], is_valid: Tensor, ground_truth: BatchBoxes
    ) -> Tensor:
        """Return, (G, K), the indices of each level's `topk` anchors nearest to each box. Invalid anchors come last."""
        box_centers = compute_box_centers(ground_truth.boxes)
        penalties = torch.where(is_valid, 0.0, torch.inf)
        candidates = []
        level_start = 0
        for level_centers, level_penalties in zip(
            centers.split(level_sizes), penalties.split(level_sizes, 1), strict=True
        ):
            x, y = level_centers.T.contiguous()
            nearest = []
            for chunk in split_box_indices(box_centers, len(level_centers)):
                distances = (x - box_centers[chunk, :1]).square_().add_((y - box_centers[chunk, 1:]).square_())
                distances += level_penalties.index_select(0, ground_truth.image_indices[chunk])
                nearest.append(distances.topk(min(self.topk, len(level_centers)), largest=False).indices)
            candidates.append(torch.cat(nearest) + level_start)
            level_start += len(level_centers)
        return torch.cat(candidates, 1)


def _compute_threshold(ious: Tensor, is_candidate: Tensor) -> Tensor:
    """Return, (G, 1), the sum of the means and standard deviations of (2, G, K) `ious` over each box's candidates."""
    counts = is_candidate.sum(1, keepdim=True)
    means = ious.where(is_candidate, 0).sum(2, keepdim=True) / counts
    variances = (ious - means).where(is_candidate, 0).square().sum(2, keepdim=True) / (counts - 1)
    return (means + variances.sqrt()).sum(0)


def _find_covered_anchors(centers: Tensor, regions: BatchBoxes, image_count: int) -> Tensor:
    """Return, (B, N), whether an anchor's center lies in one of its image's `regions`."""
    counts = centers.new_zeros(image_count, len(centers))
    for chunk in split_box_indices(regions.boxes, centers.numel()):
        counts.index_add_(0, regions.image_indices[chunk], _is_inside(centers, regions.boxes[chunk, None]).float())
    return counts > 0


def _is_inside(points: Tensor, boxes: Tensor) -> Tensor:
    return torch.minimum(points - boxes[..., :2], boxes[..., 2:] - points).amin(-1) > 0.01
