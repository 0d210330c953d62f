"""A `BoltCrop` as one PNG file. Surroundings and pin mask lie in private chunks, so they move with the file."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, PngImagePlugin

from mmtline.slicing.crops import BoltCrop
from mmtline.utils.image_io import encode_image, open_photo, read_photo

# An upper-case last letter tells an editor to drop the chunk when it changes the pixels.
_SURROUNDINGS, _CLEAR_PIN, _FAINT_PIN = b"suRR", b"piNC", b"piNF"


def encode_bolt_crop(crop: BoltCrop) -> bytes:
    """Return the content of `crop`'s PNG file. Other programs see only `crop.pixels`."""
    chunks = PngImagePlugin.PngInfo()
    if crop.surroundings is not None:
        chunks.add(_SURROUNDINGS, cv2.imencode(".jpg", crop.surroundings, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes())
    if crop.pin_mask is not None:
        chunks.add(_CLEAR_PIN if crop.is_pin_clear else _FAINT_PIN, encode_image(crop.pin_mask * np.uint8(255), ".png"))
    buffer = io.BytesIO()
    Image.fromarray(crop.pixels[..., ::-1]).save(buffer, "PNG", pnginfo=chunks, compress_level=1)
    return buffer.getvalue()


def _read_chunks(path: Path) -> dict[bytes, bytes]:
    with open_photo(path) as image:
        return {chunk[0]: chunk[1] for chunk in getattr(image, "private_chunks", ())}


def has_surroundings(path: Path) -> bool:
    """Return whether a crop file stores its surroundings. Only the header is read."""
    return _SURROUNDINGS in _read_chunks(path)


def read_bolt_crop(path: Path, context: float | None) -> BoltCrop:
    """Read any image file as a crop of `context` bolt lengths, with the chunks that it has."""
    images = {
        name: cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
        for name, content in _read_chunks(path).items()
        if name in (_SURROUNDINGS, _CLEAR_PIN, _FAINT_PIN)
    }
    mask = images.get(_CLEAR_PIN, images.get(_FAINT_PIN))
    pin_mask = None if mask is None else mask > 0
    return BoltCrop(read_photo(path), context, images.get(_SURROUNDINGS), pin_mask, _CLEAR_PIN in images)
