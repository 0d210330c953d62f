"""The Dynamic ATSS head: stock ATSS whose assigner also receives the predictions.

Shapes: B images, N anchors over all levels, P positives in the batch.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.dense_heads import ATSSHead
from mmdet.models.losses import QualityFocalLoss
from mmdet.models.task_modules import anchor_inside_flags
from mmdet.registry import MODELS
from mmdet.structures.bbox import bbox_overlaps
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from torch import Tensor

from mmtline.models.task_modules.dynamic_atss_assigner import BatchBoxes, DynamicATSSAssigner


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """Concatenate (B, C, H, W) maps into one (B, N, C) tensor, in the order of the anchors."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in levels], 1)


def reduce_normalizer(count: Tensor) -> Tensor:
    """Return the mean of `count` over all ranks, and at least 1. Every rank must call it, even one without boxes."""
    return reduce_mean(count.float()).clamp(min=1)


@MODELS.register_module()
class DynamicATSSHead(ATSSHead):
    """An ATSS head for `DynamicATSSAssigner`, which assigns a batch at once, or for the stock `ATSSAssigner`.

    It takes the arguments of `ATSSHead`. With `FocalLoss` the third branch learns centerness, as in the CIE-JHR
    paper. With `QualityFocalLoss` that branch and the class score both learn the predicted IoU, as in the released
    code of Dynamic ATSS.
    """

    @property
    def learns_iou(self) -> bool:
        return isinstance(self.loss_cls, QualityFocalLoss)

    def loss_by_feat(
        self,
        cls_scores: list[Tensor],
        bbox_preds: list[Tensor],
        centernesses: list[Tensor],
        batch_gt_instances: list[InstanceData],
        batch_img_metas: list[dict],
        batch_gt_instances_ignore: list[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        """Compute the losses of `ATSSHead.loss_by_feat`, each summed over the levels."""
        map_sizes = [level.shape[-2:] for level in cls_scores]
        level_anchors = self.prior_generator.grid_priors(map_sizes, device=cls_scores[0].device)
        anchors = torch.cat(level_anchors)
        batch_anchors = anchors.repeat(len(batch_img_metas), 1)  # (B * N, 4)
        logits = flatten_levels(cls_scores).float().reshape(-1, self.cls_out_channels)
        deltas = flatten_levels(bbox_preds).float().reshape(-1, 4)
        gt_inds = self._assign_batch(
            anchors,
            [len(level) for level in level_anchors],
            self.bbox_coder.decode(batch_anchors, deltas.detach()).view(-1, len(anchors), 4),
            self._get_valid_flags(anchors, map_sizes, batch_img_metas),
            batch_gt_instances,
            batch_gt_instances_ignore or [None] * len(batch_img_metas),
        ).flatten()

        positives = (gt_inds > 0).nonzero()[:, 0]  # (P,)
        box_indices = gt_inds[positives] - 1
        target_boxes = torch.cat([instances.bboxes for instances in batch_gt_instances])[box_indices]
        labels = torch.full_like(gt_inds, self.num_classes)
        labels[positives] = torch.cat([instances.labels for instances in batch_gt_instances])[box_indices]
        boxes = self.bbox_coder.decode(batch_anchors[positives], deltas[positives])
        class_targets: Any = labels
        if self.learns_iou:
            quality = bbox_overlaps(boxes.detach(), target_boxes, is_aligned=True).nan_to_num()
            class_targets = (labels, logits.new_zeros(len(labels)).index_copy(0, positives, quality))
        else:
            quality = self.centerness_target(batch_anchors[positives], target_boxes)
        quality_logits = flatten_levels(centernesses).float().flatten()[positives]

        # Without positives these are empty sums, which still depend on every parameter, as DDP requires.
        positive_count, total_quality = reduce_normalizer(torch.stack([(gt_inds > 0).sum(), quality.sum()]))
        return dict(
            loss_cls=self.loss_cls(logits, class_targets, (gt_inds >= 0).float(), avg_factor=positive_count),
            loss_bbox=self.loss_bbox(boxes, target_boxes, quality[:, None].expand(-1, 4), avg_factor=total_quality),
            loss_centerness=self.loss_centerness(quality_logits, quality, avg_factor=positive_count),
        )

    def _get_valid_flags(self, anchors: Tensor, map_sizes: list[torch.Size], batch_img_metas: list[dict]) -> Tensor:
        """Return, (B, N), whether an anchor lies inside its image. Images of equal size share one computation."""
        shapes = [(tuple(meta["pad_shape"][:2]), tuple(meta["img_shape"][:2])) for meta in batch_img_metas]
        flags = {}
        for pad_shape, img_shape in set(shapes):
            is_unpadded = torch.cat(self.prior_generator.valid_flags(map_sizes, pad_shape, anchors.device))
            allowed_border = self.train_cfg["allowed_border"]
            flags[pad_shape, img_shape] = anchor_inside_flags(anchors, is_unpadded, img_shape, allowed_border)
        return torch.stack([flags[shape] for shape in shapes])

    def _assign_batch(
        self,
        anchors: Tensor,
        level_sizes: list[int],
        predicted_boxes: Tensor,
        is_valid: Tensor,
        batch_gt_instances: list[InstanceData],
        batch_ignored: Sequence[InstanceData | None],
    ) -> Tensor:
        """Return, (B, N), each anchor's index into the batch's boxes plus one, 0 for background, or -1 if ignored."""
        if isinstance(self.assigner, DynamicATSSAssigner):
            ground_truth = BatchBoxes.concatenate([instances.bboxes for instances in batch_gt_instances])
            ignored = BatchBoxes.concatenate([anchors[:0] if each is None else each.bboxes for each in batch_ignored])
            return self.assigner.assign_batch(anchors, level_sizes, predicted_boxes, is_valid, ground_truth, ignored)[0]

        # A stock assigner takes one image at a time.
        gt_inds = torch.full_like(is_valid, -1, dtype=torch.long)
        box_offset = 0
        for index, (instances, flags) in enumerate(zip(batch_gt_instances, is_valid, strict=True)):
            predictions = InstanceData(priors=anchors[flags], bboxes=predicted_boxes[index, flags])
            valid_level_sizes = self.get_num_level_anchors_inside(level_sizes, flags)
            image_inds = self.assigner.assign(predictions, valid_level_sizes, instances, batch_ignored[index]).gt_inds
            gt_inds[index, flags] = torch.where(image_inds > 0, image_inds + box_offset, image_inds)
            box_offset += len(instances)
        return gt_inds
