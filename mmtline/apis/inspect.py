"""`mmtline.inspect`: from a flight's directory to its report."""

from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from pathlib import Path

import numpy as np

from mmtline.inspection.discovery import FlightReader, list_flight_files
from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.photo_inspector import PhotoInspector
from mmtline.inspection.pipeline import InspectionPipeline
from mmtline.inspection.prefetching import group_by_photo_size, map_in_threads
from mmtline.inspection.process_group import ProcessGroup
from mmtline.inspection.records import InspectionManifest, PhotoRecord, Tower
from mmtline.inspection.report_images import write_surroundings
from mmtline.inspection.result_store import ResultStore
from mmtline.inspection.tower_list import read_tower_list
from mmtline.report import Summary, write_report
from mmtline.report.policy import Policy
from mmtline.report.previous import import_previous_defects
from mmtline.structures.lost_pin_evidence import DEFAULT_MAX_MISS_RATE
from mmtline.structures.verdicts import read_verdicts
from mmtline.utils.errors import MmtlineError
from mmtline.utils.progress import ProgressCallback, hide_progress


def inspect(
    photos: str | Path,
    *,
    out: str | Path,
    detector: str | Path | None = None,
    classifier: str | Path | None = None,
    towers: str | Path | None = None,
    tower_columns: Sequence[str] | None = None,
    tower_distance_m: float = 100.0,
    previous: str | Path | None = None,
    min_score: float | None = None,
    max_miss_rate: float = DEFAULT_MAX_MISS_RATE,
    defects: Sequence[str] = (),
    crop_context: float | None = None,
    device: str | None = None,
    runtime: str | None = None,
    exhaustive: bool = False,
    progress: ProgressCallback = hide_progress,
    log: Callable[[str], object] = lambda _: None,
) -> Summary:
    """Inspect a flight and write its report. A second call computes only what has changed.

    Example: `mmtline.inspect("flight", out="report").counts`

    Args:
        photos: The flight's directory, or one photo.
        out: The output directory.
        detector: A detector checkpoint. None selects the starter detector and, by default, the starter classifier.
        classifier: A classifier checkpoint.
        towers: A CSV file of tower positions. Without it, each subdirectory is a tower.
        tower_columns: The headings of that file's name, latitude and longitude columns; by default recognized.
        tower_distance_m: The maximum distance between a photo and its tower.
        previous: An earlier flight's output directory, whose confirmed defects the report lists by tower.
        min_score: The minimum detector score that is shown, in [0, 1]; by default calibrated for each class.
        max_miss_rate: The fraction of lost pins that may be missed or called healthy, in (0, 1).
        defects: Detector classes that are defects, besides those that its config names.
        crop_context: For a classifier whose crops mmtline did not cut: a crop's side over its bolt's long side.
        device: Such as `cpu` or `cuda:1`; by default a GPU if there is one.
        runtime: `openvino-int8`, `openvino`, `onnxruntime` or `torch`; by default the fastest that matches PyTorch.
        exhaustive: Whether to run every window, without guided zoom.
        progress: Wraps the loop over files, for a progress bar.
        log: Receives lines that name the tower list's columns, the models, their runtime, and a partial report.

    Returns:
        The report's path, counts and notes.

    Raises:
        MmtlineError: If an argument or an input file other than a photo is invalid, or `out` cannot be written.
    """
    options = InspectionOptions(
        min_score=min_score,
        max_miss_rate=max_miss_rate,
        defects=defects,
        tower_distance_m=tower_distance_m,
        crop_context=crop_context,
        device=device,
        runtime=runtime,
        exhaustive=exhaustive,
    )
    store = ResultStore(Path(out))
    store.check_writable()
    read_verdicts(store.list_verdict_files())  # a damaged file stops the run now, not after the last photo
    input_paths = [Path(path) for path in (detector, classifier, towers) if path]
    root, file_names = list_flight_files(Path(photos), store, input_paths)
    tower_list = _read_towers(towers, tower_columns, log)

    group = ProcessGroup.join(options)
    pipeline = InspectionPipeline(detector, classifier, group.assign_device(options))
    policy = create_policy(pipeline)
    for line in pipeline.describe_execution():
        log(line)
    manifest = InspectionManifest(
        photos_root=str(root),
        file_names=file_names,
        detector=policy.detector,
        classifier=policy.classifier,
        options=options,
        models=pipeline.get_model_names(),
        towers=tower_list,
        key=pipeline.compute_key(),
    )

    with store.lock() if group.rank == 0 else nullcontext():
        notes = group.run_on_rank_zero(lambda: _start_run(store, manifest, previous))
        try:
            _inspect_files(pipeline, policy, store, manifest, group, progress)
        except KeyboardInterrupt:
            if group.size == 1:
                log(f"Interrupted. Report of the photos done so far: {write_report(store).report}")
            raise
        summary = group.run_on_rank_zero(lambda: write_report(store))
    summary.notes.extend(notes)
    return summary


def create_policy(pipeline: InspectionPipeline) -> Policy:
    """Return the policy for the pipeline's models and options."""
    options = pipeline.options
    return Policy(
        pipeline.detector.metadata,
        pipeline.classifier.metadata if pipeline.classifier else None,
        min_score=options.min_score,
        defects=options.defects,
        max_miss_rate=options.max_miss_rate,
    )


def _read_towers(path: str | Path | None, columns: Sequence[str] | None, log: Callable[[str], object]) -> list[Tower]:
    if path is None:
        if columns is not None:
            raise MmtlineError(f"tower_columns is {list(columns)}, but no tower list was given.")
        return []
    towers, (name, latitude, longitude) = read_tower_list(Path(path), columns)
    log(f"Towers: {len(towers)} in {path}, with name {name!r}, latitude {latitude!r}, longitude {longitude!r}")
    return towers


def _start_run(store: ResultStore, manifest: InspectionManifest, previous: str | Path | None) -> list[str]:
    """Store the manifest, and return a note if earlier results had to be moved aside."""
    if previous is not None:
        import_previous_defects(store, Path(previous))
    archive = store.start_run(manifest)
    if archive is None:
        return []
    count = len(archive.read_manifest().file_names)
    return [
        f"Photos of the earlier run that are gone or have changed: {count}. "
        f"Their results were moved to {write_report(archive).report}."
    ]


def _inspect_files(
    pipeline: InspectionPipeline,
    policy: Policy,
    store: ResultStore,
    manifest: InspectionManifest,
    group: ProcessGroup,
    progress: ProgressCallback,
) -> None:
    """Update the records of this rank's share of the files."""

    def write_finding_images(record: PhotoRecord, pixels: np.ndarray) -> None:
        # The report would otherwise decode the photo a second time for these.
        decisions = policy.decide_image(record.detections, record.is_usable)
        boxes = record.detections.boxes[decisions.is_finding].tolist()
        write_surroundings(store, manifest, record, boxes, pixels)

    closeup_classes = {*manifest.detector.bolt_classes, *policy.roles}
    inspector = PhotoInspector(pipeline, store, manifest, closeup_classes, write_finding_images)
    reader = FlightReader(Path(manifest.photos_root), manifest.file_names)
    file_names = manifest.file_names[group.rank :: group.size]
    files = group_by_photo_size((name, reader.read_file(name)) for name in file_names)
    with closing(map_in_threads(lambda item: inspector.update_record(*item), files, group.select_gpu)) as results:
        for _ in progress(results, len(file_names)) if group.rank == 0 else results:
            pass
