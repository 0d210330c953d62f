"""Declared splits, copies across splits, and the assignment of undeclared photos."""

import numpy as np
import pytest
from helpers import create_test_image, write_split
from label_files import PHOTO, YOLO_BOX, create_coco, create_voc, run_import, write_files
from PIL import ImageDraw

from mmtline.cli import main
from mmtline.data_tools.crops import list_crops
from mmtline.data_tools.importers import Event
from mmtline.structures.annotations import SPLITS

MONTHS = dict(march="train", april="train", may="val", june="test")


def create_yolo_files(*names):
    photos = {f"images/{name}.jpg": PHOTO for name in names}
    return photos | {f"labels/{name}.txt": f"0 {YOLO_BOX}" for name in names} | {"classes.txt": "pin"}


def create_lists(file_pattern, line_pattern):
    return {
        file_pattern.format(split): "".join(
            f"{line_pattern.format(month)}\n" for month in MONTHS if MONTHS[month] == split
        )
        for split in SPLITS
    }


@pytest.mark.parametrize(
    "files",
    [
        {"d.yaml": "nc: 1\ntrain: [images/march, images/april]\nval: images/may\ntest: images/june"},
        {"d.yaml": "nc: 1\npath: C:\\sets\\x\ntrain:\n- images\\march\n- images\\april\nvalid: ./images/may/\ntest: images/june/1.jpg"},
        {"d.yaml": "nc: 1\ntrain: [../images/march, ../images/april]\nval: /content/x/images/may\ntest: images/ju*"},
        {"d.yaml": "nc: 1\npath: images\ntrain: [march, april]\nval: may\ntest: june"},
        {"d.yaml": "nc: 1\ntrain: [a.txt, images/april]\nval: b.txt\ntest: lists/c.txt", "a.txt": "./images/march/1.jpg", "b.txt": "/x/images/may/1.jpg", "lists/c.txt": "../images/june/1.jpg"},
        create_lists("autosplit_{}.txt", "./images/{}/1.jpg"),
        create_lists("{}.txt", "data/obj/{}/1.jpg"),
        create_lists("{}_list.txt", "images/{0}/1.jpg labels/{0}/1.txt"),
        create_lists("ImageSets/Main/{}.txt", "{}/1") | {"ImageSets/Main/trainval.txt": "march/1\napril/1\nmay/1", "ImageSets/Main/pin_test.txt": "march/1 -1"},
    ],
)  # fmt: skip
def test_yaml_and_list_splits_are_kept(tmp_path, files):
    dataset = run_import(write_files(tmp_path / "in", create_yolo_files(*(f"{month}/1" for month in MONTHS)) | files))
    assert dataset.splits == {f"{month}/1.jpg": split for month, split in MONTHS.items()}
    assert dataset.log.keys() <= {Event.UNKNOWN_FILE}


@pytest.mark.parametrize(
    "names",
    [("Training", "Validation", "Testing"), ("obj_train_data", "val2017", "test-set"), ("训练集", "验证集", "测试集")],
)
def test_directory_splits_are_kept(tmp_path, names):
    dataset = run_import(write_files(tmp_path / "in", create_yolo_files(*(f"{name}/1" for name in names))))
    assert dataset.splits == {f"{name}/1.jpg": split for name, split in zip(names, SPLITS, strict=True)}


@pytest.mark.parametrize("declaration", ["lists", "coco", "test only"])
def test_held_out_photos_stay_in_test_and_val_comes_from_the_rest(tmp_path, declaration):
    stems = dict(trainval=[f"p{index}" for index in range(8)], test=["q0", "q1", "q2"])
    files = {f"JPEGImages/{stem}.jpg": PHOTO for split in stems for stem in stems[split]}
    for split, split_stems in stems.items():
        if declaration == "coco":
            files[f"{split}.json"] = create_coco({f"{stem}.jpg": ["pin"] for stem in split_stems})
            continue
        files |= {f"Annotations/{stem}.xml": create_voc("pin") for stem in split_stems}
        if split == "test" or declaration == "lists":
            files[f"ImageSets/Main/{split}.txt"] = "\n".join(split_stems)
    splits = run_import(write_files(tmp_path / "in", files)).splits
    assert [name for name in splits if splits[name] == "test"] == ["q0.jpg", "q1.jpg", "q2.jpg"]
    assert list(splits.values()).count("val") == 1


def test_yaml_that_validates_on_training_photos_keeps_them_in_train(tmp_path):
    files = create_yolo_files(*(f"all/{index}" for index in range(10))) | {
        "d.yaml": "nc: 1\ntrain: images/all\nval: images/all"
    }
    dataset = run_import(write_files(tmp_path / "in", files))
    assert [list(dataset.splits.values()).count(split) for split in SPLITS] == [7, 1, 2]
    assert (len(dataset.log[Event.MOVED_TO_VAL]), len(dataset.log[Event.MOVED_TO_TEST])) == (1, 2)


def test_label_file_named_like_a_split_is_no_list(tmp_path):
    dataset = run_import(write_files(tmp_path / "in", create_yolo_files("train/TEST0", "val/a", "test/b")))
    assert dataset.splits["train/TEST0.jpg"] == "train"
    assert not dataset.log


def test_photo_in_two_splits_is_held_out(tmp_path):
    files = create_yolo_files("a", "b", "c") | {"train.txt": "a\nb", "val.txt": "c", "test.txt": "b"}
    dataset = run_import(write_files(tmp_path / "in", files))
    assert dataset.splits == {"a.jpg": "train", "b.jpg": "test", "c.jpg": "val"}
    assert len(dataset.log[Event.SPLIT_CONFLICT]) == 1


def test_flipped_copy_moves_to_test(tmp_path):
    files = create_yolo_files("train/a", "train/copy", "valid/b", "test/c")
    files |= {
        "images/test/c.jpg": create_test_image(2),
        "images/train/copy.jpg": create_test_image(2).transpose(1).resize((80, 80)),
    }
    dataset = run_import(write_files(tmp_path / "in", files))
    assert dataset.splits == {
        "train/a.jpg": "train",
        "valid/b.jpg": "val",
        "test/c.jpg": "test",
        "train/copy.jpg": "test",
    }
    assert dataset.log[Event.MOVED_COPY] == ["train/copy.jpg: train to test"]


def test_equal_roboflow_names_and_viewpoints_keep_their_splits(tmp_path):
    files = create_yolo_files("train/1_JPG.rf.aa", "test/1_JPG.rf.bb", "train/view", "val/view")
    for split, x in (("train", 100), ("val", 200)):
        files[f"images/{split}/view.jpg"] = image = create_test_image(5, (320, 240))
        ImageDraw.Draw(image).rectangle((x, 100, x + 6, 106), fill="white")
    dataset = run_import(write_files(tmp_path / "in", files))
    assert all(name.startswith(split) for name, split in dataset.splits.items())
    assert len(dataset.log[Event.SIMILAR_PHOTOS]) == 2


def test_towers_stay_whole_and_rare_class_is_spread(tmp_path):
    files = {}
    for tower, shot in np.ndindex(20, 2):
        names = ["pin", "lost"] if tower < 7 and shot == 0 else ["pin"]
        files |= {f"T{tower}/DJI_{shot}.jpg": PHOTO, f"T{tower}/DJI_{shot}.xml": create_voc(*names)}
    dataset = run_import(write_files(tmp_path / "in", files))
    assert all(dataset.splits[f"T{tower}/DJI_0.jpg"] == dataset.splits[f"T{tower}/DJI_1.jpg"] for tower in range(20))
    assert [list(dataset.splits.values()).count(split) for split in SPLITS] == pytest.approx([28, 4, 8], abs=2)
    assert {dataset.splits[name] for name, names in dataset.names.items() if "lost" in names} == set(SPLITS)


def test_class_directories_become_crop_dataset(tmp_path):
    files = {f"{name}/{index}.jpg": PHOTO for name, count in (("ok", 30), ("lost", 10)) for index in range(count)}
    root = write_files(tmp_path / "in", files | {"README.txt": "crops", "towers.csv": "name"})
    arguments = ["data", "import", str(root), "--out", str(tmp_path / "out"), "--rename", "ok=正常"]
    assert main(arguments) == 1
    assert main([*arguments, "--format", "folders"]) == 0
    class_names = {split: [name for _, name in list_crops(tmp_path / "out", split)] for split in SPLITS}
    counts = [class_names[split].count(name) for name in ("正常", "lost") for split in SPLITS]
    assert counts == pytest.approx([21, 3, 6, 7, 1, 2], abs=1)


def test_mmtline_dataset_imports_unchanged(tmp_path):
    for split in SPLITS:
        write_split(tmp_path / "in", split, {f"{split}.jpg": [("pin", [5, 5, 9, 9], True), ("pin", [20, 5, 9, 9])]})
    dataset = run_import(tmp_path / "in")
    assert dataset.splits == {f"{split}.jpg": split for split in SPLITS}
    assert dataset.crowds["test.jpg"] == [("pin", [5, 5, 14, 14])]
    assert not dataset.log
