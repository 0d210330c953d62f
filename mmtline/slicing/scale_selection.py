"""Choosing the scale of sliced inference for a photo whose resolution differs from that of the training photos.

Such a photo may show the usual field of view, so that its objects scale with its size, or objects of the usual size in
pixels. Its size alone cannot tell, so inference starts at the cheaper of the two scales, and repeats at a finer one
while the bolts that it detects are small.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmtline.slicing.views import MAX_VIEW_SCALE, View
from mmtline.structures import box_ops
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata

# A photo whose long side is within this factor of the training photos' range runs at its own resolution.
PHOTO_SIZE_TOLERANCE = 1.3
# Enough for 2 megapixels with a detector trained on 20. A smaller image is probably a crop.
MAX_SCALE = 3.0
_MIN_BOLT_COUNT = 3


def list_photo_scales(photo_wh: tuple[int, int], metadata: ModelMetadata) -> list[float]:
    """Return the factors by which inference may resize a photo, in ascending order and about an octave apart.

    They range between 1 and the factor that gives the photo the median long side of the training photos. The result is
    `[1.0]` for a photo like those, and for a detector that has no `photo_long_sides` or only overviews.
    """
    if not metadata.photo_long_sides or all(view.get("scale") is None for view in metadata.views):
        return [1.0]
    min_side, median_side, max_side = metadata.photo_long_sides
    if min_side / PHOTO_SIZE_TOLERANCE <= max(photo_wh) <= max_side * PHOTO_SIZE_TOLERANCE:
        return [1.0]
    matching_scale = min(median_side / max(photo_wh), MAX_SCALE)
    step_count = max(math.floor(abs(math.log2(matching_scale)) + 0.25), 1)
    return sorted(matching_scale ** (step / step_count) for step in range(step_count + 1))


def rescale_views(views: Sequence[View], scale: float) -> list[View]:
    """Return the views that see a photo as `views` would see it after resizing by `scale`. Overviews do not change."""
    return [
        view if view.scale is None else replace(view, scale=min(view.scale * scale, MAX_VIEW_SCALE)) for view in views
    ]


def is_scale_sufficient(
    detections: Detections, scale: float, photo_wh: tuple[int, int], metadata: ModelMetadata
) -> bool:
    """Return whether the bolts detected at `scale` are so large that a finer scale is unlikely to find more.

    Args:
        detections: The detections in photo pixels.
        scale: The factor at which they were detected.
        photo_wh: The photo's size.
        metadata: The detector's. Without the training sizes, no scale is sufficient.
    """
    if not metadata.bolt_long_sides or not metadata.photo_long_sides:
        return False
    thresholds = np.array(
        [metadata.get_report_threshold(name) if name in metadata.bolt_classes else np.inf for name in metadata.classes]
    )
    bolts = detections[detections.scores >= thresholds[detections.labels]]
    if len(bolts) < _MIN_BOLT_COUNT:
        return False
    _, median_side, large_side = metadata.bolt_long_sides
    # In an image smaller than the training photos, typical bolts are too small to be detected, which biases the median
    # upward. Only a close-up is then certain not to need a finer scale.
    is_undersized = max(photo_wh) * scale < metadata.photo_long_sides[0]
    min_side = large_side if is_undersized else median_side
    return bool(np.median(box_ops.compute_long_sides(bolts.boxes)) * scale >= min_side)
