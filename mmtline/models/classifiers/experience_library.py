"""The classification paper's experience library (eqs. 1 to 3)."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from mmpretrain.registry import MODELS
from torch import Tensor, nn

NO_VETO_GAMMA = -2.0  # below every cosine
DEFAULT_FLAG_RATE = 0.02


@MODELS.register_module()
class ExperienceLibraryPostProcessor(nn.Module):
    """Vetoes defect predictions whose embedding resembles too few of the training defects.

    `CalibrationHook` fills it. The centers and the threshold are buffers, so checkpoints hold them.

    Args:
        centres: The maximum number of k-means centers. With fewer defects, each is its own center.
        sigma: The ratio of centers that must vote for a defect prediction, in (0, 1]. The paper's is 50 of 100.
        gamma: The cosine at which a center votes. By default it is calibrated on validation data.
        recall_floor: The veto may not reduce the validation recall of defects below this.
        flag_rate: The ratio of defect-free validation crops that are `flagged` for their no-pin score; 0 for none.
    """

    defect_centres: Tensor
    gamma: Tensor

    def __init__(
        self,
        *,
        centres: int = 100,
        sigma: float = 0.1,
        gamma: float | None = None,
        recall_floor: float = 0.98,
        flag_rate: float = DEFAULT_FLAG_RATE,
    ) -> None:
        super().__init__()
        if centres < 1:
            raise ValueError(f"centres must be at least 1, got {centres}.")
        if not 0 < sigma <= 1:
            raise ValueError(f"sigma must be in (0, 1], got {sigma}.")
        if not 0 <= recall_floor <= 1:
            raise ValueError(f"recall_floor must be in [0, 1], got {recall_floor}.")
        if not 0 <= flag_rate < 1:
            raise ValueError(f"flag_rate must be in [0, 1), got {flag_rate}.")
        self.max_center_count, self.sigma, self.fixed_gamma = centres, sigma, gamma
        self.recall_floor, self.flag_rate = recall_floor, flag_rate
        self.register_buffer("defect_centres", torch.zeros(0, 0))
        self.register_buffer("gamma", torch.tensor(NO_VETO_GAMMA))

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], prefix: str, *args: Any) -> None:
        if f"{prefix}defect_centres" in state_dict:  # its shape depends on the training data
            self.defect_centres = self.gamma.new_empty(state_dict[f"{prefix}defect_centres"].shape)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def reset(self) -> None:
        """Empty the library."""
        self.defect_centres = self.gamma.new_zeros(0, 0)
        self.gamma.fill_(NO_VETO_GAMMA)

    def build(self, embeddings: Tensor) -> None:
        """Cluster the (N, D) embeddings of the training defects."""
        from sklearn.cluster import KMeans  # slow to import, and needed only in training

        points = np.unique(F.normalize(embeddings.float()).cpu().numpy(), axis=0)
        if len(points) > self.max_center_count:
            points = KMeans(self.max_center_count, n_init=3, random_state=0).fit(points).cluster_centers_
        self.defect_centres = F.normalize(torch.as_tensor(points)).to(embeddings.device)

    def compute_agreement(self, embeddings: Tensor) -> Tensor:
        """Return, for each embedding, the largest gamma at which it still gets the ratio `sigma` of the votes."""
        vote_count = math.ceil(self.sigma * len(self.defect_centres) - 1e-9)
        return (F.normalize(embeddings.float()) @ self.defect_centres.T).topk(vote_count).values[:, -1]

    def calibrate(self, embeddings: Tensor, predicted_defect: Tensor, is_defect: Tensor) -> None:
        """Set gamma from validation crops: the mildest veto with the best precision that `recall_floor` allows."""
        is_correct = is_defect[predicted_defect]
        if self.fixed_gamma is not None or not is_correct.any():
            self.gamma.fill_(NO_VETO_GAMMA if self.fixed_gamma is None else self.fixed_gamma)
            return
        agreement, order = self.compute_agreement(embeddings[predicted_defect]).sort()
        kept_correct = is_correct[order].flip(0).cumsum(0).flip(0)  # if all earlier predictions are vetoed
        precision = kept_correct / torch.arange(len(is_correct), 0, -1, device=is_correct.device)
        is_allowed = kept_correct >= min(self.recall_floor * int(is_defect.sum()), int(is_correct.sum()))
        is_allowed[1:] &= agreement[1:] > agreement[:-1]
        first_kept = int((precision * is_allowed).argmax())
        self.gamma.fill_(float(agreement[first_kept - 1 : first_kept + 1].mean()) if first_kept else NO_VETO_GAMMA)

    def forward(self, embeddings: Tensor, predicted_defect: Tensor) -> Tensor:
        """Return which of the (B,) defect predictions are vetoed."""
        if not len(self.defect_centres):
            return torch.zeros_like(predicted_defect)
        return predicted_defect & (self.compute_agreement(embeddings) < self.gamma)
