"""Object sizes of a detection dataset."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmtline.slicing.views import View
from mmtline.structures import box_ops
from mmtline.structures.annotations import DatasetSplit

FINEST_STRIDE_PX = 8


class ClassSize(NamedTuple):
    """A class's median long side in pixels, and the fraction of its objects below `FINEST_STRIDE_PX`."""

    name: str
    median_long_side: float
    fraction_below_stride: float


def group_long_sides_by_class(splits: Sequence[DatasetSplit], views: Sequence[View] = ()) -> dict[str, np.ndarray]:
    """Return the long sides of each class's objects, in pixels of the finest of `views`, or of the photo."""
    long_sides = defaultdict(list)
    for photo in (photo for split in splits for photo in split.photos):
        scale = max((view.get_scale(photo.size_wh) for view in views), key=np.prod, default=np.ones(2))
        photo_sides = box_ops.compute_long_sides(photo.boxes * np.tile(scale, 2))
        for name, long_side, is_crowd in zip(photo.names, photo_sides, photo.crowd, strict=True):
            if not is_crowd:
                long_sides[name].append(long_side)
    return {name: np.array(long_sides[name]) for name in sorted(long_sides)}


def find_smallest_class(splits: Sequence[DatasetSplit], views: Sequence[View]) -> ClassSize | None:
    """Return the class with the smallest median long side in the finest of `views`; None if there is no object."""
    sizes = [
        ClassSize(name, float(np.median(long_sides)), float((long_sides < FINEST_STRIDE_PX).mean()))
        for name, long_sides in group_long_sides_by_class(splits, views).items()
    ]
    return min(sizes, key=lambda size: size.median_long_side, default=None)
