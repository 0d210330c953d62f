"""JHR: the ATSS head, enhanced by center and corner representations (section 3.2).

Shapes: B images, N anchors over all levels, C channels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models.utils import unpack_gt_instances
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmtline.models.dense_heads.dynamic_atss_head import DynamicATSSHead, flatten_levels
from mmtline.models.dense_heads.point_head import POINT_TYPE_COUNT, KeyPoints, PointHead, get_box_points
from mmtline.models.layers.point_attention import PointAttention, encode_positions

Levels = Sequence[Tensor]


def _get_image_sizes(samples: Sequence[DetDataSample], device: torch.device) -> Tensor:
    return torch.tensor([sample.img_shape[:2] for sample in samples], device=device)


def _unflatten_levels(tokens: Tensor, levels: Levels) -> list[Tensor]:
    """Invert `flatten_levels`: split (B, N, C) `tokens` into maps with the sizes of `levels`."""
    shapes = [level.shape for level in levels]
    parts = zip(tokens.split([height * width for *_, height, width in shapes], 1), shapes, strict=True)
    return [part.reshape(batch, height, width, -1).permute(0, 3, 1, 2) for part, (batch, _, height, width) in parts]


@MODELS.register_module()
class DVRAtssHead(DynamicATSSHead):
    """An ATSS head whose classification features attend to the top centers, and regression features to the top corners.

    Args:
        num_keys: The number of points of each type to which every anchor attends.
        keys_per_level: The maximum number of those points from one level.
        attention_heads: The number of heads of each attention.
        point_convs: The number of shared convolutions of the point head.
        loss_point: The heatmaps' loss; Gaussian focal loss at weight 0.25 by default.
        loss_point_offset: The offsets' loss; smooth L1 by default.
        **kwargs: The arguments of `ATSSHead`.
    """

    def __init__(
        self,
        *,
        num_keys: int = 50,
        keys_per_level: int = 20,
        attention_heads: int = 8,
        point_convs: int = 2,
        loss_point: dict | None = None,
        loss_point_offset: dict | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if self.num_base_priors != 1:
            raise ValueError(
                f"DVRAtssHead needs 1 anchor per location from anchor_generator, got {self.num_base_priors}."
            )
        self.num_keys = num_keys
        self.keys_per_level = keys_per_level
        self.point_head = PointHead(
            self.in_channels,
            self.feat_channels,
            [stride for stride, _ in self.prior_generator.strides],
            convs=point_convs,
            norm_cfg=self.norm_cfg,
            loss_heatmap=loss_point or dict(type="GaussianFocalLoss", loss_weight=0.25),
            loss_offset=loss_point_offset or dict(type="SmoothL1Loss", beta=1.0),
        )
        self.attentions = nn.ModuleList(
            PointAttention(self.feat_channels, attention_heads) for _ in range(POINT_TYPE_COUNT)
        )

    def init_weights(self) -> None:
        super().init_weights()  # resets every convolution
        self.point_head.set_prior()

    def forward(self, x: Levels, image_hw: Tensor | None = None, with_points: bool = False) -> tuple[list[Tensor], ...]:
        """Predict for each level.

        Args:
            x: (B, C, H, W) features of each level.
            image_hw: (B, 2) the images' sizes without padding. No key point lies in the padding.
            with_points: Whether to also return the point head's maps.

        Returns:
            The class logits, box deltas and centerness logits of `ATSSHead.forward`, then the optional point maps.
        """
        if image_hw is None:
            image_hw = torch.full((len(x[0]), 2), torch.inf, device=x[0].device)
        x = [level.contiguous(memory_format=torch.channels_last) for level in x]  # the layout of attention
        point_maps = self.point_head(x)
        keys = self.point_head.select_keys(point_maps, image_hw, self.keys_per_level, self.num_keys)
        anchors = self.prior_generator.grid_priors([level.shape[-2:] for level in x], device=x[0].device)
        # Equation 4: a query's position is its anchor's center or corner, matching the type of the key.
        encodings = encode_positions(get_box_points(torch.cat(anchors)))

        cls_features = self._enhance_features(x, self.cls_convs, (0,), keys, encodings)
        reg_features = self._enhance_features(x, self.reg_convs, (1, 2), keys, encodings)
        outputs = (
            [self.atss_cls(level) for level in cls_features],
            [scale(self.atss_reg(level)).float() for level, scale in zip(reg_features, self.scales, strict=True)],
            [self.atss_centerness(level) for level in reg_features],
        )
        return (*outputs, point_maps) if with_points else outputs

    def _enhance_features(
        self, x: Levels, tower: nn.ModuleList, point_types: Sequence[int], keys: KeyPoints, encodings: Tensor
    ) -> list[Tensor]:
        for conv in tower:
            x = [conv(level) for level in x]
        enhanced = queries = flatten_levels(x)  # (B, N, C)
        for point_type in point_types:
            features = queries.gather(1, keys.cells[:, point_type, :, None].expand(-1, -1, queries.shape[2]))
            attention = self.attentions[point_type]
            enhanced = enhanced + attention(
                queries, encodings[point_type], features, keys.positions[:, point_type], keys.is_valid[:, point_type]
            )
        return _unflatten_levels(enhanced.relu(), x)

    def loss(self, x: Levels, batch_data_samples: list[DetDataSample]) -> dict[str, Tensor]:
        image_hw = _get_image_sizes(batch_data_samples, x[0].device)
        scores, deltas, qualities, point_maps = self(x, image_hw, with_points=True)
        gt_instances, ignored, metas = unpack_gt_instances(batch_data_samples)
        losses = self.loss_by_feat(scores, deltas, qualities, gt_instances, metas, ignored)
        return losses | self.point_head.loss(point_maps, [instances.bboxes for instances in gt_instances], image_hw)

    def predict(self, x: Levels, batch_data_samples: list[DetDataSample], rescale: bool = False) -> list[InstanceData]:
        outputs = self(x, _get_image_sizes(batch_data_samples, x[0].device))
        metas = [sample.metainfo for sample in batch_data_samples]
        return self.predict_by_feat(*outputs, batch_img_metas=metas, rescale=rescale)
