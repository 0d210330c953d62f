import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from flights import create_bolt, create_object, read_findings, write_store

from mmtline.inspection.exposures import pair_zoom_frames
from mmtline.inspection.records import CameraMetadata, SkippedFile, Tower
from mmtline.inspection.report_images import write_preview, write_surroundings
from mmtline.inspection.result_store import MANIFEST_NAME, ResultStore
from mmtline.report import apply_verdicts
from mmtline.structures.detections import Detections
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import encode_image, read_photo
from mmtline.visualization.previews import STATUS_COLORS_BGR, PreviewBox

FORMATS = Path(__file__).parents[1] / "formats"
OUTLINE = [[[11.0, 52.0], [14.5, 52.0], [12.0, 60.0]]]


def read_records(store):
    return list(store.read_records(store.read_manifest()))


def test_detections_round_trip(tmp_path):
    rows = [
        create_object("plate", [0, 0, 90, 90]),
        create_bolt(10, "pinned", 1.234567e-7, pin_outline=OUTLINE, flagged=True),
        create_bolt(50, "lost", 0.9, vetoed=True),
    ]
    record, empty = read_records(write_store(tmp_path, {"a.jpg": rows, "b.jpg": []}))
    np.testing.assert_equal(vars(record.detections), vars(Detections.concatenate(rows)))
    assert record.closeups.tolist() == [-1, 0, 1]
    assert empty.detections.boxes.shape == (0, 4)


def test_version_1_directory_opens():
    store = ResultStore(FORMATS / "v1/inspection")
    manifest, (record,) = store.read_manifest(), read_records(store)
    assert (manifest.detector.defect_classes, manifest.detector.get_report_threshold("bolt")) == (["broken"], 0.4)
    assert [manifest.classifier.classes[label] for label in manifest.classifier.defect_labels] == ["lost"]
    assert [manifest.classifier.classes[state] for state in record.detections.states] == ["lost", "lost"]
    assert record.detections.boxes.tolist() == [[10, 50, 30, 70], [100, 50, 120, 70]]
    assert record.detections.no_pin_scores.tolist() == [0.9, 0.8]


def test_version_2_directory_opens(tmp_path):
    store = ResultStore(shutil.copytree(FORMATS / "v2/inspection", tmp_path / "out"))
    usable, blurred, video, pending = read_records(store)
    assert store.read_manifest().towers == [Tower("T1", 30.5, 114.3)]
    assert usable.detections.pin_outlines.tolist() == [None, OUTLINE, None]
    assert (blurred.quality_issues, video.code, pending.code) == (("blurred",), "video", "pending")
    counts = apply_verdicts(store.path).counts
    assert (counts["suspected"], counts["healthy"]) == (1, 0)  # its evidence names no towers
    assert counts["review"] == 2
    assert read_findings(tmp_path)[0]["tower"] == "T1"


def test_newer_directory_is_neither_read_nor_overwritten(tmp_path):
    store = write_store(tmp_path, {"a.jpg": []})
    manifest = store.read_manifest()
    (store.path / MANIFEST_NAME).write_text(json.dumps(dict(format=3)))
    for action in (store.read_manifest, lambda: store.start_run(manifest)):
        with pytest.raises(MmtlineError, match="newer mmtline"):
            action()


def test_record_of_other_models_or_damaged_record_is_not_served(tmp_path):
    store = write_store(tmp_path, {"a.jpg": [create_bolt(10, "lost")], "b.jpg": []})
    store.get_record_path("b.jpg").write_text('{"file_name": "b')
    records = store.read_records(replace(store.read_manifest(), key="other models"))
    assert [record.code for record in records] == ["pending", "damaged_record"]


def test_frames_pair_within_one_exposure_only():
    names = [
        *("a/DJI_0001_W.JPG", "a/DJI_0001_Z.JPG", "a/DJI_0002_W.JPG", "b/DJI_0002_Z.JPG"),
        *("DJI_20260512093000_0007_W_point1.JPG", "DJI_20260512093001_0007_Z_point1.JPG"),
        *("DJI_20260512110000_0007_W.JPG", "phase_W.jpg", "phase_Z.jpg"),
    ]
    assert pair_zoom_frames(names) == {names[0]: names[1], names[4]: names[5]}


@pytest.mark.parametrize(
    ("focal_lengths", "unusable", "expected"),
    [
        ((24, 96), None, [10, 260]),  # the zoom frame covers x from 150 to 250
        ((None, None), None, "wide_frame"),
        ((24, 96), "DJI_0001_W.JPG", "wide_frame"),
        ((24, 96), "DJI_0001_Z.JPG", [10, 190, 260]),
    ],
)
def test_wide_frame_keeps_only_what_the_zoom_frame_does_not_show(tmp_path, focal_lengths, unusable, expected):
    bolts = [create_bolt(x, "lost", box=[x, 90, x + 20, 110]) for x in (10, 190, 260)]
    photos = {"DJI_0001_W.JPG": bolts, "DJI_0001_Z.JPG": bolts[1:2]}
    store = write_store(tmp_path, photos, quality_issues={unusable: ["blurred"]})
    for name, focal_length in zip(photos, focal_lengths, strict=True):
        record = store.read_record(store.read_manifest(), name)
        store.write_record(replace(record, camera=CameraMetadata(focal_length_35mm=focal_length)))
    wide, zoom = read_records(store)
    assert (wide.code if isinstance(wide, SkippedFile) else wide.detections.boxes[:, 0].tolist()) == expected
    assert len(zoom.detections) == 1


def test_surroundings_are_native_pixels_of_the_unchanged_original(tmp_path):
    store = write_store(tmp_path, {"a.jpg": []})
    manifest, (record,) = store.read_manifest(), read_records(store)
    pixels = np.indices((1500, 2000)).sum(0)[..., None].repeat(3, 2).astype(np.uint8)
    large_record = replace(record, size_wh=(2000, 1500))
    (corner,) = write_surroundings(store, manifest, large_record, [(1970, 700, 1990, 720)], pixels)
    assert corner.region == (1360, 390, 2000, 1030)
    assert corner.path.read_bytes() == encode_image(pixels[390:1030, 1360:2000])

    (stored,) = write_surroundings(store, manifest, record, [(10, 50, 30, 70)])
    (tmp_path / "flight/a.jpg").write_bytes(encode_image(pixels[:200, :400]))
    assert write_surroundings(store, manifest, record, [(10, 50, 30, 70)]) == [stored]
    stored.path.write_bytes(b"")
    assert write_surroundings(store, manifest, record, [(10, 50, 30, 70)]) == [None]


def test_preview_follows_statuses_and_is_redrawn_only_on_change(tmp_path):
    store = write_store(tmp_path, {"a.jpg": []})
    (record,), path = read_records(store), store.get_preview_path("a.jpg")
    for status in ("suspected", "review"):
        boxes = [PreviewBox((200, 100, 300, 160), status, "lost")]
        write_preview(store, record, boxes)
        assert read_photo(path)[99, 220:280].mean(0) == pytest.approx(STATUS_COLORS_BGR[status], abs=40)
    inode = path.stat().st_ino
    write_preview(store, record, boxes)
    assert path.stat().st_ino == inode
