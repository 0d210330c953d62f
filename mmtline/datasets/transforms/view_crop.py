"""Rendering the classifier's input, with geometric augmentation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmpretrain.registry import TRANSFORMS

from mmtline.slicing.crops import BoltCrop, CropView

_BOX_CORNERS = np.array([(-0.5, -0.5), (-0.5, 0.5), (0.5, -0.5), (0.5, 0.5)])


@TRANSFORMS.register_module()
class ViewCrop(BaseTransform):
    """Renders `img` as `crop_view` defines, and the pin as `mask`, optionally in a random pose.

    The bolt always stays in view. A crop without known context has no margin, so it is only flipped and shrunk.

    Args:
        shift: The maximum shift of the center, in bolt lengths.
        zoom: The maximum scale factor, in either direction.
        rotate: The maximum rotation, in degrees.
        flip: Whether to mirror at random, on both axes.
        crop_view: Arguments of `CropView`, for images that do not come from a `CropDataset`.
        crop_context: Such an image's side in bolt lengths.
    """

    def __init__(
        self,
        *,
        shift: float = 0.0,
        zoom: float = 1.0,
        rotate: float = 0.0,
        flip: bool = False,
        crop_view: Mapping[str, Any] | None = None,
        crop_context: float | None = None,
    ) -> None:
        self.shift, self.zoom, self.rotate, self.flip = shift, zoom, rotate, flip
        self.view, self.crop_context = CropView(**crop_view or {}), crop_context

    def transform(self, results: dict) -> dict:
        view = results.get("crop_view", self.view)
        crop = replace(results.get("crop") or BoltCrop(results["img"], self.crop_context), pixels=results["img"])
        pose = self._sample_pose(view.get_span(crop.context))
        results["img"] = view.render(crop, pose)
        results["img_shape"] = results["img"].shape[:2]
        if crop.pin_mask is not None:
            results["mask"] = view.render_mask(crop.pin_mask, crop.context, pose)
        return results

    def _sample_pose(self, span: float) -> np.ndarray:
        angle = np.radians(np.random.uniform(-1, 1) * self.rotate) if span > 1 else 0
        cos, sin = np.cos(angle), np.sin(angle)
        rotation = np.array([[cos, -sin], [sin, cos]]) * (np.random.choice([-1, 1], 2) if self.flip else 1)
        shift = np.random.uniform(-1, 1, 2) * self.shift * (1 if span > 1 else 0.3)
        min_scale = np.abs((_BOX_CORNERS - shift) @ rotation).max() * 2 / span  # the whole box stays in view
        return np.column_stack([rotation * max(self.zoom ** np.random.uniform(-1, 1), min_scale), shift])
