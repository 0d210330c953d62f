"""Batches that hold the classification paper's three streams."""

import copy
from collections.abc import Sequence

from mmengine.dataset import Compose, default_collate
from mmengine.registry import FUNCTIONS
from mmpretrain.registry import DATASETS
from torch.utils.data import Dataset

from mmtline.utils.errors import MmtlineError


@DATASETS.register_module()
class DualDataset(Dataset):
    """Loads `DualSampler`'s index pairs as the images of a training step. Collate it with `dual_collate`.

    Args:
        dataset: Any MMPretrain dataset whose pipeline stops at the loaded image.
        view_pipeline: Makes the two augmented views of the uniform sample.
        pipeline: Makes the label module's images. If None, the first view serves as the uniform one, which
            saves a quarter of the images, and the inverse sample is augmented like a view.
        inverse: Whether to use the inverse stream.
    """

    def __init__(
        self,
        *,
        dataset: dict,
        view_pipeline: Sequence[dict],
        pipeline: Sequence[dict] | None = None,
        inverse: bool = True,
    ) -> None:
        self.dataset = DATASETS.build(dataset)
        self.metainfo, self.get_gt_labels = self.dataset.metainfo, self.dataset.get_gt_labels
        self.view_pipeline = Compose(list(view_pipeline))
        self.pipeline = None if pipeline is None else Compose(list(pipeline))
        self.inverse = inverse

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, pair: tuple[int, int]) -> list[dict]:
        if not isinstance(pair, tuple):
            raise MmtlineError("DualDataset needs train_dataloader.sampler=dict(type='DualSampler').")
        uniform = self.dataset[pair[0]]
        images = [
            _pack_image(self.view_pipeline, uniform, ("view",) if self.pipeline else ("view", "uniform")),
            _pack_image(self.view_pipeline, uniform, ("view",)),
        ]
        if self.pipeline:
            images.append(_pack_image(self.pipeline, uniform, ("uniform",)))
        if self.inverse:
            images.append(_pack_image(self.pipeline or self.view_pipeline, self.dataset[pair[1]], ("inverse",)))
        return images


def _pack_image(pipeline: Compose, loaded: dict, streams: tuple[str, ...]) -> dict:
    packed = pipeline(copy.deepcopy(loaded))
    packed["data_samples"].set_metainfo(dict(streams=streams))
    return packed


@FUNCTIONS.register_module()
def dual_collate(batch: Sequence[list[dict]]) -> dict:
    """Return one flat batch, so that the stock classifier runs every stream through its backbone at once."""
    return default_collate([image for images in batch for image in images])
