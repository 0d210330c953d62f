"""The JSON form of manifests and records, and the migration from version 1 of the inspection directory."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.records import (
    NO_CLOSEUP,
    CameraMetadata,
    InspectionManifest,
    PhotoRecord,
    Record,
    SkippedFile,
    Tower,
)
from mmtline.structures.bolt_roles import ROLES
from mmtline.structures.detections import UNCLASSIFIED, Detections
from mmtline.structures.model_metadata import ModelMetadata

FORMAT_VERSION = 2

Json = dict[str, Any]

_DETECTOR_COLUMNS = dict(scores=float, labels=np.int64)
_CLASSIFIER_COLUMNS = dict(states=np.int64, state_scores=float, no_pin_scores=float, vetoed=bool, flagged=bool)


def serialize_manifest(manifest: InspectionManifest) -> Json:
    classifier = manifest.classifier.to_dict() if manifest.classifier else None
    return asdict(manifest) | dict(detector=manifest.detector.to_dict(), classifier=classifier)


def parse_manifest(values: Json, version: int) -> InspectionManifest:
    """Invert `serialize_manifest`, for a manifest that was written in format `version`."""
    if version == 1:
        return _migrate_manifest(values)
    parsed: Json = dict(
        detector=ModelMetadata.from_dict(values["detector"]),
        classifier=ModelMetadata.from_dict(values["classifier"]) if values["classifier"] else None,
        options=InspectionOptions(**values["options"]),
        towers=[Tower(**tower) for tower in values["towers"]],
    )
    return InspectionManifest(**values | parsed)


def serialize_record(record: Record) -> Json:
    values = dict(vars(record), format=FORMAT_VERSION, camera=asdict(record.camera))
    if isinstance(record, PhotoRecord):
        values |= dict(detections=_serialize_detections(record.detections), closeups=record.closeups.tolist())
    return values


def parse_record(values: Json, manifest: InspectionManifest) -> Record:
    """Invert `serialize_record`. A version 1 record names its classes, which `manifest` turns into indices."""
    if "format" not in values:
        return _migrate_record(values, manifest)
    arguments: Json = dict(values, camera=CameraMetadata(**values["camera"]))
    del arguments["format"]
    if "code" in values:
        return SkippedFile(**arguments)
    arguments |= {name: tuple(values[name]) for name in ("size_wh", "quality_issues", "file_stamp")}
    arguments |= dict(detections=_parse_detections(values["detections"]), closeups=np.array(values["closeups"], int))
    return PhotoRecord(**arguments)


def _serialize_detections(detections: Detections) -> Json:
    """Store columns. The classifier's hold only the rows that `classified` lists, since JSON has no NaN."""
    indices = np.flatnonzero(detections.is_classified)
    columns = {name: getattr(detections, name).tolist() for name in ("boxes", *_DETECTOR_COLUMNS)}
    columns |= {name: getattr(detections, name)[indices].tolist() for name in (*_CLASSIFIER_COLUMNS, "pin_outlines")}
    return dict(columns, classified=indices.tolist())


def _parse_detections(columns: Json) -> Detections:
    detections = Detections(
        np.array(columns["boxes"], float).reshape(-1, 4),
        **{name: np.array(columns[name], dtype) for name, dtype in _DETECTOR_COLUMNS.items()},
    )
    indices = np.array(columns["classified"], int)
    for name, dtype in _CLASSIFIER_COLUMNS.items():
        getattr(detections, name)[indices] = np.array(columns[name], dtype)
    for index, outline in zip(indices, columns["pin_outlines"], strict=True):
        detections.pin_outlines[index] = outline
    return detections


def _migrate_manifest(values: Json) -> InspectionManifest:
    """Rebuild both models' metadata from version 1's `vocabulary`. It holds no lost-pin evidence."""
    schema = values["vocabulary"]
    roles, states = schema["roles"], schema["states"]
    bolt_names = list(dict.fromkeys([*states, *schema["bolt_classes"]]))
    bolts = {role: [name for name in bolt_names if roles.get(name) == role] for role in ROLES}
    detector = ModelMetadata(
        task="detector",
        classes=schema["classes"],
        bolts=bolts,
        bolt_classes=schema["bolt_classes"],
        defect_classes=[name for name in schema["classes"] if roles.get(name) == "lost" and name not in bolt_names],
        score_thresholds=schema["thresholds"],
    )
    defect_labels = [index for index, name in enumerate(states) if roles.get(name) == "lost"]
    classifier = ModelMetadata(task="classifier", classes=states, bolts=bolts, defect_labels=defect_labels)
    return InspectionManifest(
        photos_root=values["photos_root"],
        file_names=values["file_names"],
        detector=detector,
        classifier=None if len(values["models"]) == 1 else classifier,
        options=InspectionOptions(tower_distance_m=values["tower_distance_m"]),
        models=values["models"],
        towers=[Tower(*tower) for tower in values["towers"]],
    )


def _migrate_record(values: Json, manifest: InspectionManifest) -> Record:
    if "skipped" in values:
        return SkippedFile(file_name=values["file_name"], code="unreadable", reason=values["skipped"])
    # Below a later manifest, which has a key, the record is out of date and its classes may be another model's.
    rows = [] if manifest.key else values["detections"]
    return PhotoRecord(
        file_name=values["file_name"],
        sha256=values["sha256"],
        size_wh=(values["width"], values["height"]),
        detections=_migrate_detections(rows, manifest),
        closeups=np.array([row.get("closeup", NO_CLOSEUP) for row in rows], int),
        camera=CameraMetadata(**values["camera"]),
    )


def _migrate_detections(rows: list[Json], manifest: InspectionManifest) -> Detections:
    state_names = manifest.classifier.classes if manifest.classifier else []
    return Detections(
        np.array([row["box"] for row in rows], float).reshape(-1, 4),
        np.array([row["score"] for row in rows], float),
        np.array([manifest.detector.classes.index(row["class"]) for row in rows], np.int64),
        states=np.array(
            [state_names.index(row["state"]) if "state" in row else UNCLASSIFIED for row in rows], np.int64
        ),
        state_scores=np.array([row.get("state_score", np.nan) for row in rows], float),
        no_pin_scores=np.array([row.get("no_pin_score", np.nan) for row in rows], float),
        vetoed=np.array([row.get("vetoed", False) for row in rows], bool),
        flagged=np.array([row.get("flagged", False) for row in rows], bool),
    )
