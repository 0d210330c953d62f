"""Reading photos. Everywhere in mmtline a photo is upright (EXIF applied), 8-bit and BGR."""

import hashlib
import io
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

import cv2
import numpy as np
from PIL import ExifTags, Image, TiffImagePlugin, UnidentifiedImageError

from mmtline.utils.errors import MmtlineError
from mmtline.utils.jpeg import decode_jpeg

PHOTO_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".mpo", ".png", ".tif", ".tiff", ".bmp", ".webp"})
MAX_PIXELS = 250_000_000
MAX_SIDE_PX = 32_000  # OpenCV's warps address pixels with 16 bits
JPEG_QUALITY = 88
RAW_REASON = "it is a raw file, of which only a thumbnail can be read. Export it as a JPEG."

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP")
_TOO_LARGE_REASON = f"it exceeds {MAX_PIXELS // 10**6} megapixels or {MAX_SIDE_PX:,} px a side. Split it into tiles."
# What Synology and QNAP servers, macOS and Windows keep beside a user's files.
_SYSTEM_DIRECTORIES = frozenset(
    {"@eadir", "@recycle", "@recently-snapshot", "#recycle", "#snapshot", "__macosx", "$recycle.bin"}
    | {"system volume information", "lost+found"}
)
# EXIF orientation -> whether to transpose, then OpenCV's flip code.
_ORIENTATIONS = {
    2: (False, 1),
    3: (False, -1),
    4: (False, 0),
    5: (True, None),
    6: (True, 1),
    7: (True, -1),
    8: (True, 0),
}
_pixel_limit_lock = threading.Lock()


class PhotoError(MmtlineError):
    """A file that cannot be used as a photo.

    Attributes:
        reason: The cause and remedy, without the path.
        code: `empty`, `unknown_format`, `raw`, `too_large`, `inaccessible` or `damaged`.
    """

    reason = ""
    code = "damaged"

    @classmethod
    def create(cls, path: Path, code: str, reason: str) -> "PhotoError":
        # The constructor takes the message alone, because PyTorch's data loader rebuilds a worker's error from it.
        error = cls(f"{path} cannot be used: {reason}")
        error.code = code
        error.reason = reason
        return error


class DecodedPhoto(NamedTuple):
    """The result of `PhotoFile.decode`.

    Attributes:
        pixels: The upright photo, as a writable (height, width, 3) BGR array.
        jpeg_pixels: A JPEG's pixels as they are stored, before the orientation is applied; otherwise None.
        excess_byte_count: The bytes other than padding that a JPEG had left after its last pixel.
    """

    pixels: np.ndarray
    jpeg_pixels: np.ndarray | None = None
    excess_byte_count: int = 0


@dataclass(frozen=True)
class PhotoFile:
    """A photo's bytes, from which its hash, metadata and pixels are read without opening the file again."""

    path: Path
    size_wh: tuple[int, int]
    is_jpeg: bool
    modified_ns: int
    content: bytes = field(repr=False)

    def compute_sha256(self) -> str:
        return hashlib.sha256(self.content).hexdigest()

    def open(self) -> AbstractContextManager[Image.Image]:
        return _open_image(self.path, io.BytesIO(self.content))

    def decode(self) -> DecodedPhoto:
        """Return the upright pixels. Raises `PhotoError` if the data is truncated or invalid."""
        with self.open() as image:
            if _is_16_bit_color(image):  # Pillow would keep only each sample's high byte
                pixels = cv2.imdecode(np.frombuffer(self.content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
                if pixels is None:
                    raise ValueError("invalid 16-bit data")
                return DecodedPhoto(_reduce_bit_depth(pixels))
            if not self.is_jpeg:
                return DecodedPhoto(convert_image(image))
            pixels, excess_byte_count = decode_jpeg(self.content)
            if pixels is None or image.mode == "CMYK":
                pixels = _convert_to_bgr(image)
            return DecodedPhoto(_apply_orientation(pixels, get_orientation(image)), pixels, excess_byte_count)


@contextmanager
def open_photo(path: Path) -> Iterator[Image.Image]:
    """Open a photo's header. Any failure to read it, in the `with` block too, raises `PhotoError`."""
    with _translate_errors(path), path.open("rb") as file, _open_image(path, file) as image:
        yield image


def read_photo_file(path: Path) -> PhotoFile:
    """Read a photo into memory. A file that is no photo is refused from its header."""
    with _translate_errors(path), path.open("rb") as file, _open_image(path, file) as image:
        size_wh = get_upright_size(image)
        modified_ns = os.fstat(file.fileno()).st_mtime_ns
        file.seek(0)
        return PhotoFile(path, size_wh, image.format in ("JPEG", "MPO"), modified_ns, file.read())


def read_photo(path: Path) -> np.ndarray:
    """Return the upright photo as a writable (height, width, 3) BGR array."""
    return read_photo_file(path).decode().pixels


def convert_image(image: Image.Image) -> np.ndarray:
    """Return a Pillow image as an upright BGR array."""
    orientation = 1 if image.format == "TIFF" else get_orientation(image)  # Pillow turns a TIFF as it loads it
    return _apply_orientation(_convert_to_bgr(image), orientation)


def check_photo(path: Path) -> tuple[int, int]:
    """Return the upright width and height. Only a file without a JPEG or PNG end marker is decoded."""
    with open_photo(path) as image:
        size_wh = get_upright_size(image)
    if _read_last_bytes(path) not in (b"\xff\xd9", b"\x60\x82"):
        read_photo(path)
    return size_wh


def is_complete_jpeg(path: Path) -> bool:
    """Return whether `path` exists and ends with JPEG's end marker."""
    return _read_last_bytes(path) == b"\xff\xd9"


def get_orientation(image: Image.Image) -> int:
    """Return the EXIF orientation, 1 to 8. Unlike Pillow, and like OpenCV and browsers, ignore one in XMP."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        value = image.tag_v2.get(ExifTags.Base.Orientation)
    else:
        exif = Image.Exif()
        try:
            exif.load(image.info.get("exif", b""))
        except SyntaxError:  # the EXIF block is invalid, which leaves the pixels usable
            return 1
        value = exif.get(ExifTags.Base.Orientation)
    return int(value) if value in _ORIENTATIONS else 1


def get_upright_size(image: Image.Image) -> tuple[int, int]:
    """Return the width and height after the EXIF orientation is applied."""
    is_transposed = get_orientation(image) >= 5 and image.format != "TIFF"  # Pillow reports a TIFF's size upright
    return (image.height, image.width) if is_transposed else image.size


def encode_image(pixels: np.ndarray, suffix: str = ".jpg") -> bytes:
    """Return a BGR array as the content of a `.jpg` or `.png` file."""
    parameters = [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY] if suffix == ".jpg" else []
    return cv2.imencode(suffix, pixels, parameters)[1].tobytes()


def list_files(directory: Path, skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """Return every file below `directory`, sorted, following links.

    Hidden entries, system directories such as a NAS's thumbnail cache, and directories for which `skip` returns true
    are left out.
    """

    def raise_error(error: OSError) -> None:
        raise MmtlineError(f"Cannot list {error.filename}: {error.strerror}. Check the path and its permissions.")

    paths, visited = [], set()
    for parent, directories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        real_path = os.path.realpath(parent)
        if real_path in visited or skip(Path(parent)):
            directories.clear()
            continue
        visited.add(real_path)
        directories[:] = sorted(
            name for name in directories if not name.startswith(".") and name.lower() not in _SYSTEM_DIRECTORIES
        )
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(paths, key=str)


def is_photo(path: Path) -> bool:
    """Return whether the suffix is that of a supported image format."""
    return path.suffix.lower() in PHOTO_SUFFIXES


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError as error:
        raise PhotoError.create(path, "too_large", _TOO_LARGE_REASON) from error
    except UnidentifiedImageError as error:
        reason = "it is not a JPEG, PNG, TIFF, BMP or WebP image. Convert it to one."
        raise PhotoError.create(path, "unknown_format", reason) from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        reason = f"{error.strerror}. Check the path and its permissions."
        raise PhotoError.create(path, "inaccessible", reason) from error
    except (OSError, ValueError, SyntaxError) as error:
        reason = f"the file is damaged ({error}). Copy it from the card again."
        raise PhotoError.create(path, "damaged", reason) from error


@contextmanager
def _raise_pixel_limit() -> Iterator[None]:
    """Pillow's limit is below real cameras', and is a global: raise it for one call only."""
    with _pixel_limit_lock:
        limit = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = limit and max(limit, MAX_PIXELS)
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = limit


@contextmanager
def _open_image(path: Path, file: IO[bytes]) -> Iterator[Image.Image]:
    with _translate_errors(path):
        if not file.read(1):
            raise PhotoError.create(path, "empty", "the file is empty. Copy it from the card again.")
        with _raise_pixel_limit():
            image = Image.open(file, formats=_FORMATS)
        with image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE_PX:
                raise PhotoError.create(path, "too_large", _TOO_LARGE_REASON)
            if _is_raw(image):
                raise PhotoError.create(path, "raw", RAW_REASON)
            yield image


def _is_raw(image: Image.Image) -> bool:
    """Most raw formats are TIFF containers whose first image is marked as a reduced copy."""
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return False
    return ExifTags.Base.DNGVersion in image.tag_v2 or bool(image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1)


def _is_16_bit_color(image: Image.Image) -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return image.format == "PNG" and any(";16" in str(tile[3]) for tile in getattr(image, "tile", ()))


def _reduce_bit_depth(samples: np.ndarray) -> np.ndarray:
    """Keep the top 8 of the 8, 10, 12, 14 or 16 bits in use: sensors' samples are often stored unscaled."""
    bit_count = max(int(samples.max()).bit_length(), 8)
    return (samples >> (bit_count + bit_count % 2 - 8)).astype(np.uint8)


def _convert_to_bgr(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError("floating-point pixels have no defined brightness range")
    # Pillow checks a TIFF's size again as it loads it.
    with _raise_pixel_limit() if image.format == "TIFF" else nullcontext():
        image.load()
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip to white
        image = Image.fromarray(_reduce_bit_depth(np.asarray(image)))
    content = bytearray(image.convert("RGB").tobytes("raw", "BGR"))
    return np.frombuffer(content, np.uint8).reshape(image.height, image.width, 3)


def _apply_orientation(pixels: np.ndarray, orientation: int) -> np.ndarray:
    is_transposed, flip_code = _ORIENTATIONS.get(orientation, (False, None))
    if is_transposed:
        pixels = cv2.transpose(pixels)
    return pixels if flip_code is None else cv2.flip(pixels, flip_code)


def _read_last_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(-2, os.SEEK_END)
            return file.read()
    except OSError:
        return b""
