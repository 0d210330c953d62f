"""MMPretrain's ConvNeXt as a detector's backbone."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from mmpretrain.models.backbones import ConvNeXt
from torch import Tensor

from mmtline.utils.modules import freeze_parameters


@MODELS.register_module()
class ConvNeXtMaps(ConvNeXt):
    """A ConvNeXt that returns feature maps, and runs in the channels-last layout of its linear layers.

    Args:
        frozen: Parameters whose name contains one of these substrings are not trained.
        **kwargs: The arguments of `ConvNeXt`.
    """

    def __init__(self, *, frozen: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(gap_before_final_norm=False, **kwargs)
        freeze_parameters(self, frozen)

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return super().forward(images.contiguous(memory_format=torch.channels_last))
