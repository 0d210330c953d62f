"""From an inspection directory and its verdicts to the report, the tables and the work order. Needs no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mmtline.inspection.report_images import Surroundings, write_preview, write_surroundings
from mmtline.inspection.result_store import ResultStore
from mmtline.report.assessment import Assessment, assess_flight
from mmtline.report.coverage import describe_quality
from mmtline.report.evidence import describe_evidence
from mmtline.report.previous import has_previous_flight, import_previous_defects, read_previous_defects
from mmtline.report.work_items import list_work_items
from mmtline.report.writers import coco, html, kml, tables
from mmtline.structures.verdicts import read_verdicts
from mmtline.utils.files import compute_sha256, read_bytes, write_bytes
from mmtline.visualization.previews import PreviewBox


@dataclass(frozen=True)
class Summary:
    """The result of writing a report.

    Attributes:
        report: The path of report.html.
        inspected: The number of photos that were inspected.
        skipped: The reason for each file that should have been inspected and was not.
        counts: The number of objects with each status. Joined findings count as one confirmed defect.
        notes: Warnings for the inspector.
        evidence: What `healthy` rests on, or why no bolt is healthy.
        unusable: The reason for each inspected photo in which no bolt can be healthy.
        auxiliary: The number of files of each kind that need no inspection, as text.
        refly_count: The number of rows in refly.csv.
        work_item_count: The number of defects in the work order.
    """

    report: Path
    inspected: int
    skipped: dict[str, str]
    counts: Counter[str]
    notes: list[str]
    evidence: str
    unusable: dict[str, str]
    auxiliary: str
    refly_count: int
    work_item_count: int


def load_assessment(directory: Path) -> Assessment:
    """Return the photos, objects and statuses of an inspection directory, with its stored verdicts applied."""
    store = ResultStore(directory)
    manifest = store.read_manifest()
    return assess_flight(manifest, store.read_records(manifest), read_verdicts(store.list_verdict_files()))


def write_report(store: ResultStore) -> Summary:
    """Write every output of `store` from its records and verdicts. The caller holds the store's lock."""
    assessment = load_assessment(store.path)
    surroundings = _write_images(store, assessment)
    earlier_defects = read_previous_defects(store)
    if has_previous_flight(store) and not earlier_defects:
        assessment.notes.append(
            "The earlier flight has no confirmed defects. If it was reviewed, apply its verdicts with mmtline review, "
            "then name it again with --previous."
        )
    work_items = list_work_items(store, assessment, earlier_defects)
    # The tables come last: on Windows, one that is open in a spreadsheet cannot be replaced.
    with store.write_output("report.html") as path:
        html.write_page(path, assessment, surroundings, earlier_defects)
    with store.write_output("work-order.html") as path:
        html.write_work_order(path, assessment, work_items, earlier_defects)
    with store.write_output("defects.kml") as path:
        kml.write_kml(path, work_items)
    for name, write in (
        ("detections.json", coco.write_detections),
        ("findings.geojson", tables.write_findings_geojson),
        ("findings.csv", tables.write_findings_csv),
        ("photos.csv", tables.write_photos_csv),
        ("refly.csv", tables.write_refly_csv),
    ):
        with store.write_output(name) as path:
            write(path, assessment)
    disputed_count = sum(item.is_disputed for photo in assessment.photos for item in photo.items)
    if disputed_count:  # not among the page's notes, because the page counts disputes itself
        assessment.notes.append(
            f"Reviewers disagree on {disputed_count} of the findings. Each stays open, and out of the work order, "
            "until someone gives it a new verdict in the report."
        )
    records = [photo.record for photo in assessment.photos]
    return Summary(
        report=store.path / "report.html",
        inspected=len(records),
        skipped={record.file_name: record.reason for record, _ in assessment.failures},
        counts=assessment.count_statuses(),
        notes=assessment.notes,
        evidence=describe_evidence(assessment.policy),
        unusable={record.file_name: describe_quality(record) for record in records if not record.is_usable},
        auxiliary=assessment.describe_auxiliary_files(),
        refly_count=sum(tower.coverage != "complete" for tower in assessment.towers.values()),
        work_item_count=len(work_items),
    )


def apply_verdicts(
    out: Path, verdicts: Sequence[Path] = (), max_miss_rate: float | None = None, previous: Path | None = None
) -> Summary:
    """Store a copy of each verdicts file in an inspection directory, and write its outputs again.

    Args:
        out: The inspection directory.
        verdicts: Files saved from the report.
        max_miss_rate: A new miss rate for the directory, in (0, 1); None keeps the stored one.
        previous: An earlier flight's inspection directory, whose defects the report lists.

    Returns:
        The summary of the new outputs.
    """
    store = ResultStore(out)
    store.read_manifest()  # rejects another directory before the lock file is created in it
    read_verdicts(verdicts)
    with store.lock():
        if max_miss_rate is not None:
            store.update_options(replace(store.read_manifest().options, max_miss_rate=max_miss_rate))
        if previous is not None:
            import_previous_defects(store, previous)
        stored_hashes = {compute_sha256(path) for path in store.list_verdict_files()}
        for path in verdicts:
            sha256 = compute_sha256(path)
            if sha256 not in stored_hashes:
                write_bytes(out / f"verdicts-{sha256[:12]}.json", read_bytes(path))
        return write_report(store)


def _write_images(store: ResultStore, assessment: Assessment) -> dict[str, list[Surroundings]]:
    """Write each photo's preview and its findings' surroundings, and return the latter by file name."""
    surroundings = {}
    missing_count = 0
    for photo in assessment.photos:
        write_preview(store, photo.record, [PreviewBox(item.box, item.status, item.label) for item in photo.items])
        boxes = [item.model_box for item in photo.items if item.is_or_was_finding]
        entries = write_surroundings(store, assessment.manifest, photo.record, boxes)
        surroundings[photo.file_name] = list(dict.fromkeys(entry for entry in entries if entry))
        missing_count += entries.count(None)
    if missing_count:
        assessment.notes.append(
            f"{missing_count} of the findings are shown from a reduced copy, because their original photos below "
            f"{assessment.photos_root} are gone or have changed."
        )
    return surroundings
