"""`mmtline evaluate`: the inspection pipeline and its policy, scored against a labelled split."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtline.apis.inspect import create_policy
from mmtline.data_tools.coco import load_split
from mmtline.evaluation.bootstrap import MIN_GROUP_COUNT, get_photo_groups
from mmtline.evaluation.pipeline.detection_scores import score_detections
from mmtline.evaluation.pipeline.json_output import JSON_FILE, check_output_directory, write_evaluation_json
from mmtline.evaluation.pipeline.matching import BoltPredictions
from mmtline.evaluation.pipeline.page import PAGE_FILE, encode_closeup, write_evaluation_page
from mmtline.evaluation.pipeline.result import Evaluation, InspectedPhoto, PipelineScores, score_pipeline
from mmtline.inspection.detector import Detector
from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.photo_quality import find_quality_issues
from mmtline.inspection.pipeline import InspectionPipeline
from mmtline.inspection.prefetching import map_in_threads
from mmtline.report.evidence import describe_evidence, list_model_warnings
from mmtline.report.policy import Policy
from mmtline.structures.annotations import SPLITS, DatasetSplit, PhotoAnnotation
from mmtline.structures.bolt_roles import BoltNames
from mmtline.structures.detections import Detections
from mmtline.structures.lost_pin_evidence import DEFAULT_MAX_MISS_RATE, match_bolts
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import DecodedPhoto, read_photo_file
from mmtline.utils.progress import ProgressCallback, hide_progress


class _Input(NamedTuple):
    """A photo of the split, unedited or with pins removed, and the annotations that are its lost pins."""

    photo_index: int
    decoded: DecodedPhoto
    lost_indices: list[int]
    is_generated: bool


@dataclass(frozen=True, kw_only=True)
class _Output:
    """The models' results for an `_Input`. `closeups` has a JPEG for each of `lost_indices`, if they are generated."""

    photo_index: int
    lost_indices: list[int]
    is_generated: bool
    detections: Detections
    is_usable: bool
    exhaustive_boxes: np.ndarray
    closeups: list[bytes]


def evaluate(
    data: str | Path,
    *,
    out: str | Path,
    detector: str | Path | None = None,
    classifier: str | Path | None = None,
    split: str = "test",
    remove_pins: bool = False,
    min_score: float | None = None,
    max_miss_rate: float = DEFAULT_MAX_MISS_RATE,
    defects: Sequence[str] = (),
    crop_context: float | None = None,
    device: str | None = None,
    runtime: str | None = None,
    exhaustive: bool = False,
    progress: ProgressCallback = hide_progress,
    log: Callable[[str], object] = lambda _: None,
) -> Evaluation:
    """Measure how many lost pins `inspect` finds in a labelled split, and at how many false alarms.

    Example: `mmtline.evaluate("data/line-photos", out="scores", remove_pins=True).pipeline.generated.scores`

    The arguments that are not listed here are those of `mmtline.inspect`.

    Args:
        data: A detection dataset's directory.
        out: The directory for evaluation.json and evaluation.html.
        split: train, val or test.
        remove_pins: Also inspect each photo with its clearly visible pins inpainted, and score those bolts as
            generated lost pins.

    Returns:
        The scores, and the outcome of each lost pin and false alarm.
    """
    options = InspectionOptions(
        min_score=min_score,
        max_miss_rate=max_miss_rate,
        defects=defects,
        crop_context=crop_context,
        device=device,
        runtime=runtime,
        exhaustive=exhaustive,
    )
    if split not in SPLITS:
        raise MmtlineError(f"split must be one of {SPLITS}, got {split!r}.")
    dataset = load_split(Path(data), split)
    check_output_directory(Path(out))
    pipeline = InspectionPipeline(detector, classifier, options)
    for line in pipeline.describe_execution():
        log(line)
    return evaluate_pipeline(pipeline, dataset, Path(out), remove_pins=remove_pins, progress=progress)


def evaluate_pipeline(
    pipeline: InspectionPipeline,
    dataset: DatasetSplit,
    output_directory: Path,
    *,
    remove_pins: bool = False,
    stored_detections: Mapping[Path, Detections] | None = None,
    progress: ProgressCallback = hide_progress,
) -> Evaluation:
    """Evaluate loaded models, and write the output files. See `evaluate`.

    Args:
        stored_detections: This pipeline's detections for unedited photos, by path. Those photos skip inference.
    """
    policy = create_policy(pipeline)
    bolt_roles = _get_bolt_roles(dataset, policy)
    _check_labels(dataset, bolt_roles, policy, remove_pins)
    inputs = _iterate_inputs(dataset, bolt_roles, _get_bolt_names(policy) if remove_pins else None, progress)
    with closing(map_in_threads(partial(_run_models, pipeline, dataset, stored_detections or {}), inputs)) as results:
        outputs = list(results)
    original = [output for output in outputs if not output.is_generated]
    generated = [output for output in outputs if output.is_generated]

    scores = score_pipeline(
        dataset.photos,
        bolt_roles,
        _list_predictable_states(policy),
        _apply_policy(pipeline, policy, original),
        _apply_policy(pipeline, policy, generated),
    )
    detection = score_detections(dataset, [output.detections for output in original], policy.detector)
    evaluation = Evaluation(
        split_path=str(dataset.path),
        file_names=[photo.file_name for photo in dataset.photos],
        group_count=len(set(get_photo_groups(dataset.photos))),
        models=pipeline.get_model_names(),
        options={name: value for name, value in asdict(pipeline.options).items() if name != "tower_distance_m"},
        notes=[
            *_describe_lost_pins(dataset, bolt_roles, scores, remove_pins),
            *_describe_photos(dataset, original, detection.unknown_classes),
            describe_evidence(policy),
            *list_model_warnings(policy),
        ],
        pipeline=scores,
        detection=detection,
    )
    closeups = {
        (output.photo_index, tuple(dataset.photos[output.photo_index].boxes[index].tolist())): closeup
        for output in generated
        for index, closeup in zip(output.lost_indices, output.closeups, strict=True)
    }
    write_evaluation_json(output_directory / JSON_FILE, evaluation)
    write_evaluation_page(output_directory / PAGE_FILE, evaluation, dataset, closeups)
    return evaluation


def _get_bolt_names(policy: Policy) -> BoltNames:
    return (policy.classifier or policy.detector).bolt_names


def _get_bolt_roles(dataset: DatasetSplit, policy: Policy) -> dict[str, str | None]:
    """Return the role of each of the split's classes that is a bolt."""
    names = _get_bolt_names(policy)
    return {
        name: policy.roles.get(name) or names.get_role(name)
        for name, supercategory in dataset.categories.items()
        if name in policy.bolt_labels
        or names.is_bolt(name, supercategory)
        or policy.detector.bolt_names.is_bolt(name, supercategory)
    }


def _list_predictable_states(policy: Policy) -> list[str]:
    return policy.classifier.classes if policy.classifier else policy.detector.bolt_classes


def _find_annotations(photo: PhotoAnnotation, bolt_roles: Mapping[str, str | None], role: str) -> list[int]:
    return [index for index, name in enumerate(photo.names) if bolt_roles.get(name) == role and not photo.crowd[index]]


def _check_labels(
    dataset: DatasetSplit, bolt_roles: Mapping[str, str | None], policy: Policy, remove_pins: bool
) -> None:
    if not dataset.photos:
        raise MmtlineError(f"{dataset.path} lists no photos. Choose another split.")
    if remove_pins and not any(_find_annotations(photo, bolt_roles, "pinned") for photo in dataset.photos):
        raise MmtlineError(
            f"{dataset.path} has no pinned bolt to remove a pin from. Its classes are {list(dataset.categories)}, and "
            f"the models' names for a pinned bolt are {_get_bolt_names(policy).pinned}. Use one of those."
        )


def _iterate_inputs(
    dataset: DatasetSplit,
    bolt_roles: Mapping[str, str | None],
    removal_names: BoltNames | None,
    progress: ProgressCallback,
) -> Iterator[_Input]:
    """Yield each photo and then, if `removal_names` says which bolts are pinned, its copy without their pins."""
    for photo_index, photo in enumerate(progress(dataset.photos, len(dataset.photos))):
        decoded = read_photo_file(dataset.get_photo_path(photo)).decode()
        yield _Input(photo_index, decoded, _find_annotations(photo, bolt_roles, "lost"), is_generated=False)
        if removal_names is not None:
            from mmtline.data_tools.pin_removal import remove_pins
            from mmtline.datasets.pin_masks import find_pin_masks  # imports torch

            if masks := find_pin_masks(decoded.pixels, photo, removal_names):
                indices = sorted(masks)
                rng = np.random.default_rng(photo_index)
                pixels, _ = remove_pins(decoded.pixels, photo.boxes[indices], [masks[i] for i in indices], rng)
                yield _Input(photo_index, decoded._replace(pixels=pixels), indices, is_generated=True)


def _run_models(
    pipeline: InspectionPipeline, dataset: DatasetSplit, stored_detections: Mapping[Path, Detections], item: _Input
) -> _Output:
    pixels = item.decoded.pixels
    photo = dataset.photos[item.photo_index]
    lost_boxes = photo.boxes[item.lost_indices]
    detections = None if item.is_generated else stored_detections.get(dataset.get_photo_path(photo))
    if detections is None:
        detections = pipeline.predict(pixels)
    exhaustive_boxes = np.zeros((0, 4))
    is_reached = match_bolts(lost_boxes, _get_candidate_boxes(pipeline, detections)).any(1)
    if pipeline.detector.guidance is not None and not is_reached.all():
        exhaustive_boxes = _get_candidate_boxes(pipeline, Detector(pipeline.detector.backend, exhaustive=True)(pixels))
    return _Output(
        photo_index=item.photo_index,
        lost_indices=item.lost_indices,
        is_generated=item.is_generated,
        detections=detections,
        is_usable=not find_quality_issues(item.decoded, detections, pipeline.detector.metadata),
        exhaustive_boxes=exhaustive_boxes,
        closeups=[encode_closeup(pixels, box) for box in lost_boxes] if item.is_generated else [],
    )


def _find_bolts(pipeline: InspectionPipeline, detections: Detections) -> np.ndarray:
    metadata = pipeline.detector.metadata
    return np.isin(metadata.classes, metadata.bolt_classes)[detections.labels]


def _get_candidate_boxes(pipeline: InspectionPipeline, detections: Detections) -> np.ndarray:
    return detections.boxes[_find_bolts(pipeline, detections) & pipeline.find_candidates(detections)]


def _apply_policy(pipeline: InspectionPipeline, policy: Policy, outputs: Sequence[_Output]) -> list[InspectedPhoto]:
    """Decide the statuses of `outputs` as those of one flight."""
    flight = policy.decide_flight([output.detections for output in outputs], [output.is_usable for output in outputs])
    inspected = []
    for output, decisions in zip(outputs, flight, strict=True):
        is_bolt = _find_bolts(pipeline, output.detections)
        bolts = output.detections[is_bolt]
        is_candidate = pipeline.find_candidates(bolts)
        states = np.array(policy.detector.classes, object)[bolts.labels]
        states[bolts.is_classified] = np.array(policy.states, object)[bolts.states[bolts.is_classified]]
        predictions = BoltPredictions(
            boxes=bolts.boxes,
            detector_scores=bolts.scores,
            is_candidate=is_candidate,
            no_pin_scores=np.where(is_candidate, decisions.defect_scores[is_bolt], np.nan),
            states=states,
            statuses=np.where(decisions.is_shown, decisions.statuses, "")[is_bolt],
        )
        inspected.append(InspectedPhoto(output.photo_index, output.lost_indices, predictions, output.exhaustive_boxes))
    return inspected


def _describe_lost_pins(
    dataset: DatasetSplit, bolt_roles: Mapping[str, str | None], scores: PipelineScores, remove_pins: bool
) -> list[str]:
    notes = []
    if remove_pins:
        pinned_count = sum(len(_find_annotations(photo, bolt_roles, "pinned")) for photo in dataset.photos)
        generated_count = scores.generated.scores.count if scores.generated else 0
        notes.append(
            f"Generated lost pins are not real ones. They are the {generated_count} of {pinned_count} pinned bolts "
            "whose pin is clearly visible, with that pin inpainted by the methods that training uses. Recall on real "
            "lost pins may be lower."
        )
    elif scores.real is None:
        notes.append(
            "The split has no labelled lost pin, so recall is not measured. "
            "Generate lost pins from its pinned bolts with remove_pins (--remove-pins)."
        )
    return notes


def _describe_photos(dataset: DatasetSplit, outputs: Sequence[_Output], unknown_classes: Sequence[str]) -> list[str]:
    notes = []
    if dataset.path.stem != "test":
        notes.append(
            f"Scores on the {dataset.path.stem} split are optimistic if the models were trained on this dataset."
        )
    if len(set(get_photo_groups(dataset.photos))) < MIN_GROUP_COUNT:
        notes.append(f"There are no intervals, which need at least {MIN_GROUP_COUNT} towers or other groups of photos.")
    if unusable_count := sum(not output.is_usable for output in outputs):
        notes.append(f"{unusable_count} of {len(outputs)} photos are unusable, so none of their bolts is healthy.")
    if unknown_classes:
        notes.append(f"The detector has no class for {list(unknown_classes)}, so AP50 leaves those labels out.")
    return notes
