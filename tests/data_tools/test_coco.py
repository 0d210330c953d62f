import json

import pytest
from helpers import create_test_image, save_image, write_split

from mmtline.data_tools.coco import load_coco, load_split
from mmtline.utils.errors import MmtlineError

BOX = [5, 5, 20, 20]
CORRUPTIONS = {
    "2 images share the id 1": lambda coco, _: coco["images"][1].update(id=1),
    "2 images share the file_name": lambda coco, _: coco["images"][1].update(file_name="a.jpg"),
    r"annotation 1: the box \[5, 5, 0, 9\]": lambda coco, _: coco["annotations"][0].update(bbox=[5, 5, 0, 9]),
    r"annotation 1: the box \[5, 5, -3, 9\]": lambda coco, _: coco["annotations"][0].update(bbox=[5, 5, -3, 9]),
    "unknown category 9": lambda coco, _: coco["annotations"][0].update(category_id=9),
    "unknown image 9": lambda coco, _: coco["annotations"][0].update(image_id=9),
    "name of a category is null": lambda coco, _: coco["categories"][0].update(name=None),
    "differ only in case": lambda coco, _: coco["categories"].append(dict(id=5, name="Pin ")),
    r"b\.jpg cannot be used: the file is damaged": lambda _, path: path.write_bytes(path.read_bytes()[:-300]),
    r"b\.jpg cannot be used: No such file": lambda _, path: path.unlink(),
    r"b\.jpg is \(60, 100\) when upright": lambda _, path: save_image(create_test_image(), path, orientation=6),
    "is not a COCO detection file": lambda coco, _: coco["images"][0].pop("width"),
}


@pytest.mark.parametrize("message", CORRUPTIONS)
def test_load_split_raises_on_invalid_dataset(tmp_path, message):
    coco = write_split(tmp_path, "train", {"a.jpg": [("pin", BOX)], "b.jpg": []})
    assert len(load_split(tmp_path, "train").photos) == 2
    CORRUPTIONS[message](coco, tmp_path / "images/b.jpg")
    (tmp_path / "train.json").write_text(json.dumps(coco))
    with pytest.raises(MmtlineError, match=message):
        load_split(tmp_path, "train")


def test_load_coco_takes_any_image_directory_and_ignore_flags(tmp_path):
    coco = write_split(tmp_path, "train", {"a.jpg": [("pin", BOX), ("pin", BOX)]})
    coco["annotations"][1]["ignore"] = 1
    (tmp_path / "instances.json").write_text(json.dumps(coco))
    image_directory = (tmp_path / "images").rename(tmp_path / "train2017")
    split = load_coco(tmp_path / "instances.json", image_directory)
    assert split.get_photo_path(split.photos[0]) == image_directory / "a.jpg"
    assert split.photos[0].crowd.tolist() == [False, True]
