"""Generated lost pins. A twin is a pinned bolt whose pin is inpainted; a decoy is an edit that removes no pin."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mmtline.data_tools.pin_inpainting import inpaint_region
from mmtline.slicing.crops import BoltCrop
from mmtline.structures import box_ops

_MAX_BOX_SHRINK = 0.25
_EDGE_TOLERANCE = 0.08  # in bolt lengths
_MAX_DECOY_SHIFT = 0.25  # in bolt lengths


@dataclass(frozen=True)
class PinMask:
    """A pin in a photo.

    Attributes:
        origin_xy: The photo pixel of `values[0, 0]`. It is negative where the square leaves the photo.
        values: (H, W) bool.
        is_clear: Whether the bolt would visibly lack its pin if this were inpainted.
    """

    origin_xy: tuple[int, int]
    values: np.ndarray
    is_clear: bool = True


def remove_pins(
    pixels: np.ndarray, boxes: np.ndarray, masks: Sequence[PinMask], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Inpaint pins in a photo.

    Args:
        pixels: The BGR photo. It is not modified.
        boxes: (N, 4) boxes of pinned bolts.
        masks: The pin of each box.
        rng: Chooses the inpainting methods.

    Returns:
        The retouched photo, and the (N, 4) boxes of the bolts without their pins.
    """
    pixels, tight_boxes = pixels.copy(), np.zeros((len(boxes), 4))
    for index, (box, mask) in enumerate(zip(boxes, masks, strict=True)):
        left, top = mask.origin_xy
        height, width = mask.values.shape
        patch = pixels[max(top, 0) : top + height, max(left, 0) : left + width]
        inpaint_region(patch, mask.values[max(-top, 0) :, max(-left, 0) :][: len(patch), : patch.shape[1]], rng)
        origin = np.tile(mask.origin_xy, 2)
        tight_boxes[index] = _shrink_box(box - origin, mask.values, rng) + origin
    return pixels, tight_boxes


def create_twin(crop: BoltCrop, rng: np.random.Generator) -> BoltCrop:
    """Return `crop` without the pin in its `pin_mask`, framed as a detector would frame the bare bolt."""
    assert crop.pin_mask is not None
    pixels = crop.pixels.copy()
    inpaint_region(pixels, _dilate(crop.pin_mask, 3) if rng.random() < 0.3 else crop.pin_mask, rng)
    return replace(crop, pixels=pixels).recenter(_shrink_box(crop.bolt_box, crop.pin_mask, rng))


def add_decoy(crop: BoltCrop, pin_shape: np.ndarray, rng: np.random.Generator) -> BoltCrop:
    """Return `crop` with another crop's pin mask, `pin_shape`, inpainted on the bolt but away from its own pin."""
    height, width = crop.pixels.shape[:2]
    shape_center = np.array(pin_shape.shape[::-1]) / 2
    matrix = cv2.getRotationMatrix2D(shape_center.tolist(), rng.uniform(0, 360), height / len(pin_shape))
    shift = rng.uniform(-1, 1, 2) * _MAX_DECOY_SHIFT * box_ops.compute_sizes(crop.bolt_box)
    matrix[:, 2] += np.array([width, height]) / 2 - shape_center + shift
    region = cv2.warpAffine(pin_shape.astype(np.uint8), matrix, (width, height), flags=cv2.INTER_NEAREST) > 0
    if crop.pin_mask is not None:
        region &= ~_dilate(crop.pin_mask, 5)
    pixels = crop.pixels.copy()
    inpaint_region(pixels, region, rng)
    return replace(crop, pixels=pixels)


def _dilate(mask: np.ndarray, kernel_size: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((kernel_size, kernel_size), np.uint8)) > 0


def _shrink_box(box: np.ndarray, pin_mask: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A labelled box includes the pin, so each edge that the pin reaches moves inwards by an unknown amount."""
    left, top, width, height = cv2.boundingRect(pin_mask.astype(np.uint8))
    inwards = np.array([1, 1, -1, -1])
    gaps = (np.array([left, top, left + width, top + height]) - box) * inwards
    is_reached = gaps < _EDGE_TOLERANCE * box_ops.compute_long_sides(box)
    return box + is_reached * inwards * rng.uniform(0, _MAX_BOX_SHRINK, 4) * np.tile(box_ops.compute_sizes(box), 2)
