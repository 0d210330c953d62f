"""Auxiliary heads of `BoltClassifier`: where the pin is, and whether the bolt's position needs one."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from mmtline.models.heads.standardized_pooling import StandardizedPooling

_MASK_PRIOR_LOGIT = -3.0  # pins cover about 5% of a close-up
_PIXEL_LOSS_WEIGHT = 5.0


@MODELS.register_module()
class PinMaskHead(nn.Module):
    """Segments the pin from the backbone's last feature map.

    Args:
        in_channels: Channels of that map.
        upscale: Mask pixels per feature cell, on each axis.
    """

    def __init__(self, in_channels: int, upscale: int = 4) -> None:
        super().__init__()
        self.predictor = nn.Sequential(nn.BatchNorm2d(in_channels, affine=False), nn.Conv2d(in_channels, upscale**2, 1))
        self.upscale = upscale

    def forward(self, feature_map: Tensor) -> Tensor:
        """Return (B, upscale * H, upscale * W) logits for a (B, C, H, W) map."""
        return F.pixel_shuffle(self.predictor(feature_map), self.upscale)[:, 0].float() + _MASK_PRIOR_LOGIT

    def loss(self, feature_map: Tensor, data_samples: Sequence[DataSample]) -> Tensor:
        """Return cross-entropy plus the batch's Dice loss, over the samples that have a `mask`."""
        indices = [index for index, sample in enumerate(data_samples) if "mask" in sample]
        logits = self(feature_map)[indices]
        if not indices:
            return logits.sum()  # zero, but it reaches the parameters, as DistributedDataParallel requires
        masks = torch.stack([data_samples[index].mask for index in indices])
        targets, probabilities = F.adaptive_avg_pool2d(masks, logits.shape[-2:]), logits.sigmoid()
        dice = 2 * (probabilities * targets).sum() / (probabilities.sum() + targets.sum() + 1)
        return _PIXEL_LOSS_WEIGHT * F.binary_cross_entropy_with_logits(logits, targets) + 1 - dice


@MODELS.register_module()
class PinContextHead(nn.Module):
    """Predicts from the wide view whether a bolt needs a pin. Pinned and unclear bolts teach this as lost ones do.

    Args:
        in_channels: Channels of the backbone's last feature map.
        num_classes: The classifier's number of classes.
        pin_labels: The classes that need a pin.
    """

    needs_pin: Tensor

    def __init__(self, in_channels: int, num_classes: int, pin_labels: Sequence[int] | None = None) -> None:
        super().__init__()
        self.pooling, self.predictor = StandardizedPooling(in_channels), nn.Linear(in_channels, 1)
        needs_pin = torch.tensor([float(label in (pin_labels or ())) for label in range(num_classes)])
        self.register_buffer("needs_pin", needs_pin, persistent=False)

    def forward(self, feature_maps: tuple[Tensor, ...]) -> Tensor:
        """Return the (B, 1) logits that the bolts need a pin, from the backbone's outputs for the wide view."""
        return self.predictor(self.pooling(feature_maps)[0]).float()

    def loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Return the cross-entropy of the wide view's answer alone."""
        targets = self.needs_pin[labels] * (1 - smoothing) + smoothing / 2
        return F.binary_cross_entropy_with_logits(logits[:, 0], targets)
