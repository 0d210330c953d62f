"""The files and the terminal output of `write_report` and `mmtline review`."""

import base64
import csv
import io
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from flights import create_bolt, create_object, read_findings, write_flight
from PIL import Image
from verdict_files import create_verdict, write_verdicts

from mmtline.cli import main
from mmtline.inspection.result_store import ResultStore
from mmtline.report import apply_verdicts
from mmtline.utils.errors import MmtlineError
from mmtline.visualization.previews import STATUS_COLORS_BGR

KML = {"": "http://www.opengis.net/kml/2.2"}


def read_columns(path, *names):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [tuple(row[name] for name in names) for row in csv.DictReader(file)]


def read_placemarks(directory):
    placemarks = ElementTree.parse(directory / "defects.kml").findall(".//Placemark", KML)
    return [(mark.findtext("name", None, KML), mark.findtext("Point/coordinates", None, KML)) for mark in placemarks]


def test_findings_are_sorted_and_detections_keep_every_score(tmp_path):
    detections = [
        create_bolt(10, "plain", 0.35),
        create_bolt(40, "lost", 0.8, vetoed=True),
        create_bolt(70, "lost", 0.9),
        create_bolt(72, "lost", 0.7),
        create_bolt(100, "pinned", 1.25e-7, score=0.2),
        create_bolt(130, "unclear"),
        create_bolt(160, "pinned"),
        create_object("broken", [300, 20, 330, 50], 0.6),
    ]
    assert write_flight(tmp_path, {"T1/a.jpg": detections}).counts == dict(suspected=2, review=2, unjudged=1, healthy=1)
    assert read_columns(tmp_path / "out/findings.csv", "tower", "status", "x", "no_pin_score") == [
        ("T1", "suspected", "70.0", "0.9"),
        ("T1", "suspected", "300.0", "0.6"),
        ("T1", "review", "40.0", "0.8"),
        ("T1", "review", "10.0", "0.35"),
    ]
    annotations = json.loads((tmp_path / "out/detections.json").read_text())["annotations"]
    assert [entry.get("no_pin_score") for entry in annotations] == pytest.approx(
        [0.35, 0.8, 0.9, 0.7, 1.25e-7 / 16, 0, 0, None]
    )


def test_fitting_is_named_only_if_it_is_the_only_one_and_small(tmp_path):
    bolt, plate = create_bolt(100, "lost", 0.9), create_object("plate", [80, 30, 160, 100])
    photos = {
        "inside.jpg": [bolt, plate],
        "large.jpg": [bolt, create_object("string", [0, 0, 400, 200])],
        "partly.jpg": [bolt, create_object("plate", [105, 30, 160, 100])],
        "two.jpg": [bolt, plate, create_object("string", [115, 0, 200, 100])],
    }
    write_flight(tmp_path, photos)
    assert [row["fitting"] for row in read_findings(tmp_path)] == ["plate", "", "", ""]


def test_geojson_has_the_camera_position_and_the_nearest_tower(tmp_path):
    photos = {name: [create_bolt(10, "lost", 0.9)] for name in ("near.jpg", "none.jpg", "x/far.jpg")}
    positions = {"near.jpg": (30.0005, 114.0), "x/far.jpg": (30.002, 114.0)}
    summary = write_flight(tmp_path, photos, positions=positions, towers=[("一号塔", 30.0, 114.0)])
    assert "2 of the photos have no position within 100 m" in summary.notes[0]
    features = json.loads((tmp_path / "out/findings.geojson").read_text())["features"]
    assert [(feature["properties"]["tower"], feature["geometry"]) for feature in features] == [
        ("一号塔", dict(type="Point", coordinates=[114.0, 30.0005])),
        ("(no tower)", None),
        ("x", dict(type="Point", coordinates=[114.0, 30.002])),
    ]
    assert (tmp_path / "out/findings.csv").read_bytes().startswith(b"\xef\xbb\xbftower,")


def test_unusable_and_missing_photos_are_listed_everywhere(tmp_path, capsys):
    write_flight(
        tmp_path,
        {name: [create_bolt(10, "pinned")] for name in ("good/a.jpg", "mixed/a.jpg", "mixed/b\x1b[2J\n.jpg")},
        quality_issues={"mixed/b\x1b[2J\n.jpg": ["dark"]},
        skipped={"raw/a.dng": "raw", "good/a.mp4": "video", "stopped/a.jpg": "pending"},
        towers=[("007", 30.0, 114.0)],
    )
    out = tmp_path / "out"
    assert read_columns(out / "refly.csv", "tower", "coverage", "reason", "latitude") == [
        ("raw", "none", "raw file with no JPEG beside it (1)", ""),
        ("stopped", "none", "not inspected yet (1)", ""),
        ("mixed", "partial", "too dark (1)", ""),
        ("'007", "none", "no photos", "30.0"),
    ]
    assert read_columns(out / "photos.csv", "result", "healthy") == [
        *[("usable", "1")] * 2,
        ("unusable", "0"),
        *[("not inspected", "")] * 2,
    ]
    detections = json.loads((out / "detections.json").read_text())
    assert [entry["codes"] for entry in detections["unusable"]] == [["dark"]]
    assert [entry["code"] for entry in detections["skipped"]] == ["raw", "pending"]
    assert main(["review", str(out)]) == 0
    output = capsys.readouterr().out
    for text in (
        "Partial report",
        "videos: 1",
        r"mixed/b\x1b[2J\n.jpg: too dark",
        "fly again: 4",
        "95 of 99 generated",
    ):
        assert text in output
    assert "\x1b" not in output


def test_review_changes_and_stores_the_miss_rate(tmp_path, capsys):
    assert write_flight(tmp_path, {"a.jpg": [create_bolt(10, "plain", 0.2)]}).counts == dict(healthy=1)
    out = tmp_path / "out"
    assert main(["review", str(out), "--max-miss-rate", "0.01"]) == 0
    assert "at most 1% of lost pins" in capsys.readouterr().out
    assert main(["review", str(out), "--max-miss-rate", "5"]) == 1
    assert apply_verdicts(out).counts == dict(review=1)


def test_verdicts_reach_the_csv_and_the_preview_and_outlive_a_new_model(tmp_path):
    bolts = [create_bolt(10, "lost", 0.9), create_bolt(100, "pinned"), create_bolt(200, "pinned")]
    write_flight(tmp_path, {"a.jpg": bolts})
    first = [
        create_verdict(100, "relabelled", "unclear"),
        create_verdict(200, reviewer="A"),
        create_verdict(10, note="=1"),
    ]
    second = [create_verdict(200, "relabelled", "pinned", 2, reviewer="B")]
    paths = [
        write_verdicts(tmp_path / name, {"a.jpg": entries}) for name, entries in (("a.json", first), ("b.json", second))
    ]
    assert "Reviewers disagree on 1" in apply_verdicts(tmp_path / "out", paths).notes[0]
    columns = (tmp_path / "out/findings.csv", "status", "state", "verdict", "reviewer", "note")
    assert read_columns(*columns) == [
        ("confirmed", "lost", "confirmed", "", "'=1"),
        ("review", "pinned", "disputed", "A: confirmed lost; B: relabelled pinned", ""),
        ("unjudged", "unclear", "relabelled", "", ""),
    ]
    pixel = np.array(Image.open(tmp_path / "out/previews/a.jpg"), int)[70, 20, ::-1]
    assert min(STATUS_COLORS_BGR, key=lambda status: np.abs(pixel - STATUS_COLORS_BGR[status]).sum()) == "confirmed"

    assert write_flight(tmp_path, {"a.jpg": [create_bolt(12, "lost", 0.9)]}).counts == dict(
        confirmed=1, review=1, unjudged=1
    )
    assert "were not applied" in write_flight(tmp_path, {"other.jpg": []}).notes[0]


def test_damaged_verdicts_file_is_refused_and_not_stored(tmp_path):
    write_flight(tmp_path, {"a.jpg": []})
    path = write_verdicts(tmp_path / "bad.json", {"a.jpg": [create_verdict(1, box=[1, 1, 1, 1])]})
    with pytest.raises(MmtlineError, match=r"bad\.json is damaged"):
        apply_verdicts(tmp_path / "out", [path])
    assert not list((tmp_path / "out").glob("verdicts*"))


def test_work_order_and_kml_list_each_defect_once_by_tower_and_severity(tmp_path):
    names = ("T-10/a.jpg", "T-9/a.jpg", "T-9/b.jpg")
    photos = {name: [create_bolt(10, "lost", 0.9), create_bolt(100, "lost", 0.8)] for name in names}
    write_flight(tmp_path, photos, towers=[("T-9", 30.5, 114.25)])
    verdicts = {
        "T-10/a.jpg": [create_verdict(10, note="<b>&\x00")],
        "T-9/a.jpg": [
            create_verdict(10, severity="minor"),
            create_verdict(100, defect="D", position="left"),
        ],
        "T-9/b.jpg": [create_verdict(10, defect="D", severity="critical"), create_verdict(100, "rejected")],
    }
    summary = apply_verdicts(tmp_path / "out", [write_verdicts(tmp_path / "v.json", verdicts)])
    assert summary.counts["confirmed"] == summary.work_item_count == 3
    assert read_placemarks(tmp_path / "out") == [
        ("1. T-9: Lost pin", "114.2500000,30.5000000"),
        ("2. T-9: Lost pin", "114.2500000,30.5000000"),
        ("3. T-10: Lost pin", None),
    ]
    text = (tmp_path / "out/work-order.html").read_text(encoding="utf-8")
    assert re.findall(r'class="severity (\w+)', text) == ["critical", "minor"]
    assert all(words in text for words in ("30.500000, 114.250000", "2 views", "&lt;b&gt;&amp;", "not listed here: 1"))
    urls = re.findall(r'(?:href|src)="([^"]*)"', text)
    assert [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).size for url in urls] == [(400, 200)] * 6


def test_finding_without_its_original_is_reported_as_reduced(tmp_path):
    write_flight(tmp_path, {"a.jpg": [create_bolt(10, "pinned")]})
    path = write_verdicts(tmp_path / "v.json", {"a.jpg": [create_verdict(10)]})
    Image.new("RGB", (400, 200)).save(tmp_path / "flight/a.jpg")
    assert "shown from a reduced copy" in apply_verdicts(tmp_path / "out", [path]).notes[0]
    assert "reduced copy" in (tmp_path / "out/work-order.html").read_text(encoding="utf-8")


def test_earlier_defects_carry_over_until_they_are_repaired(tmp_path):
    first, second, third = (tmp_path / name for name in ("first", "second", "third"))
    write_flight(first, {"T1/a.jpg": [create_bolt(x, "lost", 0.9) for x in (10, 100, 200)]})
    verdicts = [create_verdict(x, note=f"at {x}") for x in (10, 100, 200)]
    apply_verdicts(first / "out", [write_verdicts(first / "v.json", {"T1/a.jpg": verdicts})])
    for root in (second, third):
        write_flight(root, {f"T1/{root.name}.jpg": []})

    def read_earlier_defects(root):
        return json.loads((root / "out/previous/defects.json").read_text())["defects"]

    assert main(["review", str(second / "out"), "--previous", str(first / "out/report.html")]) == 0
    shutil.rmtree(first)
    keys = [defect["key"] for defect in read_earlier_defects(second)]
    statements = [(keys[0], "repaired"), (keys[1], "open"), (keys[1], "repaired")]
    follow_ups = [
        dict(id=str(time), time=time, defect=key, state=state) for time, (key, state) in enumerate(statements)
    ]
    assert (
        apply_verdicts(second / "out", [write_verdicts(second / "v.json", {}, follow_ups=follow_ups)]).work_item_count
        == 1
    )
    text = (second / "out/work-order.html").read_text(encoding="utf-8")
    assert re.findall(r"<dd>at (\d+)", text) == ["100"]
    assert "still to be checked, and not listed here: 1" in text
    assert text.count("data:image/jpeg") == 2

    apply_verdicts(third / "out", previous=second / "out")
    assert [defect["note"] for defect in read_earlier_defects(third)] == ["at 100", "at 200"]
    with pytest.raises(MmtlineError, match="is the current one"):
        apply_verdicts(third / "out", previous=third / "out")


def test_review_refuses_a_directory_in_use(tmp_path):
    write_flight(tmp_path, {"a.jpg": []})
    with ResultStore(tmp_path / "out").lock(), pytest.raises(MmtlineError, match="Another mmtline command"):
        apply_verdicts(tmp_path / "out")


def test_equal_version_1_verdicts_on_two_photos_are_two_defects(tmp_path):
    write_flight(tmp_path, {"a.jpg": [], "b.jpg": []})
    path = write_verdicts(tmp_path / "v.json", {name: [create_verdict(10)] for name in ("a.jpg", "b.jpg")}, version=1)
    assert apply_verdicts(tmp_path / "out", [path]).counts == dict(confirmed=2)
