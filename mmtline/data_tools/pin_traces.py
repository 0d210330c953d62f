"""The model-labelled pin traces of the line-photos benchmark, found by a photo's name and a bolt's box."""

import functools
from pathlib import Path, PurePosixPath
from typing import Any

import cv2
import numpy as np

from mmtline.data_tools.pin_removal import PinMask
from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.utils.files import read_json

TRACES_PATH = Path(__file__).parent / "line_photos" / "pin_traces.json"
_SUBPIXEL_BITS = 3


@functools.cache
def _read_traces() -> dict[tuple, dict[str, Any]]:
    return {(trace["file_name"], *trace["bbox"]): trace for trace in read_json(TRACES_PATH)["pins"]}


def find_traced_pins(photo: PhotoAnnotation) -> dict[int, PinMask]:
    """Return the mask of each traced pin of `photo`, by annotation index. A hidden pin has an empty mask."""
    name, masks = PurePosixPath(photo.file_name).name, {}
    for index, box in enumerate(photo.boxes):
        trace = _read_traces().get((name, *box_ops.to_xywh(box).round(2).tolist()))
        if trace is not None:
            masks[index] = _draw_trace(trace, box)
    return masks


def _draw_trace(trace: dict[str, Any], box: np.ndarray) -> PinMask:
    left, top, side = box_ops.compute_pixel_square(box, 2)
    values = np.zeros((side, side), np.uint8)
    for stroke in trace["strokes"]:
        points = np.array([*stroke["points"], stroke["points"][-1]]) - (left, top)  # one point gives a dot
        polyline = np.round(points * 2**_SUBPIXEL_BITS).astype(np.int32)
        cv2.polylines(values, [polyline], False, 1, max(round(stroke["width"]), 1), cv2.LINE_8, _SUBPIXEL_BITS)
    return PinMask((left, top), values > 0, trace["grade"] == "clear")
