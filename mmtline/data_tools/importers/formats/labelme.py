"""LabelMe's JSON, with the additions of AnyLabeling and X-AnyLabeling."""

from pathlib import Path

import numpy as np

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

# `direction` is the angle of a rotated rectangle whose `points` are already rotated.
_STANDARD_KEYS = frozenset({"label", "shape_type", "group_id", "mask", "direction"})


def is_labelme(document: object) -> bool:
    """Return whether decoded JSON is a LabelMe file."""
    return isinstance(document, dict) and "shapes" in document


def read_labelme_records(source: Source, file: Path, document: dict) -> list[LabelRecord]:
    """Return the record of the one photo that a LabelMe file describes."""
    annotation = Annotation(declared_wh=parse_size(document.get("imageWidth"), document.get("imageHeight")))
    for name, is_set in (document.get("flags") or {}).items():
        if is_set:
            source.log.add(Event.IMAGE_TAG, f"{name} in {file}")
            annotation.has_skipped_shapes = True
    for shape in document["shapes"]:
        shape_type = shape.get("shape_type") or "polygon"
        points = np.array(shape["points"], float).reshape(-1, 2)
        description = f"{shape_type} {shape['label']} in {file}"
        if shape_type in ("point", "points") or len(points) < 2:
            source.log.add(Event.POINT_SHAPE, description)
            annotation.has_skipped_shapes = True
            continue
        if shape_type == "circle":
            points = points[0] + np.linalg.norm(points[1] - points[0]) * np.array([[-1], [1]])
        if shape_type != "rectangle":
            source.log.add(Event.BOUNDING_BOX, description)
        values = {key: value for key, value in shape.items() if key not in _STANDARD_KEYS}
        attributes = format_attributes(values | dict(shape.get("flags") or {}) | dict(shape.get("attributes") or {}))
        group_id = "" if shape.get("group_id") is None else str(shape["group_id"])
        name = str(shape["label"] or "")
        annotation.labels.append(Label(name, compute_bounding_box(points), attributes=attributes, group_id=group_id))
    return [(PhotoReference(file, document.get("imagePath") or "", is_named_after_photo=True), annotation)]
