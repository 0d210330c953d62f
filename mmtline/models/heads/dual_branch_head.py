"""The image and label MLPs (sections 2.4 and 2.5)."""

import torch
from mmpretrain.models.heads import ClsHead
from mmpretrain.registry import MODELS
from mmpretrain.structures import DataSample
from torch import Tensor, nn

from mmtline.models.losses.supcon_label_loss import Stream
from mmtline.models.losses.training_progress import get_training_progress


def _build_mlp(*widths: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(widths[0], widths[1]), nn.ReLU(), nn.Linear(widths[1], widths[2]))


@MODELS.register_module()
class DualBranchHead(ClsHead):
    """Embeds images and one-hot labels in one space, and predicts the most similar label.

    Args:
        num_classes: The number of classes.
        in_channels: Channels of the pooled features.
        embed_dims: The width of that space.
        label_module: If false, a linear probe on detached backbone features predicts, as in Table 4.
        loss: A `SupConLabelLoss`.
    """

    def __init__(
        self,
        *,
        num_classes: int,
        in_channels: int,
        embed_dims: int = 128,
        label_module: bool = True,
        loss: dict | None = None,
    ) -> None:
        super().__init__(loss=loss or dict(type="SupConLabelLoss"))
        self.num_classes = num_classes
        self.image_mlp = _build_mlp(in_channels, in_channels, embed_dims)
        self.label_mlp = _build_mlp(num_classes, embed_dims, embed_dims) if label_module else None
        self.probe = None if label_module else nn.Linear(in_channels, num_classes)

    def pre_logits(self, feats: tuple[Tensor, ...]) -> Tensor:
        return self.image_mlp(feats[-1])

    def forward(self, feats: tuple[Tensor, ...]) -> Tensor:
        return self._compute_logits(feats, self.pre_logits(feats))

    def _compute_logits(self, feats: tuple[Tensor, ...], embeddings: Tensor) -> Tensor:
        if self.probe is not None:
            return self.probe(feats[-1].detach())
        assert self.label_mlp is not None
        return self.loss_module.compute_similarity(
            embeddings, self.label_mlp(torch.eye(self.num_classes).to(embeddings))
        )

    def loss(self, feats: tuple[Tensor, ...], data_samples: list[DataSample]) -> dict[str, Tensor]:
        if "streams" not in data_samples[0]:
            raise ValueError("DualBranchHead trains on a DualDataset, with DualSampler and dual_collate.")
        embeddings = self.pre_logits(feats)
        logits = self._compute_logits(feats, embeddings)
        labels = torch.cat([sample.gt_label for sample in data_samples])

        def select_stream(name: str, values: Tensor) -> Stream | None:
            rows = [index for index, sample in enumerate(data_samples) if name in sample.streams]
            return Stream(values[rows], labels[rows]) if rows else None

        streams = select_stream("view", embeddings), select_stream("uniform", logits), select_stream("inverse", logits)
        return self.loss_module(*streams, get_training_progress())
