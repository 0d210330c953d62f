"""Long-tail losses that MMPretrain lacks, as baselines."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from mmtline.models.losses.training_progress import get_training_progress


@MODELS.register_module()
class BalancedSoftmaxLoss(nn.Module):
    """Cross-entropy with the log of the class prior added to the logits.

    Args:
        class_counts: The training samples of each class.
    """

    def __init__(self, class_counts: Sequence[int]) -> None:
        super().__init__()
        self.class_counts = list(class_counts)

    def forward(self, logits: Tensor, labels: Tensor, avg_factor: int | None = None) -> Tensor:
        return F.cross_entropy(logits + logits.new_tensor(self.class_counts).log(), labels)


@MODELS.register_module()
class LDAMLoss(nn.Module):
    """Margins that shrink with the fourth root of a class's count, and deferred reweighting.

    Args:
        class_counts: The training samples of each class.
        max_margin: The rarest class's margin, as a cosine.
        scale: `CosineClsHead`'s.
        reweight_after: The fraction of training after which classes are weighted by their effective number.
    """

    def __init__(
        self, class_counts: Sequence[int], *, max_margin: float = 0.5, scale: float = 30.0, reweight_after: float = 0.8
    ) -> None:
        super().__init__()
        counts = torch.tensor(list(class_counts), dtype=torch.float64)
        self.margins = (scale * max_margin * (counts.min() / counts) ** 0.25).tolist()
        self.weights = (1 / (1 - 0.9999**counts)).tolist()
        self.reweight_after = reweight_after

    def forward(self, logits: Tensor, labels: Tensor, avg_factor: int | None = None) -> Tensor:
        weights = logits.new_tensor(self.weights) if get_training_progress() >= self.reweight_after else None
        margins = F.one_hot(labels, logits.shape[1]) * logits.new_tensor(self.margins)
        return F.cross_entropy(logits - margins, labels, weights)
