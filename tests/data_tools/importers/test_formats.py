"""Each format's dialects, geometry and attributes."""

import json

import numpy as np
import pytest
from helpers import save_image
from label_files import (
    BOX,
    PHOTO,
    YOLO_BOX,
    create_coco,
    create_cvat,
    create_cvat_box,
    create_labelme_shape,
    create_studio_result,
    create_studio_task,
    create_voc,
    create_voc_object,
    run_import,
    write_files,
)
from PIL import Image
from pycocotools import mask

from mmtline.cli import main
from mmtline.data_tools.coco import read_coco
from mmtline.data_tools.importers import Event
from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import read_photo

NAME = "销钉"
TRIANGLE = [[10, 12], [40, 20], [25, 42]]
STUDIO_GEOMETRY = dict(x=10, y=20, width=30, height=50)


def create_rle():
    pixels = np.zeros((60, 100), np.uint8, order="F")
    pixels[12:42, 10:40] = 1
    return dict(size=[60, 100], counts=mask.encode(pixels)["counts"].decode())


def create_yolo(line, config=f"names: [{NAME}]"):
    return {"labels/塔 1.txt": line, "data.yaml": config}


DIALECTS = {
    "coco, path of another machine": {"labels/a.json": create_coco({"C:\\line\\塔 1.JPG": [NAME]})},
    "coco polygon": {"a.json": create_coco({"塔 1.JPG": [NAME]}, bbox=[], segmentation=[np.ravel(TRIANGLE).tolist()])},
    "coco mask": {"a.json": create_coco({"塔 1.JPG": [NAME]}, bbox=None, segmentation=create_rle())},
    "coco, mask from cvat": {
        "a.json": create_coco({"塔 1.JPG": [NAME]}, iscrowd=1, segmentation=create_rle(), attributes=dict(rotation=30))
    },
    "coco with a list of photos": {
        "a.json": create_coco({"塔 1.JPG": [NAME]}),
        "image_info_test.json": dict(images=[dict(id=1, file_name="b.jpg")]),
        "captions.json": dict(images=[], annotations=[dict(caption="a tower")]),
    },
    "voc": {"Annotations/塔 1.xml": create_voc(NAME, file_name="stale.jpg")},
    "voc, no size, decimal commas": {"塔 1.XML": create_voc(create_voc_object(f" {NAME} ", ["10,0", *BOX[1:]]), size=(0, 0))},
    "voc named with the extension": {"images/塔 1.JPG.xml": create_voc(NAME)},
    "voc with a renamed label file": {"Annotations/0001.xml": create_voc(NAME, file_name="塔 1.JPG")},
    "yolo": create_yolo(f"1 {YOLO_BOX}\n", f"path: C:\\x\nnames:\n  0: no\n  1: {NAME}\n"),
    "yolo, decimal commas": {"塔 1.txt": "\n0\t0,25  0,45 0,3 0,5", "classes.txt": f"{NAME}\n"},
    "yolo, comma separated": create_yolo("0,0.25,0.45,0.3,0.5"),
    "yolo named with the extension": {"labels/塔 1.JPG.txt": f"0 {YOLO_BOX}", "classes.txt": NAME},
    "yolo from label studio": {"labels/cb0618f6-塔_1.txt": f"0 {YOLO_BOX}", "classes.txt": NAME, "notes.json": {}},
    "yolo polygon": create_yolo("0 0.1 0.2 0.4 0.3 0.25 0.7\n"),
    "yolo polygon with confidence": create_yolo("0 0.1 0.2 0.4 0.3 0.25 0.7 0.9\n"),
    "yolo confidence": create_yolo(f"0 {YOLO_BOX} 0.91"),
    "yolo track id": create_yolo(f"0 {YOLO_BOX} 17"),
    "yolo confidence and track id": create_yolo(f"0 {YOLO_BOX} 0.91 17"),
    "yolo pose": create_yolo(f"0 {YOLO_BOX} .2 .3 .3 .4", f"kpt_shape: [2, 2]\nnames: [{NAME}]"),
    "yolo pose without kpt_shape": create_yolo(f"0 {YOLO_BOX} .2 .3 2 0 0 0"),
    "labelme, drawn backwards": {"塔 1.json": dict(shapes=[create_labelme_shape(NAME, [[40, 42], [10, 12]])])},
    "labelme circle": {"塔 1.json": dict(shapes=[create_labelme_shape(NAME, [[25, 27], [34, 39]], "circle")])},
    "cvat polygon": {"a.xml": create_cvat(f'<polygon label="{NAME}" points="10,12;40,20;25,42"/>', "塔 1.JPG")},
    "cvat mask": {"a.xml": create_cvat(f'<mask label="{NAME}" left="10" top="12" width="30" height="30"/>', "塔 1.JPG")},
    "cvat ellipse": {
        "a.xml": create_cvat(f'<ellipse label="{NAME}" cx="25" cy="27" rx="15" ry="15" rotation="45"/>', "塔 1.JPG")
    },
    "label studio upload": {"a.json": [create_studio_task("/data/upload/3/cb0618f6-%E5%A1%94_1.JPG", create_studio_result(NAME))]},
    "label studio cloud": {"a.json": create_studio_task("s3://bucket/2026/塔 1.JPG", create_studio_result(NAME))},
    "label studio, separate labels": {
        "a.json": [
            create_studio_task(
                "/data/local-files/?d=flights/%E5%A1%94%201.JPG",
                dict(id="a", from_name="shape", type="rectangle", value=STUDIO_GEOMETRY),
                dict(id="a", from_name="label", type="labels", value=dict(STUDIO_GEOMETRY, labels=[NAME])),
            )
        ]
    },
    "label studio polygon": {
        "a.json": [create_studio_task("塔 1.JPG", dict(value=dict(points=[[10, 20], [40, 30], [25, 70]], polygonlabels=[NAME])))]
    },
    "label studio minimal": {
        "a.json": [dict(image="塔 1.JPG", annotator=1, annotation_id=4, label=[dict(STUDIO_GEOMETRY, rectanglelabels=[NAME])])]
    },
}  # fmt: skip


@pytest.mark.parametrize("is_from_windows", [False, True])
@pytest.mark.parametrize("dialect", DIALECTS)
def test_dialect_gives_expected_box_and_leaves_source_unchanged(tmp_path, dialect, is_from_windows):
    root = write_files(tmp_path / "in", DIALECTS[dialect] | {"images/塔 1.JPG": PHOTO})
    for path in (root / name for name in DIALECTS[dialect] if is_from_windows):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    contents = {path: path.read_bytes() for path in root.rglob("*.*")}
    assert run_import(root).objects == {"塔 1.JPG": [(NAME, BOX)]}
    assert {path: path.read_bytes() for path in root.rglob("*.*")} == contents


def create_rotated_sources(angle):
    """Return a 40 x 8 box at (50, 30) with the rotation `angle` in each format, and the box around its corners."""
    radians = np.radians(angle)
    corners = (np.array([-20 - 4j, 20 - 4j, 20 + 4j, -20 + 4j]) * np.exp(1j * radians)) + (50 + 30j)
    voc_rotation = f"<attributes><attribute><name>rotation</name><value>{angle}</value></attribute></attributes>"
    rotated_box = f"<robndbox><cx>50</cx><cy>30</cy><w>40</w><h>8</h><angle>{radians}</angle></robndbox>"
    points = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in ((30, 26), (70, 26), (70, 34), (30, 34)))
    polygon = (
        f"<type>bounding_box</type><polygon>{points}</polygon><attributes>occluded=False, rotation={angle}</attributes>"
    )
    studio = dict(x=corners[0].real, y=corners[0].imag / 0.6, width=40, height=8 / 0.6, rotation=angle)
    sources = [
        {"b.xml": create_cvat(f'<box label="d" xtl="30" ytl="26" xbr="70" ybr="34" rotation="{angle}"/>')},
        {"b.json": create_coco({"a.jpg": ["d"]}, bbox=[30, 26, 40, 8], segmentation=[], attributes=dict(rotation=angle))},
        {"a.xml": create_voc(create_voc_object("d", [30, 26, 70, 34], voc_rotation))},
        {"a.xml": create_voc(f"<object><name>d</name>{rotated_box}</object>")},
        {"a.xml": f"<annotation><object><name>d</name>{polygon}</object></annotation>"},
        {"a.txt": "0 " + " ".join(f"{corner.real / 100} {corner.imag / 60}" for corner in corners), "classes.txt": "d"},
        {"b.json": [create_studio_task("a.jpg", create_studio_result("d", **studio))]},
    ]  # fmt: skip
    return sources, [corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()]


@pytest.mark.parametrize("angle", [90, 30, 200.5, -75])
def test_rotated_box_becomes_bounding_box_in_every_format(tmp_path, angle):
    sources, expected_box = create_rotated_sources(angle)
    for index, files in enumerate(sources):
        dataset = run_import(write_files(tmp_path / str(index), files | {"a.jpg": PHOTO}))
        assert dataset.objects["a.jpg"] == [("d", pytest.approx(expected_box, abs=0.02))], files
        assert len(dataset.log[Event.BOUNDING_BOX]) == 1


@pytest.mark.parametrize(
    "files",
    [
        {"b.json": create_coco({"a.jpg": ["pin"]}, ignore=1, iscrowd=0)},
        {"b.json": create_coco({"a.jpg": ["pin"]}, attributes=dict(difficult=True))},
        {"a.xml": create_voc(create_voc_object("pin", extra="<difficult>1</difficult>"))},
        {"b.xml": create_cvat(create_cvat_box("pin", '<attribute name="Ignore">true</attribute>'))},
        {"a.json": dict(shapes=[create_labelme_shape("pin", difficult=True)])},
        {"a.json": dict(shapes=[create_labelme_shape("pin", flags=dict(ignore=True))])},
        {"a.txt": f"0 {YOLO_BOX}", "classes.txt": "pin__ignore__"},
    ],
)
def test_uncertain_label_becomes_counted_crowd_region(tmp_path, files):
    dataset = run_import(write_files(tmp_path / "in", files | {"a.jpg": PHOTO}))
    assert (dataset.objects, dataset.crowds) == ({"a.jpg": []}, {"a.jpg": [("pin", BOX)]})
    assert len(dataset.log[Event.FLAGGED_AS_CROWD]) == 1


@pytest.mark.parametrize(("attributes", "crowd_count"), [({}, 1), (dict(attributes=dict(occluded=False)), 0)])
def test_command_prints_crowd_count_and_cvat_mask_is_no_crowd(tmp_path, capsys, attributes, crowd_count):
    coco = create_coco({"a.jpg": ["pin"]}, iscrowd=1, segmentation=create_rle(), **attributes)
    root = write_files(tmp_path / "in", {"b.json": coco, "a.jpg": PHOTO})
    assert main(["data", "import", str(root), "--out", str(tmp_path / "out")]) == 0
    assert f"scored: {crowd_count}\n" in capsys.readouterr().out


def create_scored_coco():
    coco = create_coco({"a.jpg": ["strong", "weak"]})
    for entry, score in zip(coco["annotations"], (0.9, 0.05), strict=True):
        entry["score"] = score
    return coco


@pytest.mark.parametrize(
    "files",
    [
        {"b.json": create_scored_coco()},
        {"a.txt": f"0 {YOLO_BOX} 0.9\n1 {YOLO_BOX} 0.05", "classes.txt": "strong\nweak"},
        {"a.json": dict(shapes=[create_labelme_shape("strong", score=0.9), create_labelme_shape("weak", score=0.05)])},
        {
            "b.json": [
                dict(
                    data=dict(image="a.jpg"),
                    predictions=[
                        dict(score=0.9, result=[create_studio_result("strong"), create_studio_result("weak", "b") | dict(score=0.05)])
                    ],
                )
            ]
        },
    ],
)  # fmt: skip
def test_predictions_need_min_score(tmp_path, files):
    root = write_files(tmp_path / "in", files | {"a.jpg": PHOTO})
    with pytest.raises(MmtlineError, match=r"as low as 0\.05.*--min-score"):
        run_import(root)
    dataset = run_import(root, min_score=0.5)
    assert dataset.names == {"a.jpg": ["strong"]}
    assert dataset.log[Event.LOW_SCORE] == ["weak 0.05 on a.jpg"]


STUDIO_CHOICE = dict(id="a", from_name="pin", type="choices", value=dict(STUDIO_GEOMETRY, choices=["lost"]))
VOC_ATTRIBUTE = "<attributes><attribute><name>pin</name><value>lost</value></attribute></attributes>"


@pytest.mark.parametrize(
    ("attribute", "files"),
    [
        ("pin", {"b.xml": create_cvat(create_cvat_box("bolt", '<attribute name="pin">lost</attribute>'))}),
        ("state", {"b.xml": create_cvat(create_cvat_box("bolt", '<attribute name="state">pin_lost</attribute>'))}),
        ("pin", {"b.json": create_coco({"a.jpg": ["bolt"]}, attributes=dict(pin="lost", occluded=False))}),
        ("state", {"b.json": create_coco({"a.jpg": ["bolt"]}, state="bolt_pin_lost")}),
        ("pin", {"a.xml": create_voc(create_voc_object("bolt", extra=f"<pose>Unspecified</pose>{VOC_ATTRIBUTE}"))}),
        ("pin", {"a.xml": create_voc(create_voc_object("bolt", extra="<truncated>0</truncated><pin>lost</pin>"))}),
        ("pin_lost", {"a.json": dict(shapes=[create_labelme_shape("bolt", flags=dict(pin_lost=True))])}),
        ("pin", {"b.json": [create_studio_task("a.jpg", create_studio_result("bolt"), STUDIO_CHOICE)]}),
    ],
)
def test_state_attribute_is_reported_or_becomes_class(tmp_path, attribute, files):
    root = write_files(tmp_path / "in", files | {"a.jpg": PHOTO})
    dataset = run_import(root)
    assert dataset.names == {"a.jpg": ["bolt"]}
    assert [item.partition("=")[0] for item in dataset.log[Event.DROPPED_ATTRIBUTE]] == [f"bolt: {attribute}"]
    dataset = run_import(root, class_attributes=[attribute])
    assert dataset.objects == {"a.jpg": [("bolt_pin_lost", BOX)]}
    assert Event.DROPPED_ATTRIBUTE not in dataset.log


def test_command_renames_class_made_from_attribute(tmp_path):
    shapes = "".join(create_cvat_box("bolt", f'<attribute name="pin">{value}</attribute>') for value in ("ok", "bent"))
    root = write_files(tmp_path / "in", {"b.xml": create_cvat(shapes), "a.jpg": PHOTO})
    arguments = ["data", "import", str(root), "--out", str(tmp_path / "out"), "--attribute"]
    assert main([*arguments, "nut"]) == 1
    assert main([*arguments, "pin", "--rename", "bolt_pin_ok=bolt_pinned"]) == 0
    assert read_coco(tmp_path / "out/train.json").categories == {"bolt_pin_bent": "bolt", "bolt_pinned": "bolt"}


def test_grouped_shapes_of_one_class_become_one_box(tmp_path):
    shapes = [
        ("string", [10, 12, 20, 42], 1),
        ("string", [30, 20, 40, 30], 1),
        ("pin", BOX, 1),
        ("string", [50, 5, 60, 9], 2),
    ]
    labelme = dict(
        shapes=[create_labelme_shape(name, [box[:2], box[2:]], group_id=group - 1) for name, box, group in shapes]
    )
    cvat = "".join(
        '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}" group_id="{}"/>'.format(name, *box, group)
        for name, box, group in shapes
    )
    for index, files in enumerate([{"a.json": labelme}, {"b.xml": create_cvat(cvat)}]):
        dataset = run_import(write_files(tmp_path / str(index), files | {"a.jpg": PHOTO}))
        assert dataset.objects["a.jpg"] == [("string", BOX), ("pin", BOX), ("string", [50, 5, 60, 9])]
        assert dataset.log[Event.MERGED_GROUP] == ["2 shapes of string on a.jpg"]


def test_voc_part_is_kept_as_object(tmp_path):
    part = create_voc_object("pin", [20, 20, 30, 30]).replace("object>", "part>")
    files = {"a.xml": create_voc(create_voc_object("plate", extra=part)), "a.jpg": PHOTO}
    dataset = run_import(write_files(tmp_path / "in", files))
    assert dataset.objects["a.jpg"] == [("plate", BOX), ("pin", [20, 20, 30, 30])]
    assert dataset.log[Event.PART_AS_OBJECT] == ["pin in a.xml"]


@pytest.mark.parametrize("has_root_category", [True, False])
def test_roboflow_project_name_is_no_supercategory(tmp_path, has_root_category):
    file_name = "a_jpg.rf.0a0a.jpg"
    coco = create_coco({file_name: ["insulator", "bolt_pin_lost"]})
    for category in coco["categories"]:
        category["supercategory"] = "bolt"
    if has_root_category:
        coco["categories"].append(dict(id=9, name="bolt", supercategory="none"))
    root = write_files(tmp_path / "in", {"_annotations.coco.json": coco, file_name: PHOTO})
    for path in (root / "_annotations.coco.json", run_import(root).root / "train.json"):
        assert read_coco(path).get_detector_classes(BoltNames()) == ["bolt", "insulator"]


def test_label_studio_takes_latest_annotation_and_skips_unannotated_tasks(tmp_path):
    annotations = [
        dict(result=[create_studio_result("new")], updated_at="2026-05-02"),
        dict(result=[create_studio_result("old")], updated_at="2026-05-01"),
        dict(result=[], was_cancelled=True, updated_at="2026-05-03"),
    ]
    tasks = [
        dict(data=dict(image="a.jpg"), annotations=annotations, predictions=[7]),
        dict(data=dict(image="b.jpg"), annotations=[], predictions=[dict(result=[create_studio_result("guess")])]),
        create_studio_task("c.jpg"),
    ]
    dataset = run_import(
        write_files(tmp_path / "in", {"p.json": tasks, "a.jpg": PHOTO, "b.jpg": PHOTO, "c.jpg": PHOTO})
    )
    assert dataset.names == {"a.jpg": ["new"], "c.jpg": []}
    assert dataset.log[Event.UNANNOTATED_PHOTO] == ["b.jpg (p.json)"]


def test_yaml_with_only_class_count_is_a_source(tmp_path):
    files = {"set/images/a.jpg": PHOTO, "set/labels/a.txt": f"1 {YOLO_BOX}", "set/data.yaml": "nc: 2"}
    root = write_files(tmp_path / "in", files | {"configs/data.yaml": "path: ../set\ntrain: images\nnames: [x, y]"})
    assert run_import(root / "set/data.yaml", output_name=tmp_path / "out").objects == {"a.jpg": [("class_1", BOX)]}
    assert run_import(root / "configs/data.yaml", output_name=tmp_path / "out").objects == {"a.jpg": [("y", BOX)]}


def test_log_names_every_repair_and_loss(tmp_path):
    objects = [
        ("pin", [-5, 5, 20, 20]),
        ("Pin", BOX),
        ("pin", BOX),
        ("pin", [5, 5, 5, 9]),
        ("nut", [40, 40, 30, 30]),
        ("sky", BOX),
    ]
    files = {
        "1/a.xml": create_voc(*(create_voc_object(*entry) for entry in objects)),
        "1/small.xml": create_voc(size=(50, 30)),
        "1/bad.xml": create_voc(),
        "1/bad.jpg": "",
        "2/gone.xml": create_voc(),
        **dict.fromkeys(("1/a.jpg", "1/small.jpg", "1/empty.jpg", "2/other.jpg"), PHOTO),
    }
    dataset = run_import(write_files(tmp_path / "in", files), rename={"NUT": "pin", "sky": ""})
    assert dataset.objects == {
        "1/a.jpg": [("pin", [0, 5, 20, 20]), ("pin", BOX), ("pin", [30, 30, 40, 40])],
        "1/empty.jpg": [],
    }
    expected_items = {
        Event.CLIPPED_BOX: "-5",
        Event.DUPLICATE_BOX: "pin",
        Event.EMPTY_BOX: "5.0, 9.0",
        Event.SWAPPED_CORNERS: "nut",
        Event.DROPPED_CLASS: "sky",
        Event.SIZE_MISMATCH: "small",
        Event.MISSING_PHOTO: "gone",
        Event.UNREADABLE_PHOTO: "bad.jpg",
        Event.BACKGROUND_PHOTO: "empty",
        Event.UNLISTED_PHOTO: "other",
    }
    report = json.loads((dataset.root / "import-report.json").read_text())
    for event, text in expected_items.items():
        assert [text in item for item in report[event.value]] == [True]


@pytest.mark.parametrize("orientation", range(2, 9))
def test_box_in_stored_frame_covers_its_object(tmp_path, orientation):
    pixels = np.zeros((40, 100, 3), np.uint8)
    pixels[5:15, 10:40] = 255
    save_image(Image.fromarray(pixels), tmp_path / "in/a.png", orientation)
    root = write_files(
        tmp_path / "in", {"a.xml": create_voc(create_voc_object("pin", [10, 5, 40, 15]), size=(100, 40))}
    )
    is_ambiguous = orientation < 5
    if is_ambiguous:
        assert run_import(root).log[Event.ASSUMED_UPRIGHT] == ["a.png"]
    ((_, box),) = run_import(root, frame="stored" if is_ambiguous else None).objects["a.png"]
    rows, columns = np.nonzero(read_photo(tmp_path / "out/images/a.png")[..., 0])
    assert box == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


TWO_DIRECTORIES = {"north/a.jpg": PHOTO, "south/a.jpg": PHOTO}
DUPLICATE_IDS = dict(create_coco({}), images=[dict(id=0, file_name="a.jpg")] * 2)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": '<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>'}, "entities"),
        ({"a.xml": "<a>" * 5000 + "</a>" * 5000}, "nests deeper"),
        ({"a.json": "[" * 100_000}, "not valid JSON"),
        ({"a.xml": create_voc(create_voc_object("pin", ["left", 1, 2, 3]))}, r"a\.xml is not valid voc"),
        ({"a.txt": "0 .5 .5 .1 .1"}, "no class names"),
        ({"a.txt": "3 .5 .5 .1 .1", "classes.txt": "pin"}, "line 1: class 3"),
        ({"a.txt": "0 50 30 10 10", "classes.txt": "pin"}, "in pixels"),
        ({"a.txt": "0 .5 .5 .1 .1 1.57", "classes.txt": "pin"}, "four corners"),
        ({"a.txt": "0 .5 .5 .1 .1", "a.xml": create_voc()}, "--format"),
        ({"x.json": DUPLICATE_IDS}, "share the id 0"),
        ({"x.json": create_coco({"a.jpg": ["pin"]}, bbox=[0.1, 0.2, 0.3, 0.5])}, r"x\.json seems to be in fractions"),
        ({"a.xml": create_voc(create_voc_object("pin", [0.1, 0.2, 0.4, 0.7]))}, "in fractions"),
        ({"x.json": create_coco({"a.jpg": ["pin"]}, bbox=BOX, area=900)}, "x1, y1, x2, y2"),
        ({"x.json": create_coco({"a.jpg": ["pin", "nut"]}, bbox=[60, 30, 90, 50])}, "x1, y1, x2, y2"),
        ({"x.xml": create_cvat("", "b.jpg")}, r"(?s)Nothing.*photo is missing: b\.jpg"),
        ({"a.json": f'{{"shapes": [], "imagePath": "{NAME}"}}'.encode("gbk")}, r"a\.json.*iconv -f GBK"),
        ({"a.xml": create_voc(NAME).encode("gbk")}, r"a\.xml.*iconv -f GBK"),
        ({"a.xml": f'<?xml version="1.0" encoding="GB2312"?>{create_voc(NAME)}'.encode("gbk")}, "iconv -f GB2312"),
        ({"a.txt": f"0 {YOLO_BOX}", "classes.txt": NAME.encode("gbk")}, r"classes\.txt.*iconv -f GBK"),
        (TWO_DIRECTORIES | {"boxes.csv": "north/a.jpg,pin,1,2,3,4"}, r"boxes\.csv is in no label format"),
        (TWO_DIRECTORIES | {"north/ann/a.jpg.json": dict(objects=[])}, r"a\.jpg\.json is in no label format"),
        ({"images/b.jpg": PHOTO, "masks/b.png": PHOTO}, "no masks"),
        ({}, "Found no labels"),
    ],
)
def test_refusal_names_cause_and_writes_nothing(tmp_path, files, message):
    with pytest.raises(MmtlineError, match=message):
        run_import(write_files(tmp_path / "in", files | {"a.jpg": PHOTO}))
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_oversized_label_file_is_refused_unread(tmp_path):
    with (write_files(tmp_path / "in", {"a.jpg": PHOTO}) / "huge.json").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(MmtlineError, match="the limit is 1024 MB"):
        run_import(tmp_path / "in")
