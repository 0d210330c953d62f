"""A detector as one function of tensors, from a batch of windows to its boxes.

Shapes: B windows of H x W pixels, N priors over all levels, C classes.
"""

from typing import Any

import torch
from mmdet.models import DetDataPreprocessor, SingleStageDetector
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mmtline.models.dense_heads.dvr_atss_head import DVRAtssHead

_DECODING_METHODS = ("predict_by_feat", "_predict_by_feat_single", "_bbox_post_process")


def wrap_detector(model: Any) -> "DenseDetectorWrapper | DetectorWrapper":
    """Return the wrapper for an MMDetection model. Only a dense detector's can be exported."""
    return DenseDetectorWrapper(model) if _is_dense(model) else DetectorWrapper(model)


def _is_dense(model: Any) -> bool:
    """Return whether `model` decodes boxes exactly as `BaseDenseHead` does, like ATSS, RetinaNet, FCOS and SSD."""
    if type(model).predict is not SingleStageDetector.predict:
        return False
    head = type(model.bbox_head)
    return (
        head.predict in (BaseDenseHead.predict, DVRAtssHead.predict)
        and all(getattr(head, name) is getattr(BaseDenseHead, name) for name in _DECODING_METHODS)
        and not getattr(model.bbox_head.loss_cls, "custom_cls_channels", False)
        and type(model.data_preprocessor) is DetDataPreprocessor
        and model.test_cfg["nms"].keys() == {"type", "iou_threshold"}
        and model.test_cfg["nms"]["type"] == "nms"
    )


def _flatten_priors(level: Tensor, prior_count: int) -> Tensor:
    """Reshape a (B, A * C, H, W) map to (B, H * W * A, C)."""
    return level.permute(0, 2, 3, 1).reshape(level.shape[0], prior_count, -1)


class DenseDetectorWrapper(nn.Module):
    """Returns a box for every prior, so that no shape depends on the data. `select_detections` selects among them."""

    output_names = ("boxes", "scores", "qualities", "levels")

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.export_spec = dict(
            exports=True,
            batch=1,
            divisor=model.data_preprocessor.pad_size_divisor,
            test_cfg=model.test_cfg,
        )

    def forward(self, images: Tensor, size_wh: Tensor) -> tuple[Tensor, ...]:
        """Predict for a batch.

        Args:
            images: (B, H, W, 3) BGR bytes.
            size_wh: (2,) the size of the images without padding.

        Returns:
            Boxes (B, N, 4), class scores (B, N, C), the factors of those scores (B, N) and level indices (B, N).
        """
        head = self.model.bbox_head
        preprocessor = self.model.data_preprocessor
        batch_size, height, width = images.shape[:3]
        columns, rows = (torch.arange(count, device=images.device) for count in (width, height))
        is_unpadded = (rows[:, None] < size_wh[1]) & (columns < size_wh[0])
        # The preprocessor's steps, because its own padding would fix the input size of an export.
        pixels = images.permute(0, 3, 1, 2).float()
        if preprocessor._channel_conversion:
            pixels = pixels[:, [2, 1, 0]]
        if preprocessor._enable_normalize:
            pixels = (pixels - preprocessor.mean) / preprocessor.std
        features = self.model.extract_feat(torch.where(is_unpadded, pixels, pixels.new_tensor(preprocessor.pad_value)))
        image_hw = torch.stack([size_wh[1], size_wh[0]])[None]
        outputs = head(features, image_hw) if isinstance(head, DVRAtssHead) else head(features)

        sizes = [level.shape[-2:] for level in outputs[0]]
        priors = head.prior_generator.grid_priors(sizes, device=images.device)
        levels = torch.cat([torch.full_like(get_box_tensor(level)[:, 0], index) for index, level in enumerate(priors)])
        logits, deltas, *quality = (
            torch.cat(
                [_flatten_priors(level, anchors.shape[0]) for level, anchors in zip(maps, priors, strict=True)], 1
            )
            for maps in outputs
        )
        boxes = head.bbox_coder.decode(torch.cat(priors).repeat(batch_size, 1), deltas.flatten(0, 1))
        return (
            get_box_tensor(boxes).view(batch_size, -1, 4),
            logits.sigmoid() if head.use_sigmoid_cls else logits.softmax(-1)[..., :-1],
            quality[0][..., 0].sigmoid() if quality else torch.ones_like(logits[..., 0]),
            levels.expand(batch_size, -1),
        )


class DetectorWrapper(nn.Module):
    """Runs any other detector through its `test_step`. Each image's results are padded with -1 to the same length."""

    output_names = ("boxes", "scores", "labels")

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.export_spec = dict(exports=False, batch=1, divisor=1, test_cfg=model.test_cfg.get("rcnn", model.test_cfg))

    def forward(self, images: Tensor, size_wh: Tensor) -> tuple[Tensor, ...]:
        meta = dict(img_shape=images.shape[1:3], ori_shape=images.shape[1:3], scale_factor=(1.0, 1.0))
        samples = [DetDataSample(metainfo=meta) for _ in images]
        samples = self.model.test_step(dict(inputs=list(images.permute(0, 3, 1, 2)), data_samples=samples))
        return tuple(
            pad_sequence([sample.pred_instances[name] for sample in samples], batch_first=True, padding_value=-1)
            for name in ("bboxes", "scores", "labels")
        )
