import csv

import pytest
from flights import create_bolt, create_object, write_store
from label_files import run_import, write_files

from mmtline.apis.export_labels import export_labels
from mmtline.cli import main
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import compute_sha256


def read_ranking(directory):
    with (directory / "ranking.csv").open(encoding="utf-8-sig") as file:
        return [row["photo"] for row in csv.DictReader(file)]


def get_bolt_box(x):
    return [x, 50, x + 20, 70]


@pytest.mark.parametrize("label_format", ["cvat", "coco", "yolo", "label-studio"])
def test_export_has_shown_objects_with_verdicts_applied(tmp_path, label_format):
    detections = [
        create_bolt(10, "pinned"),
        create_bolt(50, "lost", 0.9),
        create_bolt(90, "lost", 0.9),
        create_bolt(130, "plain"),
        create_bolt(170, "pinned"),
        create_object("plate", [200, 20, 300, 120]),
        create_object("string", [300, 130, 390, 190], score=0.05),
    ]
    store = write_store(tmp_path, {"T1/a.jpg": detections})
    verdicts = [
        (90, "rejected", "lost"),
        (130, "removed", "plain"),
        (170, "confirmed", "lost"),
        (350, "added", "unclear"),
    ]
    photo = dict(file_name="T1/a.jpg", sha256=compute_sha256(tmp_path / "flight/T1/a.jpg"), tower="T1", accepted=[])
    photo |= dict(reviewed=False, reviewed_time=0)
    photo["verdicts"] = [
        dict(id=kind, time=1, box=get_bolt_box(x), verdict=kind, label=label) for x, kind, label in verdicts
    ]
    content = dict(format="mmtline-verdicts", version=2, photos_root="", photos=[photo], follow_ups=[])
    content |= dict(bolt_labels=["lost", "pinned", "plain", "unclear"], defect_labels=["lost"])
    write_files(tmp_path, {"v.json": content})
    assert main(["review", str(store.path), str(tmp_path / "v.json")]) == 0

    assert main(["data", "export", str(store.path), "--format", label_format, "--out", str(tmp_path / "labels")]) == 0
    dataset = run_import(tmp_path / "labels", output_name="dataset")
    bolts = [(name, get_bolt_box(x)) for name, x in (("pinned", 10), ("lost", 50), ("lost", 170), ("unclear", 350))]
    assert sorted(dataset.objects["T1/a.jpg"]) == sorted([*bolts, ("plate", [200, 20, 300, 120])])
    assert dataset.crowds["T1/a.jpg"] == [("lost", get_bolt_box(90))]
    assert dataset.supercategories == dict(lost="bolt", pinned="bolt", plate="", unclear="bolt")


def test_ranking_prefers_findings_uncertainty_and_new_towers(tmp_path):
    uncertain = [create_bolt(10, "pinned", score=0.6, state_score=0.6)]
    photos = {
        "T1/certain.jpg": [create_bolt(10, "plain", score=0.99, state_score=0.99)],
        "T2/uncertain_1.jpg": uncertain,
        "T2/uncertain_2.jpg": uncertain,
        "T3/uncertain.jpg": uncertain,
        "T4/finding.jpg": [create_bolt(10, "lost", 0.9)],
        "T0/blurred.jpg": uncertain,
    }
    store = write_store(tmp_path, photos, quality_issues={"T0/blurred.jpg": ["blurred"]})
    export_labels(store.path, tmp_path / "all", "coco")
    expected_names = ["T4/finding", "T2/uncertain_1", "T3/uncertain", "T2/uncertain_2", "T1/certain", "T0/blurred"]
    assert read_ranking(tmp_path / "all") == [f"{name}.jpg" for name in expected_names]
    export_labels(store.path, tmp_path / "first", "coco", max_photo_count=1, link=True)
    assert [path.is_symlink() for path in (tmp_path / "first").rglob("*.jpg")] == [True]


def test_changed_photo_is_left_out_and_moved_flight_is_found(tmp_path):
    store = write_store(tmp_path, {"a.jpg": [create_bolt(10, "pinned")], "b.jpg": []})
    moved = (tmp_path / "flight").rename(tmp_path / "moved")
    with pytest.raises(MmtlineError, match="--photos"):
        export_labels(store.path, tmp_path / "labels", "cvat")
    (moved / "b.jpg").write_bytes((moved / "a.jpg").read_bytes())
    result = export_labels(store.path, tmp_path / "labels", "cvat", photos_directory=moved)
    assert (read_ranking(tmp_path / "labels"), result.missing_photos) == (["a.jpg"], [str(moved / "b.jpg")])


@pytest.mark.parametrize("label_format", ["cvat", "yolo"])
def test_names_that_a_format_cannot_hold_are_changed(tmp_path, label_format):
    names = ["a.jpg", "a.jpeg", "b\x1b.jpg"]
    store = write_store(tmp_path, {name: [create_bolt(40 * index, "pinned")] for index, name in enumerate(names)})
    export_labels(store.path, tmp_path / "labels", label_format)
    dataset = run_import(tmp_path / "labels", output_name="dataset")
    for index, name in enumerate(names):
        content = (tmp_path / "flight" / name).read_bytes()
        (new_name,) = (name for name in dataset.objects if (dataset.root / "images" / name).read_bytes() == content)
        assert dataset.objects[new_name] == [("pinned", get_bolt_box(40 * index))]
