"""COCO, with the dialects of CVAT, Roboflow and Label Studio."""

from pathlib import Path

import numpy as np

from mmtline.data_tools.coco import index_coco, is_ignored, parse_flag
from mmtline.data_tools.importers.layout import TRAINVAL, find_split_in_name, find_split_in_path, get_directory_split
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.samples import (
    Annotation,
    Box,
    Label,
    LabelRecord,
    PhotoReference,
    compute_bounding_box,
    format_attributes,
    parse_number,
    parse_size,
)
from mmtline.data_tools.importers.source import Source
from mmtline.utils.errors import MmtlineError

_STANDARD_KEYS = frozenset({"id", "image_id", "category_id", "area", "iscrowd", "num_keypoints", "bbox_mode"})


def is_coco(document: object) -> bool:
    """Return whether decoded JSON is a COCO file with classes or without annotations, unlike a captions file."""
    if not isinstance(document, dict) or not isinstance(document.get("images"), list):
        return False
    return not any(isinstance(entry, dict) and "caption" in entry for entry in document.get("annotations") or [])


def read_coco_records(source: Source, file: Path, document: dict) -> list[LabelRecord]:
    """Return one record for each image of a COCO file."""
    if document.get("annotations") is None:
        for image in document["images"]:
            source.log.add(Event.UNANNOTATED_PHOTO, f"{image['file_name']} ({file})")
        return []
    index = index_coco(document)
    if index.duplicate_ids:
        raise MmtlineError(f"{source.root / file}: {index.duplicate_ids[0]}, so boxes are ambiguous. Export it again.")
    for description in index.dangling_references:
        source.log.add(Event.INVALID_ANNOTATION, f"{description} in {file}")
    if index.images and not document["annotations"]:
        source.log.add(Event.ASSUMED_BACKGROUND, file)
    _check_box_convention(source.root / file, index.images)
    if index.placeholder_category:
        source.log.add(Event.PLACEHOLDER_SUPERCATEGORY, f"{index.placeholder_category!r} in {file}")
    source.supercategories |= index.categories

    file_split = find_split_in_name(file.stem) or find_split_in_path(file.parent.parts)
    hint = _get_directory_hint(file)
    records = []
    for position, (image, entries) in enumerate(index.images):
        annotation = Annotation(
            declared_wh=parse_size(image.get("width"), image.get("height")),
            split=find_split_in_name(str(image.get("split") or image.get("subset") or "")) or file_split,
            group=str(image.get("group") or ""),
            has_unread_objects=position in index.incomplete_images,
        )
        for name, entry in entries:
            _add_label(source, annotation, name, entry, f"{name} {entry.get('id')} in {file}")
        records.append((PhotoReference(file, str(image["file_name"]), hint=hint), annotation))
    return records


def _get_directory_hint(file: Path) -> str:
    """Return the directory in which tools put a file's photos: `val2017` for `instances_val2017.json`."""
    name = file.stem.removeprefix("instances_")
    hint = name if get_directory_split(name) else find_split_in_name(name) or name
    return "" if find_split_in_name(hint) == TRAINVAL else hint


def _check_box_convention(path: Path, images: list[tuple[dict, list[tuple[str, dict]]]]) -> None:
    """Raise if the file's `bbox` values are corners, as their `area` or the photo's size shows."""
    rows = [
        [
            *map(parse_number, entry["bbox"]),
            parse_number(entry.get("area") or "nan"),
            *(side or np.inf for side in parse_size(image.get("width"), image.get("height"))),
        ]
        for image, entries in images
        for _, entry in entries
        if len(entry.get("bbox") or ()) == 4
    ]
    if not rows:
        return
    origins, extents, areas, photo_sizes = np.split(np.array(rows), [2, 4, 5], axis=1)
    if not ((origins < extents) & (extents <= photo_sizes + 1)).all():
        return
    has_corner_areas = np.isclose((extents - origins).prod(1), areas[:, 0], rtol=0.01).all()
    has_size_areas = np.isclose(extents.prod(1), areas[:, 0], rtol=0.01).all()
    overflow_count = (origins + extents > 1.1 * photo_sizes).any(1).sum()
    if (has_corner_areas and not has_size_areas) or overflow_count >= max(2, len(rows) / 4):
        raise MmtlineError(
            f"{path}: the bbox values seem to be x1, y1, x2, y2, such as {rows[0][:4]}. "
            "Convert them to COCO's x, y, width, height."
        )


def _add_label(source: Source, annotation: Annotation, name: str, entry: dict, description: str) -> None:
    box = _read_box(source, entry, description)
    if box is None:
        source.log.add(Event.INVALID_ANNOTATION, description)
        annotation.has_unread_objects = True
        return
    nested = entry["attributes"] if isinstance(entry.get("attributes"), dict) else {}
    attributes = format_attributes({key: entry[key] for key in entry if key not in _STANDARD_KEYS} | nested)
    rotation = parse_number(attributes.pop("rotation", "") or 0)
    is_crowd = is_ignored(entry)
    if parse_flag(entry.get("iscrowd")) and not is_crowd:
        source.log.add(Event.MASK_AS_OBJECT, description)
    if not _is_plain_rectangle(entry.get("segmentation"), box):
        rotation = 0  # the mask of a rotated ellipse keeps the attribute, but its pixels are already rotated
    annotation.labels.append(Label(name, box, is_crowd, attributes, rotation))


def _read_box(source: Source, entry: dict, description: str) -> Box | None:
    if entry.get("bbox"):
        x, y, width, height = map(parse_number, entry["bbox"])
        # A negative size is an error in the file, unlike a rectangle that was drawn backwards.
        return x, y, x + max(width, 0), y + max(height, 0)
    segmentation = entry.get("segmentation")
    if not segmentation:
        return None
    source.log.add(Event.BOUNDING_BOX, description)
    if isinstance(segmentation, list):
        return compute_bounding_box(np.hstack(segmentation))
    from pycocotools import mask

    if isinstance(segmentation["counts"], list):
        segmentation = mask.frPyObjects(segmentation, *segmentation["size"])
    x, y, width, height = mask.toBbox(segmentation).tolist()
    return x, y, x + width, y + height


def _is_plain_rectangle(segmentation: object, box: Box) -> bool:
    """Return whether a `segmentation` is absent or only repeats the corners of `box`."""
    if not segmentation or not isinstance(segmentation, list):
        return not segmentation
    points = np.hstack(segmentation).astype(float).reshape(-1, 1, 2)
    return bool((np.abs(points - np.reshape(box, (2, 2))).min(1) <= 1).all())
