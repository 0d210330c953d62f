"""YOLO's text labels: boxes, polygons, oriented boxes and poses."""

import re
from dataclasses import dataclass
from pathlib import Path

from mmtline.data_tools.importers.formats.yolo_config import NAME_LISTS, DatasetConfig, read_class_names
from mmtline.data_tools.importers.layout import is_label_directory, normalize_name
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.samples import (
    Annotation,
    Label,
    LabelRecord,
    PhotoReference,
    compute_bounding_box,
    parse_number,
)
from mmtline.data_tools.importers.source import Source
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_text, translate_read_errors

# Boxes may extend past the photo, but a larger value cannot be a fraction of it.
MAX_NORMALIZED_VALUE = 1.5
_LABEL_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*\d+([\s,;]+[-+]?[\d.]+(e[-+]?\d+)?){4}")


@dataclass(frozen=True)
class YoloSchema:
    """The class name of each index, and the number of keypoint values that follow a box."""

    names: dict[int, str]
    keypoint_value_count: int


def find_yolo_files(source: Source) -> list[Path]:
    """Return the text files that have a photo's name, begin with a label, or are empty in a label directory."""
    photo_names = {normalize_name(name) for photo in source.photos for name in (photo.stem, photo.name)}

    def is_label_file(file: Path) -> bool:
        if normalize_name(file.stem) in photo_names:
            return True
        with translate_read_errors(source.root / file), (source.root / file).open("rb") as stream:
            start = stream.read(200)
        is_in_label_directory = any(map(is_label_directory, file.parent.parts))
        return bool(_LABEL_LINE.match(start)) or (is_in_label_directory and not start.strip())

    return [file for file in source.get_files(".txt") if file.name.lower() not in NAME_LISTS and is_label_file(file)]


def read_yolo_schema(source: Source, configs: list[DatasetConfig]) -> YoloSchema:
    """Collect what the label files do not state themselves."""
    keypoint_value_count = max((config.keypoint_value_count for config in configs), default=0)
    return YoloSchema(read_class_names(source, configs), keypoint_value_count)


def read_yolo_records(source: Source, file: Path, schema: YoloSchema) -> list[LabelRecord]:
    """Return the record of the one photo that a YOLO label file describes."""
    annotation = Annotation(is_normalized=True)
    for line_number, line in enumerate(read_text(source.root / file).splitlines(), 1):
        content = line.partition("#")[0].strip().rstrip(";")
        if not content:
            continue
        location = f"{source.root / file}, line {line_number}"
        cells = re.split(r",?\s+|;\s*", content) if re.search(r"[\s;]", content) else content.split(",")
        try:
            class_index, *values = map(parse_number, cells)
        except ValueError as error:
            raise MmtlineError(
                f"{location}: {line[:80]!r} is not a YOLO label. Write: class x y width height."
            ) from error
        if class_index not in schema.names:
            raise MmtlineError(
                f"{location}: class {class_index:g} is not among the {len(schema.names)} names. "
                "Complete the list of classes."
            )
        coordinates, attributes = _separate_coordinates(values, cells[-1], schema, location)
        if max(coordinates) > MAX_NORMALIZED_VALUE:
            raise MmtlineError(f"{location} seems to be in pixels. YOLO coordinates are fractions, from 0 to 1.")
        if len(coordinates) == 4:
            x, y, width, height = coordinates
            half_width, half_height = max(width, 0) / 2, max(height, 0) / 2
            box: tuple[float, ...] = (x - half_width, y - half_height, x + half_width, y + half_height)
        else:
            source.log.add(Event.BOUNDING_BOX, f"{file}, line {line_number}")
            box = compute_bounding_box(coordinates)
        annotation.labels.append(Label(schema.names[int(class_index)], box, attributes=attributes))
    return [(PhotoReference(file, is_named_after_photo=True), annotation)]


def _separate_coordinates(
    values: list[float], last_cell: str, schema: YoloSchema, location: str
) -> tuple[list[float], dict[str, str]]:
    """Split the numbers after the class into a box or polygon, and attributes for the other columns."""
    if len(values) < 4:
        raise MmtlineError(f"{location} has {len(values)} numbers after the class. Give 4 for a box, or a polygon.")
    attributes = {}
    keypoint_value_count = schema.keypoint_value_count or _count_keypoint_values(values[4:])
    if keypoint_value_count and len(values) >= 4 + keypoint_value_count:
        values = values[:4] + values[4 + keypoint_value_count :]
        attributes["keypoints"] = "true"
    # CVAT and Ultralytics append the track id, the latter after the confidence.
    is_integer_last = last_cell.isdigit() and len(values) > 4
    if is_integer_last and (len(values) % 2 or values[-1] > MAX_NORMALIZED_VALUE):
        values = values[:-1]
    if len(values) % 2:
        *values, score = values
        if not 0 <= score <= 1:
            raise MmtlineError(
                f"{location}: the last number, {score:g}, is neither a confidence nor a track id. "
                "Write a rotated box as its four corners."
            )
        attributes["score"] = str(score)
    return values, attributes


def _count_keypoint_values(values: list[float]) -> int:
    """Recognize x, y, visibility triples without `kpt_shape`: a polygon has no coordinate of 2."""
    visibilities = set(values[2::3])
    return len(values) if len(values) % 3 == 0 and 2 in visibilities and visibilities <= {0, 1, 2} else 0
