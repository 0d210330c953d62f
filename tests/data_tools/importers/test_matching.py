"""Which photo a label belongs to, and which photos are background."""

from pathlib import Path

import pytest
from label_files import (
    PHOTO,
    YOLO_BOX,
    create_coco,
    create_cvat,
    create_cvat_box,
    create_studio_result,
    create_studio_task,
    create_voc,
    run_import,
    write_files,
)

from mmtline.data_tools.importers import Event, photo_index
from mmtline.data_tools.importers.matching import match_references
from mmtline.data_tools.importers.samples import PhotoReference

CLASSES = {"classes.txt": "ok\nlost"}
OK, LOST = f"0 {YOLO_BOX}", f"1 {YOLO_BOX}"


def create_photos(*names):
    return dict.fromkeys(names, PHOTO)


def create_cvat_project(*images):
    elements = (
        f'<image name="1.jpg" subset="{subset}" width="100" height="60">{create_cvat_box(name)}</image>'
        for subset, name in images
    )
    return f"<annotations>{''.join(elements)}</annotations>"


# In each source, the photo of the label `lost` is missing, and another photo has its stem.
MISSING_PHOTO_SOURCES = {
    "voc beside photos": create_photos("A/1.jpg", "B/2.jpg") | {"B/1.xml": create_voc("lost"), "B/2.xml": create_voc("ok")},
    "voc, directory without photos": create_photos("A/1.jpg", "A/2.jpg") | {"B/1.xml": create_voc("lost"), "A/2.xml": create_voc("ok")},
    "voc, photo in the parent": create_photos("1.jpg", "2.jpg") | {"B/1.xml": create_voc("lost"), "2.xml": create_voc("ok")},
    "voc, stated directory": create_photos("JPEGImages/A/1.jpg", "JPEGImages/B/2.jpg")
    | {"Annotations/1.xml": create_voc("lost", extra="<folder>B</folder>"), "Annotations/2.xml": create_voc("ok")},
    "voc, only the mask": create_photos("SegmentationClass/1.png", "JPEGImages/2.jpg")
    | {"Annotations/1.xml": create_voc("lost", file_name="1.jpg"), "Annotations/2.xml": create_voc("ok")},
    "voc, stale name": create_photos("2.jpg") | {"1.xml": create_voc("lost", file_name="2.jpg"), "2.xml": create_voc("ok")},
    "yolo": create_photos("images/A/1.jpg", "images/A/2.jpg") | CLASSES | {"labels/B/1.txt": LOST, "labels/A/2.txt": OK},
    "yolo, splits": create_photos("train/images/1.jpg", "valid/images/2.jpg") | CLASSES | {"valid/labels/1.txt": LOST, "valid/labels/2.txt": OK},
    "yolo, only the mask": create_photos("masks/1.png", "images/2.jpg") | CLASSES | {"labels/1.txt": LOST, "labels/2.txt": OK},
    "yolo, extension in the name": create_photos("1.png", "2.jpg") | CLASSES | {"1.jpg.txt": LOST, "2.jpg.txt": OK},
    "coco": create_photos("A/1.jpg", "A/2.jpg") | {"x.json": create_coco({"B/1.jpg": ["lost"], "A/2.jpg": ["ok"]})},
    "coco, absolute": create_photos("A/1.jpg") | {"x.json": create_coco({"D:\\f\\B\\1.jpg": ["lost"], "D:\\f\\A\\1.jpg": ["ok"]})},
    "coco, other line": create_photos("L1/T/1.jpg") | {"x.json": create_coco({"/f/L2/T/1.jpg": ["lost"], "/f/L1/T/1.jpg": ["ok"]})},
    "coco, extension": create_photos("1.png", "2.jpg") | {"x.json": create_coco({"1.jpg": ["lost"], "2.jpg": ["ok"]})},
    "coco, bare name": create_photos("images/A/1.jpg") | {"x.json": create_coco({"1.jpg": ["lost"], "A/1.jpg": ["ok"]})},
    "coco, split without photos": create_photos("train2017/1.jpg")
    | {"annotations/instances_val2017.json": create_coco({"1.jpg": ["lost"]}), "annotations/instances_train2017.json": create_coco({"1.jpg": ["ok"]})},
    "coco for each tower": create_photos("A/1.jpg", "A/2.jpg") | {"B/x.json": create_coco({"1.jpg": ["lost"]}), "A/x.json": create_coco({"2.jpg": ["ok"]})},
    "cvat subset": create_photos("images/Train/1.jpg") | {"x.xml": create_cvat_project(("Test", "lost"), ("Train", "ok"))},
    "label studio": create_photos("A/1.jpg", "A/2.jpg")
    | {"x.json": [create_studio_task(f"/data/local-files/?d=f/{path}", create_studio_result(name)) for path, name in (("B/1.jpg", "lost"), ("A/2.jpg", "ok"))]},
}  # fmt: skip


@pytest.mark.parametrize("name", MISSING_PHOTO_SOURCES)
def test_labels_of_missing_photo_reach_no_other_photo(tmp_path, name):
    dataset = run_import(write_files(tmp_path / "in", MISSING_PHOTO_SOURCES[name]))
    assert [name for names in dataset.names.values() for name in names] == ["ok"]
    assert len(dataset.log[Event.MISSING_PHOTO]) == 1


@pytest.mark.parametrize(
    ("files", "expected_names"),
    [
        (
            create_photos("JPEGImages/A/1.jpg", "SegmentationClass/1.png") | {"Annotations/1.xml": create_voc("a")},
            {"A/1.jpg": ["a"]},
        ),
        (create_photos("images/1.jpg", "labels/1.png") | CLASSES | {"labels/1.txt": OK}, {"1.jpg": ["ok"]}),
        (create_photos("1.jpg", "1.png") | {"1.xml": create_voc("a", file_name="1.png")}, {"1.png": ["a"]}),
        (create_photos("1.png") | {"1.xml": create_voc("a", file_name="1.jpg")}, {"1.png": ["a"]}),
        (
            create_photos("1.jpg", "1.png") | {"x.json": create_coco({"1.jpg": ["a"], "1.png": ["b"]})},
            {"1.jpg": ["a"], "1.png": ["b"]},
        ),
        (
            create_photos("raw/A/1.jpg", "raw/B/1.jpg") | {"mine/A/1.xml": create_voc("a"), "mine/B/1.xml": create_voc("b")},
            {"raw/A/1.jpg": ["a"], "raw/B/1.jpg": ["b"]},
        ),
        (
            create_photos("A/1.jpg", "B/1.jpg")
            | {f"xml/{name}_1.xml": create_voc(name, file_name="1.jpg", extra=f"<path>D:\\f\\{name}\\1.jpg</path>") for name in "AB"},
            {"A/1.jpg": ["A"], "B/1.jpg": ["B"]},
        ),
        (
            create_photos("flight/1.jpg", "flight/2.jpg") | {"export/x.json": create_coco({"/old/1.jpg": ["a"], "/old/2.jpg": ["b"]})},
            {"flight/1.jpg": ["a"], "flight/2.jpg": ["b"]},
        ),
        (
            create_photos("train/1.jpg", "train/2.jpg") | {"train.json": create_coco({"1.jpg": ["a"]}), "val.json": create_coco({"2.jpg": ["b"]})},
            {"train/1.jpg": ["a"], "train/2.jpg": ["b"]},
        ),
        (
            create_photos("1.jpg") | {"bolts.json": create_coco({"1.jpg": ["a"]}), "rings.json": create_coco({"1.jpg": ["b"]})},
            {"1.jpg": ["a", "b"]},
        ),
    ],
)  # fmt: skip
def test_labels_reach_their_photo(tmp_path, files, expected_names):
    assert run_import(write_files(tmp_path / "in", files)).names == expected_names


@pytest.mark.parametrize(
    "files",
    [
        create_photos("A/1.jpg", "B/1.jpg", "A/2.jpg") | {"x.json": create_coco({"1.jpg": ["lost"], "2.jpg": ["ok"]})},
        create_photos("1.jpg", "2.jpg") | {"x.json": create_coco({"A/1.jpg": ["lost"], "B/1.jpg": [], "B/2.jpg": ["ok"]})},
        create_photos("1.jpg", "1.png", "2.jpg") | CLASSES | {"1.txt": LOST, "2.txt": OK},
    ],
)  # fmt: skip
def test_ambiguous_labels_are_left_out_with_their_candidates(tmp_path, files):
    dataset = run_import(write_files(tmp_path / "in", files))
    assert list(dataset.names.values()) == [["ok"]]
    assert "1.jpg" in dataset.log[Event.AMBIGUOUS_PHOTO][0]


LABELLED = create_photos("a.jpg", "b.jpg") | {"a.xml": create_voc("ok")}
BRUSH = dict(id="b", type="brushlabels", value=dict(rle=[0, 1], brushlabels=["lost"]))


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (LABELLED | {"b_renamed.xml": create_voc("lost")}, {}),
        (LABELLED | {"b.xml": create_voc("ok", "<object><name>lost</name><spline/></object>")}, {}),
        (LABELLED | {"b.xml": create_voc("<object><name/><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></object>")}, {}),
        (LABELLED | {"b.json": dict(shapes=[])}, dict(label_format="voc")),
        (LABELLED | {"more.csv": "file,class\nb.jpg,lost"}, {}),
        (create_photos("a.jpg", "b.jpg") | CLASSES | {"a.txt": OK, "b_renamed.txt": LOST}, {}),
        (create_photos("a.jpg", "b.jpg") | CLASSES | {"a.txt": OK, "b.txt": "1 .5 .5 0 0"}, {}),
        (create_photos("a.jpg", "b.jpg") | {"x.xml": create_cvat(create_cvat_box("ok")), "y.xml": create_cvat('<points label="lost" points="1,2"/>', "b.jpg")}, {}),
        (create_photos("a.jpg", "b.jpg") | {"x.json": create_coco({"a.jpg": ["ok"]}), "y.json": create_coco({"b.jpg": ["lost"]}, category_id=9)}, {}),
        (create_photos("a.jpg", "b.jpg") | {"x.json": [create_studio_task("a.jpg", create_studio_result("ok")), create_studio_task("b.jpg", BRUSH)]}, {}),
    ],
)  # fmt: skip
def test_photo_with_unread_labels_is_not_background(tmp_path, files, options):
    dataset = run_import(write_files(tmp_path / "in", files), **options)
    assert dataset.names == {"a.jpg": ["ok"]}
    assert dataset.log[Event.UNREAD_LABELS] == ["b.jpg"]


def test_label_file_takes_photos_from_another_directory(tmp_path):
    write_files(
        tmp_path, {"download/annotations.xml": create_cvat(create_cvat_box("a"), "T/1.jpg"), "flight/T/1.jpg": PHOTO}
    )
    dataset = run_import(tmp_path / "download", photos_directory=tmp_path / "flight")
    assert dataset.names == {"T/1.jpg": ["a"]}


@pytest.mark.parametrize("pattern", ["D:/flights/T{}/zoom/DJI_1.jpg", "T{}/DJI_1.jpg", "line/T{}/zoom/2026/DJI_1.jpg"])
def test_comparisons_do_not_grow_with_repeated_stems(monkeypatch, pattern):
    comparisons = []
    is_subsequence = photo_index.is_subsequence
    monkeypatch.setattr(photo_index, "is_subsequence", lambda *keys: comparisons.append(keys) or is_subsequence(*keys))
    photos = [Path(f"line/T{tower}/zoom/DJI_1.jpg") for tower in range(300)]
    references = [PhotoReference(Path("labels.json"), pattern.format(tower)) for tower in range(300)]
    assert [match.photo for match in match_references(photo_index.PhotoIndex(photos), references)] == photos
    assert len(comparisons) < 5 * len(photos)
