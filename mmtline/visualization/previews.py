"""The images made of a photo: a reduced copy, a sheet of close-ups, and an annotated preview."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.slicing.views import View, create_centered_window
from mmtline.structures import box_ops
from mmtline.visualization.fonts import escape_missing_glyphs, get_font

REDUCED_PX = 2048
CLOSEUP_PX = 176
CLOSEUP_COLUMNS = 8
CLOSEUP_CONTEXT = 2.4  # a tile's side in long sides of its box

# Worst first, which is the legend's order. The first three are findings.
STATUS_COLORS_BGR = dict(
    confirmed=(200, 0, 255),
    suspected=(40, 40, 255),
    review=(0, 170, 255),
    unjudged=(255, 220, 0),
    healthy=(80, 220, 60),
    rejected=(170, 170, 170),
    fitting=(255, 255, 255),
)
_FINDING_STATUSES = tuple(STATUS_COLORS_BGR)[:3]


class PreviewBox(NamedTuple):
    """A box in photo pixels, a key of `STATUS_COLORS_BGR`, and the name that the legend gives it."""

    box: Sequence[float]
    status: str
    label: str


def resize_photo(pyramid: ImagePyramid) -> np.ndarray:
    """Return the photo with a long side of at most `REDUCED_PX`."""
    side = min(REDUCED_PX, max(pyramid.size_wh))
    return pyramid.extract_window(View(fit=(side, side)).get_windows(pyramid.size_wh)[0])


def draw_closeup_sheet(pyramid: ImagePyramid, boxes: np.ndarray) -> np.ndarray:
    """Return one image with a square tile centred on each of the (N, 4) `boxes`, in row-major order."""
    row_count = max(math.ceil(len(boxes) / CLOSEUP_COLUMNS), 1)
    sheet = np.zeros((row_count * CLOSEUP_PX, CLOSEUP_COLUMNS * CLOSEUP_PX, 3), np.uint8)
    for index, box in enumerate(boxes):
        scale = np.full(2, CLOSEUP_PX / (box_ops.compute_long_sides(box).clip(1) * CLOSEUP_CONTEXT))
        top, left = np.multiply(divmod(index, CLOSEUP_COLUMNS), CLOSEUP_PX)
        window = create_centered_window(box_ops.compute_centers(box), scale, (CLOSEUP_PX, CLOSEUP_PX))
        sheet[top : top + CLOSEUP_PX, left : left + CLOSEUP_PX] = pyramid.extract_window(window)
    return sheet


def draw_preview(pixels: np.ndarray, boxes: Sequence[PreviewBox], scale: float = 1.0) -> np.ndarray:
    """Draw boxes in their status's colour, with a legend: text beside each box would hide the bolts.

    Args:
        pixels: A BGR image, which is left unchanged.
        boxes: The boxes. Those with a status that has no colour are left out.
        scale: Pixels of `pixels` per photo pixel.

    Returns:
        The annotated BGR image.
    """
    statuses = list(STATUS_COLORS_BGR)
    visible_boxes = sorted(
        (item for item in boxes if item.status in statuses), key=lambda item: (statuses.index(item.status), item.label)
    )
    canvas = pixels.copy()
    for box, status, _ in reversed(visible_boxes):  # findings on top
        x1, y1, x2, y2 = (round(value * scale) for value in box)
        thickness = 3 if status in _FINDING_STATUSES else 2 if x2 - x1 > 40 else 1
        cv2.rectangle(canvas, (x1 - 1, y1 - 1), (x2, y2), STATUS_COLORS_BGR[status], thickness)
    return _draw_legend(canvas, Counter((item.status, item.label) for item in visible_boxes))


def _draw_legend(pixels: np.ndarray, counts: Counter[tuple[str, str]]) -> np.ndarray:
    image = Image.fromarray(pixels)  # still BGR, as are the colours
    draw, top = ImageDraw.Draw(image), 6.0
    labels = escape_missing_glyphs([label for _, label in counts])
    for ((status, _), count), label in zip(counts.items(), labels, strict=True):
        line = f"{label}: {count}" if status == "fitting" else f"{status} ({label}): {count}"
        font = get_font(label, max(image.width // 90, 10))
        left, upper, right, lower = draw.textbbox((8, top), line, font)
        draw.rectangle((left - 4, upper - 3, right + 4, lower + 3), (30, 30, 30))
        draw.text((8, top), line, STATUS_COLORS_BGR[status], font)
        top = lower + 5
    return np.array(image)
