import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import write_split
from mmdet.datasets import CocoDataset

from mmtline.datasets.photo_dataset import PhotoDataset, PhotoTestDataset
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import read_photo

BOX = [5, 5, 9, 9]
FULL_SIZE = [dict(fit=(100, 100))]


def test_own_layout_gives_the_data_infos_of_coco_dataset(tmp_path):
    photos = {"a.jpg": [("nest", BOX), ("ring", [20, 10, 30, 30], True)], "b.jpg": [], "c.jpg": [("ring", BOX)]}
    document = write_split(tmp_path, "train", photos)
    for annotation in document["annotations"]:
        annotation["area"] = 1
    (tmp_path / "labels.json").write_text(json.dumps(document))
    (tmp_path / "train.json").unlink()
    (tmp_path / "images").rename(tmp_path / "pictures")
    arguments = dict(data_root=str(tmp_path), ann_file="labels.json", data_prefix=dict(img="pictures"))
    arguments["metainfo"] = dict(classes=("nest", "ring"))
    for options in ({}, dict(filter_cfg=dict(filter_empty_gt=True)), dict(indices=[2, 0])):
        actual, expected = (dataset_class(**arguments, **options) for dataset_class in (PhotoDataset, CocoDataset))
        assert len(actual) == len(expected) == len(actual.split.photos)
        for index in range(len(expected)):
            for key in ("img_id", "img_path", "width", "height", "instances"):
                assert actual.get_data_info(index)[key] == expected.get_data_info(index)[key]
            assert actual[index]["img_path"] == expected.get_data_info(index)["img_path"]


def test_lazy_dataset_needs_no_files(tmp_path):
    dataset = PhotoTestDataset(data_root=str(tmp_path / "missing"), classes=["bolt"], lazy_init=True)
    assert dataset.metainfo["classes"] == ("bolt",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(pipeline=[dict(type="LoadAnnotations", with_mask=True)]), r"LoadAnnotations\(with_mask=True\)"),
        (dict(data_prefix=dict(img_path="images")), "data_prefix must be"),
        (dict(filter_cfg=dict(bbox_min_size=4)), "filter_cfg takes"),
        (dict(filter_cfg=dict(min_size=1000)), "leave no photo"),
    ],
)
def test_unsupported_arguments_are_refused(tmp_path, arguments, message):
    write_split(tmp_path, "train", {"a.jpg": [("bolt", BOX)]})
    with pytest.raises(MmtlineError, match=message):
        PhotoDataset(data_root=str(tmp_path), **arguments)


def test_crowd_regions_are_masked_except_for_labelled_objects_in_them(tmp_path):
    write_split(tmp_path, "train", {"a.png": [("bolt", [10, 10, 40, 40], True), ("bolt", [20, 20, 8, 8])], "b.png": []})
    dataset = PhotoDataset(data_root=str(tmp_path), views=FULL_SIZE)
    image = dataset[0]["img"]
    assert dataset[0]["gt_bboxes"].tensor.tolist() == [[20, 20, 28, 28]]
    assert image[30:50, 10:50].std((0, 1)).max() == 0
    assert (image[20:28, 20:28] == read_photo(tmp_path / "images/a.png")[20:28, 20:28]).all()
    assert (len(dataset), len(dataset[1]["gt_bboxes"])) == (2, 0)


def test_classes_come_from_the_training_data_by_name(tmp_path):
    write_split(tmp_path, "train", {"a.jpg": [("缺销", BOX), ("Normal pin", BOX), ("ring", BOX)]})
    write_split(tmp_path, "val", {"b.jpg": [("ring", BOX), ("缺销", BOX)]}, {"ring": 0, "缺销": 77})
    for bolts, classes, labels in (
        (dict(lost=["缺销"]), ("bolt", "ring"), [1, 0]),
        (dict(lost="缺销", merge=False), ("Normal pin", "ring", "缺销"), [1, 2]),
    ):
        dataset = PhotoDataset(data_root=str(tmp_path), split="val", bolts=bolts)
        assert (dataset.metainfo["classes"], dataset.labels[0].tolist()) == (classes, labels)
    with pytest.raises(MmtlineError, match=r"has boxes of \['ring'\].*'Ring'"):
        PhotoDataset(data_root=str(tmp_path), split="val", classes=["Ring", "缺销"])


def test_augment_photo_changes_pixels_boxes_and_labels(tmp_path):
    write_split(tmp_path, "train", {"a.png": [("bolt_pinned", BOX)]})
    classes = ["bolt_pinned", "bolt_pin_lost"]
    dataset = PhotoDataset(data_root=str(tmp_path), views=FULL_SIZE, classes=classes, bolts=dict(merge=False))
    dataset.augment_photo = lambda pixels, photo, rng: (
        np.zeros_like(pixels),
        replace(photo, boxes=photo.boxes + 1, names=["bolt_pin_lost"]),
    )
    sample = dataset[0]
    assert not sample["img"].any()
    assert (sample["gt_bboxes"].tensor.tolist(), sample["gt_bboxes_labels"].tolist()) == ([[6, 6, 15, 15]], [1])


def test_defects_and_bolts_that_may_need_a_pin_are_critical(tmp_path):
    expected = dict(
        bolt_pinned=True, BLP=True, bolt=True, Broken=True, bolt_plain=False, bolt_unclear=False, yoke=False
    )
    write_split(tmp_path, "train", {"a.jpg": [("bolt", BOX, True), *((name, BOX) for name in expected)]})
    item = PhotoTestDataset(data_root=str(tmp_path), defect_classes=["broken"])[0]
    assert item["is_critical"].tolist() == list(expected.values())
    assert len(item["data_samples"].gt_instances) == len(expected)
