import json

import cv2
import numpy as np
import pytest
from helpers import write_split

from mmtline.cli import main
from mmtline.data_tools.crop_files import encode_bolt_crop, has_surroundings, read_bolt_crop
from mmtline.data_tools.crops import NO_STATE, list_crop_towers, list_crops, write_crops
from mmtline.slicing.crops import BoltCrop, extract_crop
from mmtline.slicing.image_pyramid import PAD_BGR
from mmtline.structures.bolt_roles import BoltNames


def test_crop_has_native_pixels_and_is_padded_at_the_photo_edge():
    pixels = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    assert np.array_equal(extract_crop(pixels, np.array([90, 95, 110, 105])), pixels[60:140, 60:140])
    corner = extract_crop(pixels, np.array([0, 180, 20, 200]))
    assert np.array_equal(corner[:50, 30:], pixels[150:, :50])
    assert (corner[50:] == PAD_BGR).all()


@pytest.mark.parametrize("name", ["缺销", "../up", "a/b: 50%."])
def test_write_crops_keeps_splits_and_names_and_skips_crowds_fittings_and_stateless_bolts(tmp_path, name):
    box = [30, 20, 10, 10]
    photos = {"a.jpg": [(name, box), (name, box, True), ("ring", box)], "x/a.jpg": [(name, box), ("Bolt", box)]}
    write_split(tmp_path / "in", "train", photos)
    write_split(tmp_path / "in", "test", {"b.jpg": [("BWP", box)]})
    counts = write_crops(tmp_path / "in", tmp_path / "out", BoltNames(lost=[name]))
    assert counts == {("train", name): 2, ("train", NO_STATE): 1, ("test", "BWP"): 1}
    assert [class_name for _, class_name in list_crops(tmp_path / "out", "train")] == [name, name]


def test_crops_of_one_group_share_a_tower(tmp_path):
    bolts = [("bolt_pinned", [30, 20, 10, 10])] * 2
    write_split(tmp_path / "in", "train", {"a.jpg": bolts, "b.jpg": bolts, "c.jpg": bolts, "d.jpg": bolts})
    coco = json.loads((tmp_path / "in/train.json").read_text())
    for image, group in zip(coco["images"], ["T1", "T2", "T1", ""], strict=True):
        image["group"] = group
    (tmp_path / "in/train.json").write_text(json.dumps(coco))
    write_crops(tmp_path / "in", tmp_path / "out", BoltNames())
    paths = [path for path, _ in list_crops(tmp_path / "out", "train")]
    assert list_crop_towers(tmp_path / "out", paths) == ["T1", "T1", "T2", "T2", "T1", "T1", "d.jpg", "d.jpg"]

    assert main(["data", "import", str(tmp_path / "out"), "--out", str(tmp_path / "merged")]) == 0
    assert {"T1", "T2"} <= set(list_crop_towers(tmp_path / "merged", (tmp_path / "merged").rglob("*.png")))

    (tmp_path / "out/crops.json").write_text('{"format": 1, "context": 4}')
    assert len(set(list_crop_towers(tmp_path / "out", paths))) == 4


def test_crop_file_keeps_surroundings_and_mask_and_is_a_plain_png_to_other_readers(tmp_path):
    rng = np.random.default_rng(0)
    pixels, mask = rng.integers(0, 256, (40, 40, 3), np.uint8), rng.random((40, 40)) > 0.5
    crop = BoltCrop(pixels, 4, np.full((192, 192, 3), (10, 100, 200), np.uint8), mask, True)
    (tmp_path / "a.png").write_bytes(encode_bolt_crop(crop))
    restored = read_bolt_crop(tmp_path / "a.png", 4)
    assert np.array_equal(cv2.imread(str(tmp_path / "a.png")), pixels)
    assert np.array_equal(restored.pixels, pixels)
    assert np.array_equal(restored.pin_mask, mask)
    assert restored.is_pin_clear
    np.testing.assert_allclose(restored.surroundings.astype(int), crop.surroundings, atol=2)

    cv2.imwrite(str(tmp_path / "b.png"), pixels)
    assert (has_surroundings(tmp_path / "a.png"), has_surroundings(tmp_path / "b.png")) == (True, False)
    assert read_bolt_crop(tmp_path / "b.png", 4).pin_mask is None
