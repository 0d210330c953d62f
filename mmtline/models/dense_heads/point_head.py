"""JHR's point head: heatmaps of box centers and corners, their losses, and the top points as attention keys.

Shapes: B images, N cells over all levels, G boxes in the batch, K keys. The 3 point types are the center, the top-left
corner and the bottom-right corner.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmdet.registry import MODELS
from torch import Tensor, nn

from mmtline.models.dense_heads.dynamic_atss_head import flatten_levels, reduce_normalizer
from mmtline.models.layers.chunking import split_box_indices
from mmtline.models.task_modules.dynamic_atss_assigner import BatchBoxes, compute_box_centers

POINT_TYPE_COUNT = 3


class KeyPoints(NamedTuple):
    """The points to which the anchors attend."""

    cells: Tensor  # (B, 3, K), indices into N
    positions: Tensor  # (B, 3, K, 2), x and y in image pixels
    is_valid: Tensor  # (B, 3, K), false where an image has fewer than K peaks


class LevelTargets(NamedTuple):
    """The point head's targets on one level of H x W cells."""

    heatmaps: Tensor  # (B, 3, H * W)
    cells: Tensor  # (3, G), each point's index into H * W
    offsets: Tensor  # (3, G, 2), x and y from that cell's center, in strides


def get_box_points(boxes: Tensor) -> Tensor:
    """Return the centers and corners, (3, G, 2), of (G, 4) boxes."""
    return torch.stack([compute_box_centers(boxes), boxes[:, :2], boxes[:, 2:]])


def compute_corner_radius(boxes: Tensor, min_iou: float = 0.7) -> Tensor:
    """Return, (G,), how far both corners may move while the IoU stays at least `min_iou`.

    Of CornerNet's three cases, the one in which the box shrinks always gives the smallest radius.
    """
    width, height = (boxes[:, 2:] - boxes[:, :2]).T
    return (width + height - ((width + height) ** 2 - 4 * (1 - min_iou) * width * height).sqrt()) / 4


def _compute_gaussians(coordinates: Tensor, variances: Tensor, cell_count: int, stride: int) -> Tensor:
    """Return, (G, 3, cell_count), Gaussians along one axis around (3, G) `coordinates`, at the cells' centers."""
    cell_centers = (torch.arange(cell_count, device=coordinates.device) + 0.5) * stride
    return (-((cell_centers - coordinates.T[..., None]) ** 2) / (2 * variances[:, None, None])).exp()


def build_level_targets(
    ground_truth: BatchBoxes, image_count: int, size_hw: Sequence[int], stride: int
) -> LevelTargets:
    """Build one level's targets for all images at once.

    Args:
        ground_truth: The boxes of the batch.
        image_count: B.
        size_hw: The level's H and W.
        stride: The level's stride in pixels.
    """
    height, width = size_hw
    boxes, image_indices = ground_truth
    points = get_box_points(boxes)
    variances = ((2 * compute_corner_radius(boxes) + 1) / 6) ** 2
    along_x = _compute_gaussians(points[..., 0], variances, width, stride)
    along_y = _compute_gaussians(points[..., 1], variances, height, stride)
    heatmaps = boxes.new_zeros(image_count, POINT_TYPE_COUNT * height * width)
    for chunk in split_box_indices(boxes, heatmaps.shape[1]):
        gaussians = (along_y[chunk, :, :, None] * along_x[chunk, :, None]).flatten(1)
        heatmaps.scatter_reduce_(0, image_indices[chunk, None].expand_as(gaussians), gaussians, "amax")

    columns = (points[..., 0] / stride).floor().clamp(0, width - 1)
    rows = (points[..., 1] / stride).floor().clamp(0, height - 1)
    cells = (rows * width + columns).long()
    point_types = torch.arange(POINT_TYPE_COUNT, device=boxes.device)[:, None]
    peaks = (image_indices * POINT_TYPE_COUNT + point_types) * height * width + cells
    # The loss treats exactly 1 as a positive, and only the cell that contains the point is one.
    heatmaps = heatmaps.clamp_(max=0.999).flatten().scatter_(0, peaks.flatten(), 1.0)
    offsets = points / stride - torch.stack([columns, rows], -1) - 0.5
    return LevelTargets(heatmaps.view(image_count, POINT_TYPE_COUNT, -1), cells, offsets)


class PointHead(nn.Module):
    """Predicts, on every level, 3 class-agnostic heatmap logits followed by 3 pairs of x and y offsets.

    Args:
        in_channels: The channels of the input features.
        channels: The channels of the shared convolutions.
        strides: Each level's stride in pixels.
        convs: The number of shared convolutions.
        norm_cfg: Their normalization.
        loss_heatmap: The config of the heatmaps' loss.
        loss_offset: The config of the offsets' loss.
    """

    def __init__(
        self,
        in_channels: int,
        channels: int,
        strides: Sequence[int],
        *,
        convs: int,
        norm_cfg: dict | None,
        loss_heatmap: dict,
        loss_offset: dict,
    ) -> None:
        super().__init__()
        widths = [in_channels] + [channels] * convs
        self.convs = nn.Sequential(
            *(ConvModule(width, channels, 3, padding=1, norm_cfg=norm_cfg) for width in widths[:-1])
        )
        self.predictor = nn.Conv2d(widths[-1], 3 * POINT_TYPE_COUNT, 3, padding=1)
        self.strides = strides
        self.loss_heatmap = MODELS.build(loss_heatmap)
        self.loss_offset = MODELS.build(loss_offset)

    def set_prior(self, probability: float = 0.01) -> None:
        """Initialize the heatmaps' bias so that they start at `probability`."""
        assert self.predictor.bias is not None
        nn.init.constant_(self.predictor.bias[:POINT_TYPE_COUNT], math.log(probability / (1 - probability)))

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        return [self.predictor(self.convs(level)).float() for level in features]

    def _get_valid_masks(self, maps: Sequence[Tensor], image_hw: Tensor) -> list[Tensor]:
        """Return for each level, (B, 1, H, W), whether a cell begins inside its image rather than in the padding."""
        masks = []
        for level, stride in zip(maps, self.strides, strict=True):
            rows, columns = (torch.arange(size, device=level.device) * stride for size in level.shape[-2:])
            masks.append(((rows < image_hw[:, :1])[:, :, None] & (columns < image_hw[:, 1:])[:, None])[:, None])
        return masks

    @torch.no_grad()
    def select_keys(self, maps: Sequence[Tensor], image_hw: Tensor, per_level: int, total: int) -> KeyPoints:
        """Select the highest local maxima of each heatmap.

        Args:
            maps: The outputs of `forward`.
            image_hw: (B, 2) the images' sizes without padding.
            per_level: The maximum number of points from one level.
            total: The number of points over all levels.
        """
        scores, cells, positions = [], [], []
        level_start = 0
        for level, is_valid, stride in zip(maps, self._get_valid_masks(maps, image_hw), self.strides, strict=True):
            height, width = level.shape[-2:]
            logits = level[:, :POINT_TYPE_COUNT].masked_fill(~is_valid, -math.inf)
            peaks = logits.masked_fill(logits < F.max_pool2d(logits, 3, 1, 1), -math.inf)
            # Padded, so that the same k is valid for a map of any size.
            level_scores, level_cells = F.pad(peaks.flatten(2), (0, per_level), value=-math.inf).topk(per_level)
            level_cells = level_cells * (level_scores > -math.inf)
            offsets = level[:, POINT_TYPE_COUNT:].reshape(len(level), POINT_TYPE_COUNT, 2, -1).transpose(2, 3)
            grid_xy = torch.stack([level_cells % width, level_cells // width], -1)
            scores.append(level_scores)
            cells.append(level_cells + level_start)
            positions.append((grid_xy + 0.5 + _gather_points(offsets, level_cells)) * stride)
            level_start = level_start + height * width
        top_scores, top_indices = torch.cat(scores, 2).topk(min(total, per_level * len(maps)))
        top_positions = _gather_points(torch.cat(positions, 2), top_indices)
        return KeyPoints(torch.cat(cells, 2).gather(2, top_indices), top_positions, top_scores > -math.inf)

    def loss(self, maps: Sequence[Tensor], batch_boxes: Sequence[Tensor], image_hw: Tensor) -> dict[str, Tensor]:
        """Compute `loss_point` and `loss_point_offset`.

        Args:
            maps: The outputs of `forward`.
            batch_boxes: Each image's (n, 4) ground-truth boxes.
            image_hw: (B, 2) the images' sizes without padding.
        """
        ground_truth = BatchBoxes.concatenate(batch_boxes)
        point_types = torch.arange(POINT_TYPE_COUNT, device=image_hw.device)[:, None]
        targets, level_offsets = [], []
        for level, stride in zip(maps, self.strides, strict=True):
            targets.append(build_level_targets(ground_truth, len(level), level.shape[-2:], stride))
            offset_maps = level[:, POINT_TYPE_COUNT:].reshape(len(level), POINT_TYPE_COUNT, 2, -1).transpose(2, 3)
            level_offsets.append(offset_maps[ground_truth.image_indices, point_types, targets[-1].cells])  # (3, G, 2)
        heatmaps = flatten_levels([level[:, :POINT_TYPE_COUNT] for level in maps]).sigmoid()  # (B, N, 3)
        target_heatmaps = torch.cat([target.heatmaps for target in targets], 2).transpose(1, 2)
        weights = flatten_levels(self._get_valid_masks(maps, image_hw)).float()
        offsets = torch.cat(level_offsets, 1)
        target_offsets = torch.cat([target.offsets for target in targets], 1)
        counts = torch.stack([(target_heatmaps == 1).sum(), heatmaps.new_full((), offsets.numel() / 2)])
        peak_count, point_count = reduce_normalizer(counts)
        return dict(
            loss_point=self.loss_heatmap(heatmaps, target_heatmaps, weight=weights, avg_factor=peak_count),
            loss_point_offset=self.loss_offset(offsets, target_offsets, avg_factor=point_count),
        )


def _gather_points(points: Tensor, indices: Tensor) -> Tensor:
    """Select from (B, 3, N, 2) `points` by (B, 3, K) `indices`."""
    return points.gather(2, indices[..., None].expand(-1, -1, -1, 2))
