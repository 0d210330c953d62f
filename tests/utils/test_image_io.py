import pickle
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from fake_models import draw_scene
from PIL import Image

from mmtline.utils.image_io import PhotoError, check_photo, encode_image, read_photo

BGR = cv2.GaussianBlur(draw_scene(size_wh=(100, 80)), (0, 0), 2)[:40]
UPRIGHT = Image.fromarray(BGR[..., ::-1])
HIGH_QUALITY = dict(quality=98, subsampling=0)


def save_image(image, path, orientation=1, **options):
    exif = Image.Exif()
    exif[274] = orientation
    path.parent.mkdir(exist_ok=True)
    image.save(path, exif=exif, **options)
    return path


def assert_decodes_to(path, expected=BGR, tolerance=2):
    pixels = read_photo(path)
    assert pixels.shape == expected.shape
    assert pixels.flags.writeable
    assert np.abs(pixels.astype(int) - expected).mean() <= tolerance


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_matches_opencv(tmp_path, orientation, suffix):
    path = save_image(UPRIGHT, tmp_path / f"a{suffix}", orientation, **HIGH_QUALITY if suffix == ".jpg" else {})
    expected = cv2.imread(str(save_image(UPRIGHT, tmp_path / "reference.jpg", orientation, **HIGH_QUALITY)))
    assert_decodes_to(path, expected)
    assert check_photo(path) == expected.shape[1::-1]


def test_orientation_in_xmp_alone_is_ignored_as_opencv_does(tmp_path):
    UPRIGHT.save(tmp_path / "a.jpg", xmp=b'<rdf:Description tiff:Orientation="6"/>')
    assert_decodes_to(tmp_path / "a.jpg", cv2.imread(str(tmp_path / "a.jpg")))


def test_grey_cmyk_alpha_and_multi_picture_files(tmp_path):
    directory, grey = tmp_path / "一号线", UPRIGHT.convert("L")
    assert_decodes_to(save_image(UPRIGHT.convert("CMYK"), directory / "塔 01.JPG", quality=98))
    assert_decodes_to(save_image(UPRIGHT.convert("RGBA"), directory / "alpha.png"))
    assert_decodes_to(save_image(grey, directory / "grey.jpg", quality=98), np.dstack([grey] * 3))
    frames = dict(format="MPO", save_all=True, append_images=[Image.new("RGB", (16, 8))])
    assert_decodes_to(save_image(UPRIGHT, directory / "dji.JPG", **frames, **HIGH_QUALITY))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("bit_count", [10, 12, 14, 16])
def test_16_bit_files_are_scaled_by_the_bits_in_use(tmp_path, suffix, bit_count):
    path = tmp_path / f"a{suffix}"
    for samples in (BGR, BGR[..., :1]):
        cv2.imwrite(str(path), samples.astype(np.uint16) << (bit_count - 8))
        assert_decodes_to(path, np.broadcast_to(samples, BGR.shape), tolerance=0)


def test_16_bit_color_is_turned_upright(tmp_path):
    png = cv2.imencode(".png", BGR.astype(np.uint16) << 4)[1].tobytes()
    exif = Image.Exif()
    exif[274] = 6
    (tmp_path / "a.png").write_bytes(png[:33] + create_png_chunk(b"eXIf", exif.tobytes()[6:]) + png[33:])
    assert_decodes_to(tmp_path / "a.png", np.rot90(BGR, -1), tolerance=0)


@pytest.mark.parametrize("tail", [b"", b"\xff\xd9", bytes(20000)], ids=["cut", "closed", "zero_filled"])
@pytest.mark.parametrize("stray_bytes", [b"", b"\x01\x02"], ids=["clean_header", "stray_header_bytes"])
def test_truncated_jpeg_is_refused(tmp_path, tail, stray_bytes):
    content = encode_image(draw_scene()).replace(b"\xff\xdb", stray_bytes + b"\xff\xdb", 1)
    (tmp_path / "a.jpg").write_bytes(content)
    assert_decodes_to(tmp_path / "a.jpg", draw_scene(), tolerance=4)
    (tmp_path / "a.jpg").write_bytes(content[: len(content) // 2] + tail)
    with pytest.raises(PhotoError, match=r"a\.jpg.*damaged"):
        read_photo(tmp_path / "a.jpg")


def test_padded_jpeg_is_read(tmp_path):
    content = save_image(UPRIGHT, tmp_path / "a.jpg", **HIGH_QUALITY).read_bytes()
    (tmp_path / "a.jpg").write_bytes(content[:-2] + bytes(40) + content[-2:] + b"trailer")
    assert_decodes_to(tmp_path / "a.jpg")


@pytest.mark.parametrize(("content", "code"), [(b"", "empty"), (b"notes", "unknown_format"), (None, "inaccessible")])
def test_error_carries_code_and_reason_across_processes(tmp_path, content, code):
    path = tmp_path / "a cannot be used: b.jpg"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(PhotoError) as caught:
        read_photo(path)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.code, str(error)) == (code, f"{path} cannot be used: {error.reason}")


def create_png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(("side", "code"), [(15_000, "damaged"), (16_000, "too_large"), (90_000, "too_large")])
def test_pixel_limit_is_checked_from_the_header(tmp_path, side, code):
    Image.new("1", (8, 8)).save(tmp_path / "a.png")
    png = (tmp_path / "a.png").read_bytes()
    header = create_png_chunk(b"IHDR", struct.pack(">II", side, side) + png[24:29])
    (tmp_path / "a.png").write_bytes(png[:8] + header + png[33:45])
    with pytest.raises(PhotoError) as caught:
        read_photo(tmp_path / "a.png")
    assert caught.value.code == code


def test_reading_leaves_pillows_global_limit_unchanged(tmp_path):
    program = (
        "import pathlib, sys; from PIL import Image; limit = Image.MAX_IMAGE_PIXELS\n"
        "from mmtline.utils.image_io import read_photo; read_photo(pathlib.Path(sys.argv[1]))\n"
        "assert Image.MAX_IMAGE_PIXELS == limit"
    )
    subprocess.run([sys.executable, "-c", program, save_image(UPRIGHT, tmp_path / "a.tif")], check=True)
