"""`inspect` around fake models. test_inspect_models.py runs real ones."""

import builtins
import errno
import io
import json
import shutil
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from fake_models import FakeModels, draw_scene, write_scene
from flights import read_findings
from PIL import Image
from pycocotools.coco import COCO

import mmtline
from mmtline.cli import main
from mmtline.inspection.result_store import MANIFEST_NAME, ResultStore
from mmtline.report import apply_verdicts
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import encode_image, read_photo

OUTPUTS = ("detections.json", "findings.csv", "findings.geojson", "report.html")
PHOTOS = ("T2/b.png", "T2/塔 01.JPG", "一号线/塔 01.JPG")


@pytest.fixture(autouse=True)
def models(monkeypatch):
    return FakeModels(monkeypatch)


@pytest.fixture
def flight(tmp_path):
    for seed, name in enumerate(PHOTOS):
        write_scene(tmp_path / "flight" / name, seed)
    return tmp_path / "flight"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def run(flight, out):
    defaults = dict(photos=flight, out=out, detector="d.pth", classifier="c.pth")
    return lambda **options: mmtline.inspect(**defaults | options)


def run_command(photos, out, *arguments):
    models = ("--detector", "d.pth", "--classifier", "c.pth")
    return main(["inspect", str(photos), "--out", str(out), *models, *map(str, arguments)])


def read_outputs(out):
    return [(out / name).read_bytes() for name in OUTPUTS]


def read_codes(out):
    store = ResultStore(out)
    return {record.file_name: getattr(record, "code", "photo") for record in store.read_records(store.read_manifest())}


def interrupt_after_one(items, total):
    yield from islice(items, 1)
    raise KeyboardInterrupt


def test_unreadable_files_are_listed_and_set_the_exit_status(flight, capsys):
    (flight / "empty\x1b[2J.jpg").touch()
    (flight / "a.heic").write_text("not a photo")
    (flight / "half.jpg").write_bytes((flight / PHOTOS[1]).read_bytes()[:2500])
    out = flight / "report"
    assert [run_command(flight, out) for _ in range(2)] == [3, 3]  # the second run finds `out` among the photos
    error_output = capsys.readouterr().err
    assert "half.jpg: the file is damaged" in error_output
    assert r"empty\x1b[2J.jpg: the file is empty" in error_output

    coco = COCO(out / "detections.json").dataset
    assert [entry["file_name"] for entry in coco["skipped"]] == ["a.heic", "empty\x1b[2J.jpg", "half.jpg"]
    assert tuple(image["file_name"] for image in coco["images"]) == PHOTOS
    assert read_photo(out / "previews/T2/塔 01.JPG.jpg").shape == (300, 400, 3)


def test_drone_card_needs_no_cleaning(tmp_path, out, capsys):
    card = tmp_path / "card"
    position = dict(GpsLatitude=30.5, GpsLongitude=114.0)
    write_scene(
        card / "DJI_0001_Z.JPG", xmp=dict(position, LRFStatus="Normal", LRFTargetLat=30.5, LRFTargetLon=114.0008)
    )
    write_scene(card / "DJI_0001_W.JPG", 1, xmp=position)
    write_scene(card / "DJI_0001_T.JPG")
    write_scene(card / "renamed.jpg", xmp=dict(ImageSource="InfraredCamera"))
    write_scene(card / "MISC/THM/DJI_0002.THM", format="JPEG")
    write_scene(card / "@eaDir/DJI_0001_Z.JPG/SYNOPHOTO_THUMB_XL.jpg")
    for name in ("DJI_0001_Z.dng", "DJI_0002.MP4", "DJI_0002.SRT", "Timestamp.MRK", "PPKRAW.bin", "Thumbs.db"):
        (card / name).write_text("data")
    (card / "towers.csv").write_text("ID,Structure No.,Y,X\n1,behind,30.5,113.9997\n2,target,30.5,114.0008")

    assert run_command(card, out, "--towers", card / "towers.csv") == 0
    assert "name 'Structure No.', latitude 'Y', longitude 'X'" in capsys.readouterr().out
    expected = dict(photo=1, wide_frame=1, thermal=2, thumbnail=1, raw_with_jpeg=1, video=1, sidecar=3)
    assert Counter(read_codes(out).values()) == expected
    assert [(row["tower"], row["photo"]) for row in read_findings(tmp_path)] == [("target", "DJI_0001_Z.JPG")]
    run_command(card, out, "--towers", card / "towers.csv", "--tower-columns", "ID", "Y", "X")
    assert read_findings(tmp_path)[0]["tower"] == "2"


def test_raw_file_without_a_jpeg_is_not_inspected(flight, out):
    thumbnail = Image.fromarray(draw_scene())
    thumbnail.save(flight / "b.DNG", "TIFF", tiffinfo={50706: b"\1\4\0\0"})  # T2/b.png is in another directory
    thumbnail.save(flight / "renamed.tif", tiffinfo={254: 1})
    write_scene(flight / "photo.dat", format="JPEG")
    assert run_command(flight, out) == 3
    assert read_codes(out) == dict.fromkeys([*PHOTOS, "photo.dat"], "photo") | {"b.DNG": "raw", "renamed.tif": "raw"}


def test_unusable_photo_clears_no_bolt_but_keeps_its_findings(run, flight, tmp_path):
    (flight / "dark.jpg").write_bytes(encode_image(draw_scene() // 10))
    summary = run(photos=flight / "dark.jpg")
    assert (summary.counts["healthy"], summary.counts["suspected"], list(summary.unusable)) == (0, 1, ["dark.jpg"])
    summary = run(photos=flight / PHOTOS[0], out=tmp_path / "other")
    assert (summary.counts["healthy"], summary.counts["suspected"], list(summary.unusable)) == (1, 1, [])


def test_command_prints_how_the_models_run(flight, out, capsys):
    run_command(flight, out)
    run_command(flight, out, "--exhaustive", "--runtime", "torch")
    lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith(("Detector", "Guided"))]
    assert [line.partition(" on ")[2] or line for line in lines] == [
        *("cpu, openvino, float32", "Guided zoom: on"),
        *("cpu, torch, float32", "Guided zoom: off (exhaustive search)"),
    ]


@pytest.mark.parametrize(
    ("detector", "classifier", "expected"),
    [
        (None, None, ["starter-detector", "starter-classifier"]),
        (None, "c.pth", ["starter-detector", "c.pth"]),
        ("d.pth", None, ["d.pth"]),
    ],
)
def test_starter_models_are_used_only_without_a_detector(run, models, monkeypatch, detector, classifier, expected):
    monkeypatch.setattr("mmtline.inspection.pipeline.get_starter_checkpoint", lambda task: Path(f"starter-{task}"))
    run(detector=detector, classifier=classifier)
    assert [path.name for path in models.paths] == expected


@pytest.mark.parametrize(
    "options",
    [
        dict(min_score=1.5),
        dict(max_miss_rate=5),
        dict(tower_distance_m=0),
        dict(crop_context=0.1),
        dict(defects=["rust"]),
        dict(tower_columns=["a", "b", "c"]),
    ],
    ids=str,
)
def test_invalid_option_is_named_with_its_value_before_any_output(run, out, options):
    ((name, value),) = options.items()
    with pytest.raises(MmtlineError) as error:
        run(**options)
    assert name in str(error.value)
    assert str(value) in str(error.value)
    assert not out.exists()


def test_classifier_of_unknown_crops_needs_crop_context(run, models):
    models.crop_context = None
    with pytest.raises(MmtlineError, match="--crop-context"):
        run()
    assert run(crop_context=1.5).inspected == 3


def test_each_photo_is_opened_once(run, flight, monkeypatch):
    opened, open_file = [], io.open

    def record_open(file, *arguments, **options):
        opened.append(str(file))
        return open_file(file, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(io, "open", record_open)
        patch.setattr(builtins, "open", record_open)
        patch.setattr(Path, "open", record_open)
        run(), run()
    assert [opened.count(str(flight / name)) for name in PHOTOS] == [2, 2, 2]


def test_policy_options_rerun_only_the_classification_of_new_candidates(run, flight, out, models):
    assert run().counts["healthy"] == 3
    assert (models.photo_count, models.bolt_count) == (3, 9)  # the bolts from half the threshold up
    assert run(max_miss_rate=0.01).counts["healthy"] == 0
    assert run(min_score=0.85).counts["healthy"] == 0
    assert run(defects=["plate"]).counts["suspected"] == 6
    assert (models.photo_count, models.bolt_count) == (3, 9)
    assert run(min_score=0.1, defects=["plate"]).counts["healthy"] == 9
    assert (models.photo_count, models.bolt_count) == (3, 12)
    run(min_score=0.1, defects=["plate"], out=flight.parent / "fresh")
    assert read_outputs(out) == read_outputs(flight.parent / "fresh")


def test_changed_photo_model_or_runtime_reruns_inference(run, flight, models):
    run()
    write_scene(flight / PHOTOS[0], seed=9)
    (flight / PHOTOS[1]).touch()
    run()
    assert models.photo_count == 4
    options = {}
    for count, change in enumerate([dict(runtime="torch"), dict(detector="e.pth"), dict(exhaustive=True)], 1):
        options |= change
        run(**options)
        assert models.photo_count == 4 + 3 * count


def test_interrupted_run_reports_what_is_done_and_resumes(run, flight, out, models):
    for seed in range(12):
        write_scene(flight / f"{seed}.jpg", seed)
    with pytest.raises(KeyboardInterrupt):
        run(progress=interrupt_after_one)
    done_count = models.photo_count
    assert 1 <= done_count < 15
    assert len(read_findings(out.parent)) == done_count
    assert Counter(read_codes(out).values()) == dict(photo=done_count, pending=15 - done_count)
    run()
    assert models.photo_count == 15
    run(out=flight.parent / "uninterrupted")
    assert read_outputs(out) == read_outputs(flight.parent / "uninterrupted")


def test_reused_output_directory_keeps_the_results_of_other_photos(run, flight, out):
    assert not any("earlier" in note for note in run().notes)
    write_scene(flight / PHOTOS[0], seed=9)
    (flight / PHOTOS[1]).unlink()
    summary = run()
    (archive,) = out.glob("earlier-*")
    assert summary.inspected == len(list((out / "previews").rglob("*.jpg"))) == 2
    assert str(archive / "report.html") in summary.notes[-1]
    assert read_codes(archive) == dict.fromkeys(PHOTOS[:2], "photo")
    assert apply_verdicts(archive).counts["suspected"] == len(list(archive.glob("photos/*/*.jpg"))) == 2


def test_photos_beside_an_output_are_still_inspected(run, flight, out):
    run(photos=flight / PHOTOS[0], out=flight / "T2")
    write_scene(flight / "T2/photos/mine.jpg")
    for directory in (out, flight / "T2"):
        run(out=directory)
        assert set(read_codes(directory)) == {*PHOTOS, "T2/photos/mine.jpg"}


def test_output_images_and_the_output_directory_are_refused_as_input(run, out):
    run()
    for photos in (out, out / "previews/T2", next(out.glob("photos/*.jpg"))):
        with pytest.raises(MmtlineError, match="output"):
            run(photos=photos)
    assert len(read_codes(out)) == 3


def test_second_command_on_one_directory_is_refused(run, out):
    def run_others(items, total):
        for command in (run, lambda: apply_verdicts(out)):
            with pytest.raises(MmtlineError, match="Another mmtline command"):
                command()
        return items

    assert run(progress=run_others).inspected == run().inspected == 3


def test_long_file_names_are_inspected(run, flight, out):
    for name in ("a" * 250 + "1.JPG", "a" * 250 + "2.JPG", "塔" * 83 + ".png"):
        write_scene(flight / name)
    assert run().inspected == len(list((out / "previews").rglob("*.jpg"))) == 6


def test_damaged_files_in_the_output_directory_are_rebuilt(run, flight, out, models):
    removed = write_scene(flight / "removed.jpg")
    run()
    store = ResultStore(out)
    removed.unlink()
    damaged_paths = [
        store.get_record_path(PHOTOS[0]),
        store.get_closeup_sheet_path(PHOTOS[1]),
        store.get_preview_path(PHOTOS[1]),
        store.get_reduced_photo_path(PHOTOS[2]),
        *store.get_surroundings_directory(PHOTOS[2]).iterdir(),
    ]
    expected = [path.read_bytes() for path in damaged_paths]
    for path in (*damaged_paths, store.get_record_path("removed.jpg")):
        path.write_bytes(path.read_bytes()[:100])
    assert "inspect again" in apply_verdicts(out).skipped[PHOTOS[0]]
    assert run().inspected == 3
    assert [path.read_bytes() for path in damaged_paths] == expected
    assert not store.get_preview_path("removed.jpg").exists()

    for damage in (lambda path: path.write_text('{"form'), Path.unlink):
        damage(out / MANIFEST_NAME)
        with pytest.raises(MmtlineError, match="inspect again"):
            apply_verdicts(out)
        assert run().inspected == 3
    assert models.photo_count == 5


def test_version_1_directory_can_be_reused(run, out):
    shutil.copytree(Path(__file__).parents[1] / "formats/v1/inspection", out)
    assert run().inspected == 3
    assert json.loads((out / MANIFEST_NAME).read_text())["format"] == 2
    (archive,) = out.glob("earlier-*")
    assert apply_verdicts(archive).counts["suspected"] == 2


def test_report_keeps_its_images_when_the_photos_are_gone(run, flight, out):
    pixels = read_photo(write_scene(flight / "large.png", size_wh=(2400, 700)))
    run(photos=flight / "large.png")
    shutil.rmtree(flight)
    assert not any("reduced copy" in note for note in apply_verdicts(out).notes)
    (path,) = out.glob("photos/*/*.jpg")
    assert np.abs(read_photo(path).astype(int) - pixels[:640, :640]).mean() < 3


def test_users_files_are_not_overwritten(run, tmp_path, out):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/report.html").write_text("mine")
    with pytest.raises(MmtlineError, match="did not write"):
        run(out=tmp_path / "mine")
    run()
    for text in ("first notes", "second notes"):
        (out / "findings.csv").write_text(text)
        run(), run()
    assert {path.read_text() for path in out.glob("*edited*")} == {"first notes", "second notes"}


def test_full_disk_is_reported_and_leaves_no_partial_file(run, out, monkeypatch):
    def write_half(path, content, write=Path.write_bytes):
        write(path, content[: len(content) // 2 if ".jpg" in path.name else None])
        if ".jpg" in path.name:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(MmtlineError, match="No space left on device"):
        run()
    assert not list((out / "photos").iterdir())


def test_no_pin_score_of_a_weak_detection_is_discounted(flight, tmp_path):
    mmtline.inspect(flight / "T2/b.png", out=tmp_path / "out")
    annotations = json.loads((tmp_path / "out/detections.json").read_text())["annotations"]
    no_pin_scores = {entry["score"]: entry["no_pin_score"] for entry in annotations if "no_pin_score" in entry}
    assert no_pin_scores == pytest.approx({0.9: 0.8, 0.8: 0.2, 0.2: 0.2 / 16})
