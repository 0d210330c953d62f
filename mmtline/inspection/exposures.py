"""Wide and zoom frames of one exposure, which show the same defects."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmtline.inspection.records import PhotoRecord, Record, SkippedFile
from mmtline.structures import box_ops

# DJI_0003_W.JPG, or DJI_20260512093000_0003_W_waypoint.JPG. The frames' time stamps can differ by a second.
_FRAME_NAME = re.compile(r"((?:.*/)?)(?:DJI_\d{14}(_\d+)|([^/]*\d))_([WZ])(?:_[^/]*)?\.\w+", re.IGNORECASE)


def pair_zoom_frames(file_names: Sequence[str]) -> dict[str, str]:
    """Return the zoom frame's name for each wide frame that directly precedes one of the same exposure."""
    pairs, wide_frames = {}, {}
    for file_name in sorted(file_names):
        match = _FRAME_NAME.fullmatch(file_name)
        if match is None:
            continue
        exposure = (match[1], match[2] or match[3])
        if match[4].upper() == "W":
            wide_frames[exposure] = file_name
        elif exposure in wide_frames:
            pairs[wide_frames.pop(exposure)] = file_name
    return pairs


def remove_zoomed_detections(wide: PhotoRecord, zoom: Record) -> Record:
    """Leave the part of the scene that a usable zoom frame shows to that frame.

    Returns:
        `wide` without the detections in the zoom frame's field of view. If the focal lengths are unknown or `wide`
        is unusable, the zoom frame replaces it altogether.
    """
    if not isinstance(zoom, PhotoRecord) or not zoom.is_usable:
        return wide
    wide_focal_length, zoom_focal_length = wide.camera.focal_length_35mm, zoom.camera.focal_length_35mm
    if not (wide.is_usable and wide_focal_length and zoom_focal_length):
        return SkippedFile(file_name=wide.file_name, code="wide_frame", camera=wide.camera)
    # The lenses are coaxial, and an equivalent focal length refers to the frame's diagonal.
    scale = np.hypot(*wide.size_wh) / np.hypot(*zoom.size_wh) * wide_focal_length / zoom_focal_length
    offsets = np.abs(box_ops.compute_centers(wide.detections.boxes) - np.divide(wide.size_wh, 2))
    is_outside = (offsets > np.multiply(zoom.size_wh, scale / 2)).any(1)
    return replace(wide, detections=wide.detections[is_outside], closeups=wide.closeups[is_outside])
