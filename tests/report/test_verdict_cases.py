"""Python and the page must both give the results in verdict_cases.json.

A case has `bolts` (x, state, no-pin score), verdicts by file, and the expected `objects` (x, status or `disputed`).
Files whose name starts with `old` have version 1. Each case is one photo, and one tower, of a single flight.
"""

import json
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from flights import create_bolt, write_flight
from playwright.sync_api import expect
from verdict_files import create_verdict, write_verdicts

from mmtline.inspection.result_store import ResultStore
from mmtline.report.assessment import assess_flight
from mmtline.structures.verdicts import read_verdicts

CASES = {
    case["name"].replace(":", ""): case
    for case in json.loads(Path(__file__).with_name("verdict_cases.json").read_text())
}
EXPECTED = {name: [case["objects"], case["defect_count"]] for name, case in CASES.items()}


@pytest.fixture(scope="module")
def flight(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    write_flight(
        root, {f"{name}/a.jpg": [create_bolt(*bolt) for bolt in case["bolts"]] for name, case in CASES.items()}
    )
    files = defaultdict(dict)
    for name, case in CASES.items():
        for file_name, verdicts in case["files"].items():
            files[file_name][f"{name}/a.jpg"] = [create_verdict(**verdict) for verdict in verdicts]
    paths = [
        write_verdicts(root / f"{name}.json", photos, 1 if name.startswith("old") else 2)
        for name, photos in files.items()
    ]
    return root / "out", paths


@pytest.mark.parametrize("order", [1, -1])
def test_python_resolves_the_cases_in_any_file_order(flight, order):
    directory, paths = flight
    store = ResultStore(directory)
    manifest = store.read_manifest()
    assessment = assess_flight(manifest, store.read_records(manifest), read_verdicts(paths[::order]))
    defect_counts = Counter(views[0][0].tower for views in assessment.group_defects())
    results = {
        photo.tower: [
            [[item.box[0], "disputed" if item.is_disputed else item.status] for item in photo.items],
            defect_counts[photo.tower],
        ]
        for photo in assessment.photos
    }
    assert results == EXPECTED


@pytest.mark.parametrize("order", [1, -1])
def test_page_resolves_the_cases_in_any_file_order(flight, open_page, order):
    directory, paths = flight
    page = open_page(directory / "report.html")
    page.set_input_files("#load-file", paths[::order])
    expect(page.locator("#message")).to_contain_text("Loaded")
    script = """Object.fromEntries(photos.map(({ tower, items }) =>
        [tower.name, [items.map(item => [item.box[0], item.isDisputed ? "disputed" : item.status]), tower.defects.size]]))"""
    assert page.evaluate(script) == EXPECTED
