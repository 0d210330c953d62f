"""Reading verdicts files. tests/report/test_verdict_cases.py covers merging and attaching."""

import json
from pathlib import Path

import pytest

from mmtline.structures.verdicts import read_verdicts, resolve_follow_ups
from mmtline.utils.errors import MmtlineError

FORMATS = Path(__file__).parents[1] / "formats"


def resolve_objects(version):
    review = read_verdicts([FORMATS / version / "verdicts.json"])
    (photo,) = review.photos.values()
    return review, review.resolve_objects(photo)


def test_stored_version_1_file_loads():
    _, (only,) = resolve_objects("v1")
    assert (only.box, only.label, only.verdict.verdict) == ((10, 50, 30, 70), "lost", "confirmed")


def test_stored_version_2_file_loads():
    review, objects = resolve_objects("v2")
    assert [(entry.box[0], entry.label, entry.verdict and entry.verdict.verdict) for entry in objects] == [
        (10, "lost", "confirmed"),
        (100, "pinned", "relabelled"),
        (200, "plain", None),
    ]
    verdict = objects[0].verdict
    assert (verdict.reviewer, verdict.severity, verdict.position, verdict.note) == ("A", "major", "phase B", "rusty")
    assert list(resolve_follow_ups(review.follow_ups.values()).values()) == ["repaired"]


@pytest.mark.parametrize(
    "change",
    [
        dict(box=None),
        dict(box=[0, 0, float("nan"), 1]),
        dict(box=["0", "0", "1", "1"]),
        dict(verdict="maybe"),
        dict(label=3),
        dict(time=float("inf")),
        dict(severity="high"),
        dict(replaces="abc"),
        dict(undo_count=0.5),
    ],
    ids=str,
)
def test_invalid_verdict_names_the_file(tmp_path, change):
    content = json.loads((FORMATS / "v2/verdicts.json").read_text())
    content["photos"][0]["verdicts"][0].update(change)
    (tmp_path / "bad.json").write_text(json.dumps(content))
    with pytest.raises(MmtlineError, match=r"bad\.json is damaged"):
        read_verdicts([tmp_path / "bad.json"])


@pytest.mark.parametrize(
    ("content", "message"), [([], "not a verdicts file"), (dict(format="mmtline-verdicts", version=3), "Upgrade")]
)
def test_other_file_or_later_version_is_refused(tmp_path, content, message):
    (tmp_path / "other.json").write_text(json.dumps(content))
    with pytest.raises(MmtlineError, match=message):
        read_verdicts([tmp_path / "other.json"])
