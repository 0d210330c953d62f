"""Importing verdicts into existing datasets."""

import pytest
from helpers import create_test_image, write_split
from label_files import run_import, write_files

from mmtline.data_tools.crops import write_crops
from mmtline.data_tools.importers import Event
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.files import compute_sha256

LOST, PINNED = "bolt_pin_lost", "bolt_pinned"
FIRST_BOX, SECOND_BOX = [10, 10, 22, 22], [60, 30, 72, 42]
SHIFTED_BOX = [11.5, 10, 23.5, 22]


@pytest.fixture
def sources(tmp_path):
    """A detection dataset with two pinned bolts on one photo in each split, and its crops."""
    for split in ("train", "val", "test"):
        objects = [(PINNED, [10, 10, 12, 12]), (PINNED, [60, 30, 12, 12])]
        write_split(tmp_path / "detection", split, {f"{split}.jpg": objects})
    write_crops(tmp_path / "detection", tmp_path / "crops", BoltNames())
    write_files(tmp_path, {"flight/new.jpg": create_test_image(99)})
    return tmp_path / "detection", tmp_path / "crops"


def create_verdict(verdict_id, label, box=FIRST_BOX, **entries):
    kind = "confirmed" if label == LOST else "relabelled"
    return dict(id=verdict_id, time=1, box=box, verdict=kind, label=label) | entries


def write_verdicts(path, photo, verdicts, *, reviewed=True):
    accepted = [dict(box=box, label=PINNED) for box in (FIRST_BOX, SECOND_BOX)] if reviewed else []
    entry = dict(file_name=photo.name, sha256=compute_sha256(photo), tower="T1", verdicts=verdicts)
    content = dict(format="mmtline-verdicts", version=2, photos_root=str(photo.parent), follow_ups=[])
    content |= dict(bolt_labels=["bolt", LOST, PINNED], defect_labels=[LOST])
    content["photos"] = [dict(entry, reviewed=reviewed, reviewed_time=1, accepted=accepted)]
    return write_files(path.parent, {path.name: content}) / path.name


def read_files(dataset):
    paths = (path for path in dataset.root.rglob("*.*") if path.name != "import-report.json")
    return {path.relative_to(dataset.root): path.read_bytes() for path in paths}


def get_reviewed_crops(dataset):
    return [name.rpartition("/reviewed/")[0] for name in dataset.crops if "/reviewed/" in name]


@pytest.mark.parametrize("reviewed", [True, False])
@pytest.mark.parametrize("photo_name", ["flight/new.jpg", "detection/images/train.jpg"])
def test_second_import_changes_nothing(tmp_path, sources, photo_name, reviewed):
    verdicts = write_verdicts(
        tmp_path / "v.json", tmp_path / photo_name, [create_verdict("a", LOST)], reviewed=reviewed
    )
    first = run_import(*sources, verdicts, output_name="first")
    assert get_reviewed_crops(first) == [f"train/{LOST}"]
    second = run_import(first.root, verdicts, output_name="second")
    assert read_files(second) == read_files(first)
    assert Event.REPLACED_LABELS not in second.log


def test_correction_replaces_label_and_crop(tmp_path, sources):
    photo = tmp_path / "flight/new.jpg"
    confirmation = create_verdict("a", LOST)
    first = run_import(*sources, write_verdicts(tmp_path / "1.json", photo, [confirmation]), output_name="first")
    (name,) = (name for name in first.names if name.startswith("reviewed/"))
    assert (first.splits[name], first.names[name]) == ("train", [LOST, PINNED])

    correction = create_verdict("b", PINNED, SHIFTED_BOX, time=2, replaces=["a"])
    second = run_import(first.root, write_verdicts(tmp_path / "2.json", photo, [confirmation, correction]))
    assert second.splits == first.splits
    assert second.objects[name] == [(PINNED, SHIFTED_BOX), (PINNED, SECOND_BOX)]
    assert get_reviewed_crops(second) == [f"train/{PINNED}"]

    undone = run_import(first.root, write_verdicts(tmp_path / "3.json", photo, [confirmation | dict(undo_count=1)]))
    assert (undone.names[name], get_reviewed_crops(undone)) == ([PINNED, PINNED], [])


@pytest.mark.parametrize("reviewed", [True, False])
def test_verdict_on_training_photo_replaces_dataset_label_and_crop(tmp_path, sources, reviewed):
    verdict = create_verdict("a", LOST, SHIFTED_BOX)
    verdicts = write_verdicts(tmp_path / "v.json", sources[0] / "images/train.jpg", [verdict], reviewed=reviewed)
    dataset = run_import(*sources, verdicts)
    assert list(dataset.splits) == ["train.jpg", "val.jpg", "test.jpg"]
    assert dataset.objects["train.jpg"] == [(LOST, SHIFTED_BOX), (PINNED, SECOND_BOX)]
    assert [name for name in dataset.crops if name.startswith(f"train/{PINNED}")] == [f"train/{PINNED}/train_1_1.png"]
    assert get_reviewed_crops(dataset) == [f"train/{LOST}"]


@pytest.mark.parametrize("is_reencoded", [False, True])
@pytest.mark.parametrize("split", ["val", "test"])
def test_verdict_on_held_out_photo_is_left_out(tmp_path, sources, split, is_reencoded):
    photo = sources[0] / f"images/{split}.jpg"
    if is_reencoded:
        photo = write_files(tmp_path, {"copy.png": create_test_image(list(photo.name.encode()))}) / "copy.png"
    dataset = run_import(*sources, write_verdicts(tmp_path / "v.json", photo, [create_verdict("a", LOST)]))
    expected = run_import(*sources, output_name="without")
    assert (dataset.objects, dataset.splits, dataset.crops) == (expected.objects, expected.splits, expected.crops)
    assert dataset.log[Event.HELD_OUT_VERDICT] == [f"{photo.name} is {split}.jpg in {split}"]


def test_verdicts_on_nearly_equal_boxes_are_one_object(tmp_path, sources):
    photo = tmp_path / "flight/new.jpg"
    first = write_verdicts(tmp_path / "1.json", photo, [create_verdict("a", LOST)])
    agreeing = write_verdicts(tmp_path / "2.json", photo, [create_verdict("b", LOST, SHIFTED_BOX)])
    assert get_reviewed_crops(run_import(*sources, first, agreeing)) == [f"train/{LOST}"]

    disagreeing = write_verdicts(tmp_path / "3.json", photo, [create_verdict("c", PINNED, SHIFTED_BOX)])
    dataset = run_import(*sources, first, disagreeing)
    assert get_reviewed_crops(dataset) == []
    assert [box for crowds in dataset.crowds.values() for _, box in crowds] == [FIRST_BOX]
    assert len(dataset.log[Event.DISPUTED_VERDICT]) == 1


def test_crops_follow_their_photos_into_new_splits(tmp_path):
    paths = []
    for index in range(6):
        photo = write_files(tmp_path, {f"flight/{index}.jpg": create_test_image(index)}) / f"flight/{index}.jpg"
        paths.append(write_verdicts(tmp_path / f"{index}.json", photo, [create_verdict("a", LOST)]))
    dataset = run_import(*paths, link=True)
    assert set(dataset.splits.values()) == {"train", "val", "test"}
    expected_crops = [f"{split}/{LOST}/{name[:-4]}_10-10-22-22.png" for name, split in dataset.splits.items()]
    assert dataset.crops == sorted(expected_crops)
    assert all((dataset.root / name).is_file() for name in dataset.crops)


def test_moved_flight_needs_photos_directory(tmp_path, sources):
    verdicts = write_verdicts(tmp_path / "v.json", tmp_path / "flight/new.jpg", [create_verdict("a", LOST)])
    moved = (tmp_path / "flight").rename(tmp_path / "moved")
    assert len(run_import(*sources, verdicts).log[Event.MISSING_VERDICT_PHOTO]) == 1
    assert get_reviewed_crops(run_import(*sources, verdicts, photos_directory=moved)) == [f"train/{LOST}"]
