"""Label Studio's JSON and JSON-MIN exports. Coordinates are percentages of the photo."""

from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from mmtline.data_tools.importers.layout import find_split_in_name
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.samples import (
    Annotation,
    Label,
    LabelRecord,
    PhotoReference,
    compute_bounding_box,
    format_attributes,
    parse_size,
)
from mmtline.data_tools.importers.source import Source
from mmtline.utils.image_io import is_photo

_ATTRIBUTE_TYPES = ("choices", "taxonomy", "text", "number", "rating")
_GEOMETRY_KEYS = frozenset({"x", "points", "rle", "imageDataURL", "vertices"})


def is_label_studio(document: object) -> bool:
    """Return whether decoded JSON is a Label Studio task or a list of them."""
    task = document[0] if isinstance(document, list) and document else document
    if not isinstance(task, dict):
        return False
    has_results = any(key in task for key in ("annotations", "completions", "predictions"))
    is_image_task = isinstance(task.get("data"), dict) and (has_results or bool(_find_photo_path(task["data"])))
    return is_image_task or ("annotation_id" in task and "annotator" in task)


def read_label_studio_records(source: Source, file: Path, document: list | dict) -> list[LabelRecord]:
    """Return one record for each annotated task. Predictions are read only if no task of the file is annotated."""
    tasks = [task if "data" in task else _expand_minimal_task(task) for task in _to_list(document)]
    is_annotated = any(_get_submissions(task, "annotations", "completions") for task in tasks)
    keys = ("annotations", "completions") if is_annotated else ("predictions",)
    records = []
    for task in tasks:
        stated_path = _find_photo_path(task["data"])
        if not stated_path:
            raise ValueError(f"the data of task {task.get('id')} names no single photo")
        submissions = _get_submissions(task, *keys)
        if not submissions:
            source.log.add(Event.UNANNOTATED_PHOTO, f"{stated_path} ({file})")
            continue
        if len(submissions) > 1:
            source.log.add(Event.SUPERSEDED_ANNOTATION, f"{len(submissions) - 1} on {stated_path}")
        submission = max(reversed(submissions), key=_get_submission_rank)
        annotation = _read_submission(source, submission, stated_path, has_scores=not is_annotated)
        declared_split = str(task["data"].get("split") or task["data"].get("subset") or "")
        annotation.split = find_split_in_name(declared_split) or find_split_in_name(file.stem)
        records.append((PhotoReference(file, stated_path, hint=annotation.split or ""), annotation))
    if records and not is_annotated:
        source.log.add(Event.PREDICTION_AS_LABEL, f"{file}, in which no task is annotated")
    return records


def _to_list(value: Any) -> list:
    return value if isinstance(value, list) else [value]


def _expand_minimal_task(row: dict) -> dict:
    """Convert a JSON-MIN row, which holds the task's data and each control's values side by side."""
    results = [
        dict(
            id=f"{name}-{index}",
            from_name=name,
            value=value,
            **_select_keys(value, "original_width", "original_height"),
        )
        for name, values in row.items()
        if isinstance(values, list)
        for index, value in enumerate(values)
        if isinstance(value, dict)
    ]
    annotations = [dict(result=results)] if row.get("annotation_id") else []
    return dict(id=row.get("id"), data=row, annotations=annotations)


def _select_keys(values: dict, *keys: str) -> dict:
    return {key: values[key] for key in keys if key in values}


def _get_submissions(task: dict, *keys: str) -> list[dict]:
    """Return the entries under `keys` that were not skipped. Some exports list only ids, which are ignored."""
    entries = [entry for key in keys for entry in task.get(key) or []]
    return [entry for entry in entries if isinstance(entry, dict) and not entry.get("was_cancelled")]


def _get_submission_rank(submission: dict) -> tuple[bool, str]:
    return bool(submission.get("ground_truth")), str(submission.get("updated_at") or submission.get("created_at") or "")


def _find_photo_path(data: dict) -> str:
    """Return the first value of a task's data that is a photo, with `image` first; "" if there is none."""
    paths = (_parse_url(value) for value in [data.get("image"), *data.values()] if isinstance(value, str))
    return next((path for path in paths if is_photo(Path(path))), "")


def _parse_url(value: str) -> str:
    """Return the file path in a local-storage, upload or cloud URL. Any other value is a path already."""
    if not value.startswith("/data/") and "://" not in value:
        return value
    url = urlsplit(value)
    if "/local-files" in url.path:
        return "/" + parse_qs(url.query.replace("+", "%2B")).get("d", [""])[0].lstrip("/")
    path = unquote(url.path)
    return path.rpartition("/")[2] if "/data/upload/" in path else path


def _read_submission(source: Source, submission: dict, stated_path: str, *, has_scores: bool) -> Annotation:
    annotation = Annotation(is_normalized=True)
    # A region's geometry, class and each per-region control are separate results with the same id.
    regions = defaultdict(list)
    for index, result in enumerate(submission.get("result") or []):
        if "value" in result:
            regions[result.get("id", index)].append(result)
        if result.get("original_width"):
            annotation.declared_wh = parse_size(result["original_width"], result["original_height"])
    for results in regions.values():
        geometry = next((result["value"] for result in results if _GEOMETRY_KEYS & result["value"].keys()), None)
        names, attributes = _read_properties(results)
        description = f"{results[0].get('type', 'region')} {', '.join([*names, *attributes.values()])} on {stated_path}"
        if has_scores:
            attributes |= format_attributes(dict(score=results[0].get("score", submission.get("score"))))
        if geometry is None or ("x" in geometry and not {"height", "radiusX"} & geometry.keys()):
            source.log.add(Event.IMAGE_TAG if geometry is None else Event.POINT_SHAPE, description)
            annotation.has_skipped_shapes = True
        elif names and ("x" in geometry or "points" in geometry):
            if "points" in geometry or ("radiusX" in geometry and not geometry.get("rotation")):
                source.log.add(Event.BOUNDING_BOX, description)
            annotation.labels.append(_create_label(names[0], geometry, attributes | dict.fromkeys(names[1:], "true")))
        else:
            source.log.add(Event.UNSUPPORTED_SHAPE, description)
            annotation.has_unread_objects = True
    return annotation


def _read_properties(results: list[dict]) -> tuple[list[str], dict[str, str]]:
    """Return a region's class names and its attributes, which are named after their control."""
    names: list[str] = []
    attributes = {}
    for result in results:
        for key, value in result["value"].items():
            if key.endswith("labels"):
                names += map(str, _to_list(value))
            elif key in _ATTRIBUTE_TYPES:
                choices = (_to_list(choice)[-1] for choice in _to_list(value))  # a taxonomy choice is a path
                attributes[str(result.get("from_name", key))] = "_".join(map(str, choices))
    # A shape control without labels has only its own name as the class.
    bare_shapes = [result for result in results if result.get("type") in ("rectangle", "polygon", "ellipse")]
    return names or [str(result["from_name"]) for result in bare_shapes], attributes


def _create_label(name: str, geometry: dict, attributes: dict[str, str]) -> Label:
    if "points" in geometry:
        return Label(name, compute_bounding_box(np.array(geometry["points"], float) / 100), attributes=attributes)
    is_ellipse = "radiusX" in geometry
    anchor = np.array([geometry["x"], geometry["y"]], float) / 100
    extent = np.array([geometry[key] for key in (("radiusX", "radiusY") if is_ellipse else ("width", "height"))], float)
    corners = np.concatenate([anchor - extent / 100 if is_ellipse else anchor, anchor + extent / 100])
    return Label(
        name,
        tuple(corners.tolist()),
        attributes=attributes,
        rotation=float(geometry.get("rotation") or 0),
        is_corner_pivot=not is_ellipse,
        is_ellipse=is_ellipse,
    )
