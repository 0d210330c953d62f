"""The cosine classifier that LDAM needs."""

from typing import Any

import torch.nn.functional as F
from mmpretrain.models.heads import LinearClsHead
from mmpretrain.registry import MODELS
from torch import Tensor


@MODELS.register_module()
class CosineClsHead(LinearClsHead):
    """Logits are `scale` times the cosine between the features and each class's weights.

    Args:
        scale: The factor.
        **linear: `LinearClsHead`'s arguments.
    """

    def __init__(self, *, scale: float = 30.0, **linear: Any) -> None:
        super().__init__(**linear)
        self.scale = scale
        self.fc.bias = None

    def forward(self, feats: tuple[Tensor, ...]) -> Tensor:
        return self.scale * F.normalize(self.pre_logits(feats)) @ F.normalize(self.fc.weight).T
