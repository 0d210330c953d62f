"""The bolt paper's loss, eqs. 4 to 9."""

from collections.abc import Callable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS
from torch import Tensor, nn

# Table 2: the inverse stream's weight t, by the training progress in [0, 1].
WEIGHTINGS: dict[str, Callable[[float], float]] = {
    "constant": lambda progress: 0.5,
    "linear": lambda progress: progress,
    "quadratic": lambda progress: progress**2,
    "reverse_quadratic": lambda progress: 1 - progress**2,
    "cubic": lambda progress: progress**3,
}


class Stream(NamedTuple):
    features: Tensor  # (N, D)
    labels: Tensor  # (N,)


@MODELS.register_module()
class SupConLabelLoss(nn.Module):
    """L = t L_invcon + (1 - t) L_unicon + alpha L_con.

    Args:
        temperature: Tau.
        normalize: Whether similarities are cosines, or plain dot products as the paper's tau of 5 needs.
        alpha: The weight of the contrastive loss between views.
        weighting: One of `WEIGHTINGS`.
        literal: Sum over pairs and take label vectors from the batch, as eqs. 4 to 6 are printed. By default
            L_con averages each anchor's positives, and an image is compared with every class's vector once,
            so that a class which a batch lacks still counts.
    """

    def __init__(
        self,
        *,
        temperature: float = 0.1,
        normalize: bool = True,
        alpha: float = 1.0,
        weighting: str = "quadratic",
        literal: bool = False,
    ) -> None:
        super().__init__()
        if weighting not in WEIGHTINGS:
            raise ValueError(f"weighting must be one of {list(WEIGHTINGS)}, got {weighting!r}.")
        if temperature <= 0 or (normalize and temperature > 1):
            raise ValueError(
                f"temperature must be positive, and at most 1 when normalize=True, got {temperature}. "
                "Use about 0.1, or set normalize=False."
            )
        self.temperature, self.normalize, self.alpha = temperature, normalize, alpha
        self.weighting, self.literal = weighting, literal

    def compute_similarity(self, first: Tensor, second: Tensor) -> Tensor:
        """Return the (N, M) similarities of (N, D) and (M, D) embeddings, divided by the temperature."""
        first, second = first.float(), second.float()
        if self.normalize:
            first, second = F.normalize(first), F.normalize(second)
        with torch.autocast(first.device.type, enabled=False):  # plain dot products overflow float16
            return first @ second.T / self.temperature

    def compute_contrastive_loss(self, views: Stream) -> Tensor:
        """Eq. 4. Its denominator runs over every other image of the batch."""
        is_diagonal = torch.eye(len(views.labels), dtype=torch.bool, device=views.labels.device)
        log_probabilities = (
            self.compute_similarity(views.features, views.features).masked_fill(is_diagonal, -torch.inf).log_softmax(1)
        )
        positives = (views.labels[:, None] == views.labels) & ~is_diagonal
        per_anchor = -log_probabilities.masked_fill(~positives, 0).sum(1)
        if self.literal:
            return per_anchor.sum() / (len(per_anchor) - 1)
        return (per_anchor / positives.sum(1).clamp(min=1)).mean()

    def compute_label_loss(self, logits: Stream) -> Tensor:
        """Eqs. 5 and 6, from each image's similarity to each class."""
        scores, labels = logits
        if not self.literal:
            return F.cross_entropy(scores, labels)
        return -(scores[:, labels].log_softmax(1) * (labels[:, None] == labels)).sum() / (2 * len(labels))

    def forward(self, views: Stream, uniform: Stream, inverse: Stream | None, progress: float) -> dict[str, Tensor]:
        """`views` holds embeddings, the other two class logits. The terms' sum is eq. 9."""
        t = 0.0 if inverse is None else WEIGHTINGS[self.weighting](progress)
        losses = dict(
            loss_con=self.alpha * self.compute_contrastive_loss(views),
            loss_unicon=(1 - t) * self.compute_label_loss(uniform),
        )
        if inverse is not None:
            losses["loss_invcon"] = t * self.compute_label_loss(inverse)
        return losses
