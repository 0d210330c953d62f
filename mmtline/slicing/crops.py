"""Bolt crops, and the classifier's input rendered from one. Training and inspection share all of it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from mmtline.slicing.image_pyramid import PAD_BGR, ImagePyramid
from mmtline.slicing.views import create_centered_window
from mmtline.structures import box_ops

# Sides in bolt lengths. A bolt length is the long side of the bolt's box.
CROP_CONTEXT = 4.0
SURROUNDINGS_CONTEXT = 16.0
MAX_BOLT_PX = 64  # larger bolts are reduced, since no classifier view shows more
_SURROUNDINGS_PX = 192
_PASTED_CONTEXT = 2.0  # less than a crop, whose edge `recenter` may have padded


@dataclass(frozen=True)
class BoltCrop:
    """BGR images centered on one bolt.

    Attributes:
        pixels: The crop, at the photo's resolution.
        context: Its side in bolt lengths. None for a crop from elsewhere, which is treated as one bolt length.
        surroundings: `SURROUNDINGS_CONTEXT` bolt lengths at low resolution, if known.
        pin_mask: Bool, of the size of `pixels`: the pin, if known.
        is_pin_clear: Whether the bolt would visibly lack its pin if `pin_mask` were inpainted.
    """

    pixels: np.ndarray
    context: float | None = None
    surroundings: np.ndarray | None = None
    pin_mask: np.ndarray | None = None
    is_pin_clear: bool = False

    @property
    def bolt_box(self) -> np.ndarray:
        """The square of one bolt length around the center, in the crop's pixels."""
        return _get_central_box(self.pixels, self.context or 1.0)

    def recenter(self, box: np.ndarray) -> "BoltCrop":
        """Return the crop that `box`, given in this crop's pixels, would have produced. It has no pin mask."""
        if self.context is None:
            return replace(self, pin_mask=None)
        surroundings = self.surroundings
        if surroundings is not None:
            scale = len(surroundings) / SURROUNDINGS_CONTEXT / (len(self.pixels) / self.context)
            surroundings_box = (box - len(self.pixels) / 2) * scale + len(surroundings) / 2
            surroundings = extract_crop(surroundings, surroundings_box, SURROUNDINGS_CONTEXT)
        return BoltCrop(extract_crop(self.pixels, box, self.context), self.context, surroundings)


def _get_central_box(image: np.ndarray, context: float) -> np.ndarray:
    size_wh = np.array(image.shape[1::-1])
    return np.concatenate([size_wh * (1 - 1 / context), size_wh * (1 + 1 / context)]) / 2


def extract_crop(
    pixels: np.ndarray, box: np.ndarray, context: float = CROP_CONTEXT, pad_value: tuple[int, ...] = PAD_BGR
) -> np.ndarray:
    """Return the square of `context` bolt lengths around `box`, padded where it leaves the image."""
    left, top, side = box_ops.compute_pixel_square(box, context)
    inside = pixels[max(top, 0) : top + side, max(left, 0) : left + side]
    pad_top, pad_left = max(-top, 0), max(-left, 0)
    padding = (pad_top, side - pad_top - inside.shape[0], pad_left, side - pad_left - inside.shape[1])
    crop = cv2.copyMakeBorder(inside, *padding, cv2.BORDER_CONSTANT, value=pad_value)
    max_side = round(MAX_BOLT_PX * context)
    return crop if side <= max_side else cv2.resize(crop, (max_side, max_side), interpolation=cv2.INTER_AREA)


def extract_bolt_crop(
    pyramid: ImagePyramid, box: np.ndarray, context: float = CROP_CONTEXT, with_surroundings: bool = True
) -> BoltCrop:
    """Return the crop of the bolt in `box`, which is x1, y1, x2, y2 in the photo's pixels."""
    surroundings = None
    if with_surroundings:
        scale = np.full(2, _SURROUNDINGS_PX / SURROUNDINGS_CONTEXT / box_ops.compute_long_sides(box))
        window = create_centered_window(box_ops.compute_centers(box), scale, (_SURROUNDINGS_PX, _SURROUNDINGS_PX))
        surroundings = pyramid.extract_window(window)
    return BoltCrop(extract_crop(pyramid.pixels, box, context), context, surroundings)


@dataclass(frozen=True)
class CropView:
    """The classifier's input: a config's `crop_view`. It is a close-up, with an optional wide view to its right.

    Args:
        size: The close-up's side in pixels.
        context: The close-up's side in bolt lengths.
        wide_size: The wide view's side in pixels, at most `size`; 0 for none.
        wide_context: The wide view's side in bolt lengths.
    """

    size: int = 64
    context: float = 2.0
    wide_size: int = 0
    wide_context: float = 8.0

    def __post_init__(self) -> None:
        if not 0 <= self.wide_size <= self.size:
            raise ValueError(f"crop_view.wide_size must be in [0, size] = [0, {self.size}], got {self.wide_size}.")

    @property
    def input_size_wh(self) -> tuple[int, int]:
        return self.size + self.wide_size, self.size

    def get_span(self, crop_context: float | None) -> float:
        """Return the close-up's side in bolt lengths, which a tight crop limits."""
        return min(self.context, crop_context or 1.0)

    def render(self, crop: BoltCrop, pose: np.ndarray | None = None) -> np.ndarray:
        """Return the network's (H, W, 3) input. Without surroundings, the wide view is blank.

        Args:
            crop: The bolt.
            pose: A 2 x 3 affine map from the view to the crop, about their centers and in bolt lengths.
        """
        close_up = _warp(crop.pixels, crop.context or 1.0, self.get_span(crop.context), self.size, pose)
        if not self.wide_size:
            return close_up
        image = cv2.copyMakeBorder(close_up, 0, 0, 0, self.wide_size, cv2.BORDER_CONSTANT, value=PAD_BGR)
        if crop.surroundings is not None and crop.context is not None:
            # The center comes from the crop, so that an inpainted pin is absent from both views.
            surroundings = crop.surroundings.copy()
            center = extract_crop(crop.pixels, crop.bolt_box, _PASTED_CONTEXT)
            x1, y1, x2, y2 = _get_central_box(surroundings, SURROUNDINGS_CONTEXT / _PASTED_CONTEXT).round().astype(int)
            surroundings[y1:y2, x1:x2] = cv2.resize(center, (x2 - x1, y2 - y1), interpolation=cv2.INTER_AREA)
            wide_view = _warp(surroundings, SURROUNDINGS_CONTEXT, self.wide_context, self.wide_size, pose)
            image[: self.wide_size, self.size :] = wide_view
        return image

    def render_mask(self, mask: np.ndarray, crop_context: float | None, pose: np.ndarray | None = None) -> np.ndarray:
        """Return a crop's bool `mask` as the close-up shows it: (size, size) float32 in [0, 1]."""
        return _warp(mask.astype(np.float32), crop_context or 1.0, self.get_span(crop_context), self.size, pose)

    def restore_mask(self, probabilities: np.ndarray, crop: BoltCrop, pose: np.ndarray | None = None) -> np.ndarray:
        """Invert `render_mask`: return a close-up's mask `probabilities`, of any resolution, in `crop`'s pixels."""
        step = self.get_span(crop.context) / len(probabilities)
        matrix = _get_view_to_image_matrix(crop.pixels, crop.context or 1.0, step, len(probabilities), pose)
        return cv2.warpAffine(probabilities.astype(np.float32), matrix, crop.pixels.shape[1::-1])


def _warp(image: np.ndarray, image_context: float, span: float, size: int, pose: np.ndarray | None) -> np.ndarray:
    step = span / size  # bolt lengths per view pixel
    matched_side = round(image_context / step)
    if min(image.shape[:2]) > 1.5 * matched_side:  # sampling would alias
        image = cv2.resize(image, (matched_side, matched_side), interpolation=cv2.INTER_AREA)
    matrix = _get_view_to_image_matrix(image, image_context, step, size, pose)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(image, matrix, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT)


def _get_view_to_image_matrix(
    image: np.ndarray, image_context: float, step: float, size: int, pose: np.ndarray | None
) -> np.ndarray:
    size_wh = np.array(image.shape[1::-1])
    matrix = (np.eye(2, 3) if pose is None else pose) * (step, step, 1) * size_wh[:, None] / image_context
    matrix[:, 2] += (size_wh - 1) / 2 - matrix[:, :2].sum(1) * (size - 1) / 2
    return matrix
