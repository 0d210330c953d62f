"""A trained MMDetection model as a function from a whole photo to its detections."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtline.deploy.backends.base import Backend
from mmtline.deploy.loading import load_backend
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.scale_selection import is_scale_sufficient, list_photo_scales, rescale_views
from mmtline.slicing.sliced_inference import MergeSettings, apply_batched_nms, predict_sliced
from mmtline.slicing.views import Window, parse_views
from mmtline.structures.detections import Detections

_MAX_PIXELS_PER_CALL = 12_000_000  # bounds the memory that a large photo's windows take


class PhotoPrediction(NamedTuple):
    """A detector's result for one photo.

    Attributes:
        detections: The detections in photo pixels, in descending order of score.
        scale: The largest factor by which the photo was resized for detection; 1 for a photo like the training ones.
    """

    detections: Detections
    scale: float


class Detector:
    """Sliced inference with a trained detector. Example: `Detector.load("model.pth")(read_photo(path))`.

    Args:
        backend: The network. Its metadata gives the views, the merge settings and the guidance threshold.
        exhaustive: Whether to run every window of the last view, even if guided zoom is calibrated.
    """

    def __init__(self, backend: Backend, exhaustive: bool = False) -> None:
        self.backend = backend
        self.metadata = backend.metadata
        self.views = parse_views(self.metadata.views)
        self.merge = MergeSettings(**self.metadata.merge)
        self.guidance = None if exhaustive else self.metadata.guidance

    @classmethod
    def load(
        cls, path: str | Path, device: str | None = None, runtime: str | None = None, exhaustive: bool = False
    ) -> "Detector":
        """Load the checkpoint at `path`. `load_backend` describes `device` and `runtime`."""
        return cls(load_backend(Path(path), "detector", device, runtime), exhaustive)

    def __call__(self, pixels: np.ndarray | ImagePyramid) -> Detections:
        """Return the detections in an upright BGR photo, in descending order of score."""
        return self.predict_photo(pixels).detections

    def predict_photo(self, pixels: np.ndarray | ImagePyramid) -> PhotoPrediction:
        """Detect in an upright BGR photo at each scale that it needs, as `slicing.scale_selection` decides."""
        pyramid = pixels if isinstance(pixels, ImagePyramid) else ImagePyramid(pixels)
        detections = Detections()
        for scale in list_photo_scales(pyramid.size_wh, self.metadata):
            views = rescale_views(self.views, scale)
            new_detections = predict_sliced(pyramid, views, self.predict, self.merge, self.guidance).detections
            detections = apply_batched_nms(Detections.concatenate([detections, new_detections]), self.merge.iou)
            if is_scale_sufficient(new_detections, scale, pyramid.size_wh, self.metadata):
                break
        return PhotoPrediction(detections, scale)

    def predict(self, pyramid: ImagePyramid, windows: Sequence[Window]) -> list[Detections]:
        """Return the detections in each of `windows`, which have equal sizes, in that window's pixels."""
        if not windows:
            return []
        detections = []
        batch_size = max(_MAX_PIXELS_PER_CALL // math.prod(windows[0].size_wh), 1)
        for start in range(0, len(windows), batch_size):
            images = [pyramid.extract_window(window) for window in windows[start : start + batch_size]]
            detections += self.backend.detect(images)
        max_count = self.backend.export_spec["test_cfg"].get("max_per_img")
        if any((window.scores >= self.merge.min_score).sum() == max_count for window in detections):
            warnings.warn(
                f"A window reached the limit of {max_count} detections, so lower-scoring ones were dropped. "
                "Raise max_per_img in model.test_cfg.",
                stacklevel=1,
            )
        return detections
