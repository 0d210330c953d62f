from dataclasses import replace

import cv2
import numpy as np
import pytest
from fake_models import DETECTIONS, draw_scene
from flights import DETECTOR, create_object

from mmtline.inspection.photo_quality import find_quality_issues
from mmtline.structures.detections import Detections
from mmtline.utils.image_io import DecodedPhoto, PhotoError, encode_image, read_photo_file

SCENE = draw_scene(size_wh=(800, 600))
JPEG = encode_image(SCENE)
METADATA = replace(DETECTOR, photo_long_sides=[800, 800, 800], bolt_long_sides=[20, 30, 60])


def find_issues(pixels=SCENE, detections=DETECTIONS, metadata=METADATA):
    return find_quality_issues(DecodedPhoto(pixels), detections, metadata)


def decode(tmp_path, content):
    (tmp_path / "a.jpg").write_bytes(content)
    return read_photo_file(tmp_path / "a.jpg").decode()


def blur_along(angle, length=41):
    kernel = np.zeros((length, length), np.float32)
    kernel[length // 2] = 1
    kernel = cv2.warpAffine(kernel, cv2.getRotationMatrix2D((length // 2, length // 2), angle, 1), kernel.shape)
    return cv2.filter2D(SCENE, -1, kernel / kernel.sum())


def add_noise(pixels):
    return (pixels + np.random.default_rng(0).normal(0, 1.5, pixels.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    ("degrade", "expected"),
    [
        (lambda: SCENE, ()),
        (lambda: cv2.convertScaleAbs(SCENE, alpha=0.6), ()),
        (lambda: cv2.GaussianBlur(SCENE, (0, 0), 1), ()),
        (lambda: np.vstack([cv2.GaussianBlur(SCENE, (0, 0), 8)[:400], SCENE[400:]]), ()),
        (lambda: cv2.convertScaleAbs(SCENE, alpha=0.1), ("dark",)),
        (lambda: np.zeros_like(SCENE), ("dark",)),
        (lambda: cv2.convertScaleAbs(SCENE, alpha=2, beta=150), ("bright",)),
        (lambda: np.full_like(SCENE, 255), ("bright",)),
        (lambda: np.vstack([np.full_like(SCENE, 255), SCENE.clip(90)]), ("bright",)),
        (lambda: np.vstack([np.full_like(SCENE, 255), SCENE // 2]), ()),
        (lambda: add_noise(cv2.GaussianBlur(SCENE, (0, 0), 6)), ("blurred",)),
        (lambda: blur_along(0), ("blurred",)),
        (lambda: blur_along(55), ("blurred",)),
        (lambda: cv2.resize(SCENE, None, fx=0.2, fy=0.2, interpolation=cv2.INTER_AREA), ("low_resolution",)),
        (lambda: cv2.resize(SCENE, None, fx=2, fy=2), ()),
        (lambda: cv2.resize(SCENE[:100], None, fx=6, fy=6), ("high_resolution",)),
    ],
)
def test_degradation_gives_its_code(degrade, expected):
    assert find_issues(degrade()) == expected


def test_bolts_must_be_found_and_large_enough():
    plate = create_object("plate", [0, 0, 90, 90])
    small_bolt = create_object("bolt", [0, 0, 9, 9])
    assert find_issues(detections=Detections()) == find_issues(detections=plate) == ("no_bolts",)
    assert find_issues(detections=small_bolt) == ("small_bolts",)
    assert find_issues(detections=plate, metadata=replace(METADATA, bolt_classes=[])) == ()
    assert find_issues(SCENE[::10, ::10], small_bolt, DETECTOR) == ()  # no training statistics


def test_crop_with_bolts_of_the_usual_size_is_usable():
    bolts = Detections.concatenate([create_object("bolt", [x, 0, x + 25, 25]) for x in (0, 40, 80)])
    assert find_issues(SCENE[:200, :200], bolts) == ()
    assert find_issues(SCENE[:200, :200], replace(bolts, boxes=bolts.boxes * 0.7)) == ("low_resolution",)


def test_jpeg_corruption_that_changes_the_image_is_noticed(tmp_path):
    rng, expected = np.random.default_rng(0), decode(tmp_path, JPEG).pixels
    spoiled_count = 0
    for trial in range(60):
        content = bytearray(JPEG)
        offset = int(rng.integers(1000, len(JPEG) - 5000))
        if trial % 3:
            content[offset] ^= 1 << int(rng.integers(8))
        else:
            content[offset : offset + 4096] = encode_image(draw_scene(trial + 1, (800, 600)))[2000:6096]
        try:
            photo = decode(tmp_path, content)
        except PhotoError:
            continue
        if (cv2.absdiff(photo.pixels, expected).max(2) > 24).mean() > 0.2:
            spoiled_count += 1
            assert "damaged" in find_quality_issues(photo, DETECTIONS, METADATA), trial
    assert spoiled_count >= 10


@pytest.mark.parametrize("padding", [b"", bytes(5000), b"\xff" * 500, bytes(range(1, 100))], ids=len)
def test_padding_before_the_end_marker_is_not_damage(tmp_path, padding):
    assert find_quality_issues(decode(tmp_path, JPEG[:-2] + padding + JPEG[-2:]), DETECTIONS, METADATA) == ()


def test_letterbox_is_not_a_seam(tmp_path):
    pixels = np.pad(SCENE, ((16, 16), (0, 0), (0, 0)))
    assert find_quality_issues(decode(tmp_path, encode_image(pixels)), DETECTIONS, METADATA) == ()
