"""A pooling neck for backbones with outlier channels."""

import torch
from mmpretrain.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class StandardizedPooling(nn.Module):
    """Standardizes each channel of the last feature map, then averages over its cells.

    One channel of ConvNeXt-T's third stage is 100 times the typical one. A layer norm therefore leaves the others
    with a standard deviation of 0.07, from which a linear head learns slowly.

    Args:
        in_channels: Channels of that map.
        center_sigma: If set, cells are weighted by a Gaussian around the center, where the bolt is. Its standard
            deviation is this fraction of half the map's side.
    """

    def __init__(self, in_channels: int, center_sigma: float | None = None) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(in_channels, affine=False)
        self.center_sigma = center_sigma

    def forward(self, feature_maps: tuple[Tensor, ...]) -> tuple[Tensor]:
        features = self.norm(feature_maps[-1])
        if self.center_sigma is None:
            return (features.mean((2, 3)),)
        side = int(features.shape[-1])
        positions = (2 * torch.arange(side, device=features.device) + 1) / side - 1
        weights = (-0.5 * (positions / self.center_sigma) ** 2).softmax(0)
        return ((features * weights * weights[:, None]).sum((2, 3)),)
