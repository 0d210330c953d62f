from collections import Counter

import numpy as np
import pytest

from mmtline.data_tools.crop_files import encode_bolt_crop
from mmtline.data_tools.crops import write_crop_manifest
from mmtline.datasets.crop_dataset import CropDataset
from mmtline.datasets.transforms.view_crop import ViewCrop
from mmtline.slicing.crops import BoltCrop, CropView, extract_crop
from mmtline.utils.files import write_bytes


@pytest.mark.parametrize(("view", "context"), [(CropView(64, 2), 4), (CropView(64, 1.2), 5), (CropView(64), None)])
def test_augmentation_keeps_all_corners_of_the_bolt_in_view(view, context):
    pixels = np.zeros((400, 400, 3), np.uint8)
    for value, (x, y) in enumerate([(181, 181), (214, 181), (181, 214), (214, 214)], 1):
        pixels[y : y + 5, x : x + 5] = 50 * value
    crop = extract_crop(pixels, np.array([180, 180, 220, 220]), context or 1)
    transform = ViewCrop(shift=0.3, zoom=1.6, rotate=180, flip=True, crop_view=vars(view), crop_context=context)
    np.random.seed(0)
    for _ in range(100):
        assert {50, 100, 150, 200} <= set(transform(dict(img=crop))["img"].ravel().tolist())


def create_pinned_crop(is_clear=True):
    pixels, mask = np.full((160, 160, 3), 60, np.uint8), np.zeros((160, 160), bool)
    pixels[70:76, 80:100], mask[68:78, 78:102] = 255, True
    return BoltCrop(pixels, 4, pin_mask=mask, is_pin_clear=is_clear)


def test_mask_follows_the_image_through_augmentation_and_restores():
    crop, view = create_pinned_crop(), CropView(96, 1.7)
    transform = ViewCrop(shift=0.1, zoom=1.2, rotate=180, flip=True)
    np.random.seed(0)
    for _ in range(20):
        sample = transform(dict(img=crop.pixels, crop=crop, crop_view=view))
        assert sample["mask"][sample["img"][..., 0] > 200].min() > 0.9
    restored = view.restore_mask(view.render_mask(crop.pin_mask, 4), crop) > 0.5
    assert (restored != crop.pin_mask).sum() <= 4


@pytest.fixture
def traced_crops(tmp_path):
    write_crop_manifest(tmp_path)
    plain = BoltCrop(np.full((160, 160, 3), 60, np.uint8))
    for split in ("train", "val"):
        for index, crop in enumerate([create_pinned_crop(), create_pinned_crop(), create_pinned_crop(False)]):
            write_bytes(tmp_path / split / f"bolt_pinned/{index}.png", encode_bolt_crop(crop))
        write_bytes(tmp_path / split / "bolt_plain/0.png", encode_bolt_crop(plain))
    return str(tmp_path)


def test_training_split_adds_twins_of_clear_pins_and_decoys_keep_the_pin(traced_crops):
    dataset = CropDataset(data_root=traced_crops, pipeline=[ViewCrop()])
    assert dataset.metainfo["classes"] == ("bolt_pin_lost", "bolt_pinned", "bolt_plain")
    assert Counter(dataset.get_gt_labels().tolist()) == {0: 3, 1: 3, 2: 1}
    assert CropDataset.read_metainfo(traced_crops)["class_counts"] == [3, 3, 1]
    np.random.seed(0)
    for sample in (dataset[index] for index in range(len(dataset)) for _ in range(10)):
        has_pin = sample["gt_label"] == 1
        assert (sample["img"].max() > 150, sample["mask"].any()) == (has_pin, has_pin)
        assert sample["gt_label"] != 0 or not sample["img_path"].endswith("2.png")


def test_validation_split_and_disabled_generation_have_no_twins(traced_crops):
    assert len(CropDataset(data_root=traced_crops, split="val")) == 4
    dataset = CropDataset(data_root=traced_crops, generate_lost_pins=False)
    assert (len(dataset), dataset.metainfo["classes"]) == (4, ("bolt_pinned", "bolt_plain"))
