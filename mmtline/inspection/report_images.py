"""Images that depend on statuses, and so are made when the report is written. Each is cached on disk."""

import hashlib
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmtline.inspection.records import InspectionManifest, PhotoRecord
from mmtline.inspection.result_store import ResultStore
from mmtline.utils.files import write_bytes
from mmtline.utils.image_io import JPEG_QUALITY, PhotoError, encode_image, is_complete_jpeg, read_photo, read_photo_file
from mmtline.visualization.previews import PreviewBox, draw_preview

# A finding's surroundings are a square of this many box lengths, within these limits, and always hold the box.
_SURROUNDINGS_CONTEXT = 6
_SURROUNDINGS_RANGE_PX = (640, 1280)

Region = tuple[int, int, int, int]


class Surroundings(NamedTuple):
    """A JPEG file that shows `region` (x1, y1, x2, y2) of the photo at native resolution."""

    path: Path
    region: Region


def write_surroundings(
    store: ResultStore,
    manifest: InspectionManifest,
    record: PhotoRecord,
    boxes: Sequence[Sequence[float]],
    pixels: np.ndarray | None = None,
) -> list[Surroundings | None]:
    """Store the surroundings of each box, cut from `pixels`. By default the original is decoded, if one is missing.

    Returns:
        One entry for each box: None if its file is missing and the original is gone or has changed.
    """
    directory = store.get_surroundings_directory(record.file_name)
    regions = [_compute_region(box, record.size_wh) for box in boxes]
    entries = [Surroundings(directory / "{}_{}_{}_{}.jpg".format(*region), region) for region in regions]
    missing = {entry for entry in entries if not is_complete_jpeg(entry.path)}
    if missing and pixels is None:
        pixels = _read_original(manifest, record)
    if pixels is None:
        return [None if entry in missing else entry for entry in entries]
    for path, (x1, y1, x2, y2) in missing:
        write_bytes(path, encode_image(pixels[y1:y2, x1:x2]))
    return list(entries)


def write_preview(store: ResultStore, record: PhotoRecord, boxes: Sequence[PreviewBox]) -> None:
    """Draw `boxes` on the photo's reduced copy into `previews/`, unless the preview there already shows them."""
    path = store.get_preview_path(record.file_name)
    content = [record.sha256, [([*map(float, box)], status, label) for box, status, label in boxes]]
    key = hashlib.sha256(json.dumps(content).encode()).hexdigest().encode()
    if _read_comment(path) == key:
        return
    try:
        reduced = read_photo(store.get_reduced_photo_path(record.file_name))
    except PhotoError:  # the next inspection restores it; until then, no preview is better than an outdated one
        path.unlink(missing_ok=True)
        return
    preview = draw_preview(reduced, boxes, max(reduced.shape) / max(record.size_wh))
    buffer = io.BytesIO()
    image = Image.frombytes("RGB", preview.shape[1::-1], preview.tobytes(), "raw", "BGR")
    image.save(buffer, "JPEG", quality=JPEG_QUALITY, comment=key)
    write_bytes(path, buffer.getvalue())


def _compute_region(box: Sequence[float], photo_wh: tuple[int, int]) -> Region:
    long_side = max(box[2] - box[0], box[3] - box[1])
    side = math.ceil(max(np.clip(long_side * _SURROUNDINGS_CONTEXT, *_SURROUNDINGS_RANGE_PX), long_side * 1.2))
    size_wh = np.minimum(side, photo_wh)
    center = np.add(box[:2], box[2:]) / 2
    corner = np.clip(np.round(center - size_wh / 2), 0, photo_wh - size_wh).astype(int)
    x1, y1, x2, y2 = np.concatenate([corner, corner + size_wh]).tolist()
    return x1, y1, x2, y2


def _read_original(manifest: InspectionManifest, record: PhotoRecord) -> np.ndarray | None:
    try:
        photo_file = read_photo_file(Path(manifest.photos_root, record.file_name))
        return photo_file.decode().pixels if photo_file.compute_sha256() == record.sha256 else None
    except PhotoError:
        return None


def _read_comment(path: Path) -> bytes | None:
    if not is_complete_jpeg(path):
        return None
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            return image.info.get("comment")
    except OSError:
        return None
