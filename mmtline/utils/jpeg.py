"""JPEG decoding that notices damage, which libjpeg only warns of and most decoders ignore."""

import re

import numpy as np
import simplejpeg

# simplejpeg exposes libjpeg's warnings only as text. After these, the rest of the image is grey or noise.
_MISSING_DATA_WARNING = re.compile(r"premature end|bad huffman|bad arithmetic|instead of RST", re.IGNORECASE)
_EXCESS_DATA_WARNING = re.compile(r"(\d+) extraneous bytes")
_SEGMENT_MARKER = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]")
_END_OF_IMAGE = b"\xff\xd9"
_START_OF_SCAN = 0xDA
_JFIF_SEGMENT = 0xE0


def decode_jpeg(content: bytes) -> tuple[np.ndarray | None, int]:
    """Decode a JPEG file, without applying its orientation.

    Returns:
        The BGR pixels, or None if the file needs a more tolerant decoder; and the number of bytes other than
        uniform padding that were left after the last pixel, a sign that the decoder lost synchronization.

    Raises:
        ValueError: Part of the image data is missing or invalid.
    """
    try:
        return simplejpeg.decode_jpeg(content, colorspace="BGR", strict=True), 0
    except ValueError:
        pass
    # Only the first warning is reported, so a harmless one about the header would hide damage further on.
    header, scan = _split_header(content)
    try:
        simplejpeg.decode_jpeg(header + scan, colorspace="BGR", strict=True, min_height=1, min_width=1)
    except ValueError as error:
        if _MISSING_DATA_WARNING.search(str(error)):
            raise
        if match := _EXCESS_DATA_WARNING.search(str(error)):
            excess = scan.partition(_END_OF_IMAGE)[0][-int(match[1]) :]
            return None, len(excess) if len(set(excess)) > 1 else 0
    return None, 0


def _split_header(content: bytes) -> tuple[bytes, bytes]:
    """Return the header, without its JFIF segment and stray bytes between segments, and the rest of the file."""
    segments, offset = [content[:2]], 2
    while marker := _SEGMENT_MARKER.search(content, offset):
        start = marker.start()
        if content[start + 1] == _START_OF_SCAN:
            return b"".join(segments), content[start:]
        offset = start + 2 + int.from_bytes(content[start + 2 : start + 4], "big")
        if content[start + 1] != _JFIF_SEGMENT:
            segments.append(content[start:offset])
    return content, b""
