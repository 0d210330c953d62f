"""Exported labels import again without loss, also after a labelling tool has rewritten them."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import ROOT, create_random_boxes, create_test_image
from label_files import run_import, write_files
from pycocotools.coco import COCO

from mmtline.data_tools.export_manifest import read_export_manifest
from mmtline.data_tools.exporters import write_labels
from mmtline.data_tools.importers import Event
from mmtline.structures.annotations import PhotoAnnotation

CATEGORIES = {"bolt_pin_lost": "bolt", '销钉 <ok> & "q"': "bolt", "no": "", "007": ""}
FILE_NAMES = ["DJI_1.JPG", "T1/DJI_1.JPG", "T2/DJI_1.JPG", "line/T1/DJI_1.JPG", "塔 #3/a+b&c%20.v2.png"]


def write_export(directory, label_format, seed=0):
    rng = np.random.default_rng(seed)
    photos = []
    for index, file_name in enumerate(FILE_NAMES):
        count = (index + 4) % 5
        size_wh = tuple(rng.integers(60, 120, 2).tolist())
        boxes = create_random_boxes(rng, count, size_wh, (3, 40)).round(1)
        names = rng.permutation(list(CATEGORIES))[:count].tolist()
        photos.append(PhotoAnnotation(file_name, size_wh, boxes, names, rng.random(count) < 0.3, f"tower {index // 2}"))
        write_files(directory / "images", {file_name: create_test_image([seed, index], size_wh)})
    write_labels(directory, photos, CATEGORIES, label_format)
    return photos


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("label_format", ["cvat", "coco", "yolo", "label-studio"])
def test_export_imports_without_loss(tmp_path, label_format, seed):
    photos = write_export(tmp_path / "export", label_format, seed)
    dataset = run_import(tmp_path / "export")
    assert dataset.groups == {photo.file_name: photo.group for photo in photos}
    assert dataset.supercategories == CATEGORIES
    for photo in photos:
        objects = list(zip(photo.names, photo.boxes.tolist(), strict=True))
        assert dataset.objects[photo.file_name] == [objects[index] for index in np.flatnonzero(~photo.crowd)]
        assert dataset.crowds[photo.file_name] == [objects[index] for index in np.flatnonzero(photo.crowd)]
    assert dataset.log.keys() <= {Event.FLAGGED_AS_CROWD, Event.PREDICTION_AS_LABEL, Event.EMPTY_SPLIT}


def test_coco_export_loads_in_pycocotools(tmp_path):
    photos = write_export(tmp_path, "coco")
    coco = COCO(tmp_path / "annotations.json")
    assert [len(coco.getAnnIds(image_id)) for image_id in coco.imgs] == [len(photo.names) for photo in photos]


def test_corrected_cvat_download_imports_with_exported_photos(tmp_path):
    photos = write_export(tmp_path / "export", "cvat")
    root = ElementTree.parse(tmp_path / "export/annotations.xml").getroot()
    ElementTree.SubElement(root.findall("image")[1], "box", label="no", xtl="1", ytl="2", xbr="8", ybr="9")
    write_files(tmp_path, {"download/annotations.xml": ElementTree.tostring(root)})
    dataset = run_import(tmp_path / "download", photos_directory=tmp_path / "export/images")
    assert dataset.objects["T1/DJI_1.JPG"] == [("no", [1, 2, 8, 9])]
    assert dataset.groups == {photo.file_name: photo.group for photo in photos}


def test_label_studio_export_imports_only_corrected_tasks(tmp_path):
    write_export(tmp_path / "export", "label-studio")
    config = ElementTree.parse(tmp_path / "export/label_config.xml")
    tasks = json.loads((tmp_path / "export/tasks.json").read_text())
    controls = {(element.get("name"), element.tag.lower()) for element in config.getroot()}
    assert {
        (result["from_name"], result["type"]) for task in tasks for result in task["predictions"][0]["result"]
    } <= controls
    tasks[2]["annotations"] = tasks[2]["predictions"]
    write_files(tmp_path, {"download/project-1.json": tasks})
    dataset = run_import(tmp_path / "download", photos_directory=tmp_path / "export")
    assert list(dataset.splits) == ["T2/DJI_1.JPG"]
    assert len(dataset.log[Event.UNANNOTATED_PHOTO]) == 4


def test_stored_manifest_opens():
    manifest = read_export_manifest(ROOT / "tests/formats/labels/v1")
    assert manifest.categories == {"damper": "", "bolt_pin_lost": "bolt"}
    assert manifest.groups == {"T1/DJI_0001.JPG": "T-117"}
