"""CVAT for images."""

from pathlib import Path
from xml.etree.ElementTree import Element

from mmtline.data_tools.importers.layout import find_split_in_name
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.samples import (
    Annotation,
    Box,
    Label,
    LabelRecord,
    PhotoReference,
    compute_bounding_box,
    parse_number,
    parse_size,
)
from mmtline.data_tools.importers.source import Source
from mmtline.utils.errors import MmtlineError


def read_cvat_records(source: Source, file: Path, root: Element) -> list[LabelRecord]:
    """Return one record for each image of a task, job or project export."""
    if root.find("track") is not None:
        raise MmtlineError(f"{source.root / file} holds video tracks. Export it as 'CVAT for images'.")
    task_subset = (root.findtext("meta/task/subset") or root.findtext("meta/job/subset") or "").strip()
    records = []
    for image in root.iterfind("image"):
        name = image.attrib["name"]
        subset = image.get("subset", "")
        annotation = Annotation(
            declared_wh=parse_size(image.get("width"), image.get("height")),
            split=find_split_in_name(subset or task_subset) or find_split_in_name(file.stem),
        )
        for shape in image:
            _add_label(source, annotation, shape, f"{shape.tag} {shape.get('label', '')} on {name}")
        records.append((PhotoReference(file, name, subset=subset, hint=task_subset), annotation))
    return records


def _add_label(source: Source, annotation: Annotation, shape: Element, description: str) -> None:
    if shape.tag in ("tag", "points", "skeleton"):
        source.log.add(Event.IMAGE_TAG if shape.tag == "tag" else Event.POINT_SHAPE, description)
        annotation.has_skipped_shapes = True
        return
    box = _read_box(shape)
    if box is None:
        source.log.add(Event.UNSUPPORTED_SHAPE, description)
        annotation.has_unread_objects = True
        return
    if shape.tag not in ("box", "ellipse") or (shape.tag == "ellipse" and not parse_number(shape.get("rotation", 0))):
        source.log.add(Event.BOUNDING_BOX, description)
    attributes = {name: value for name, value in shape.items() if name in ("occluded", "score")}
    attributes |= {child.attrib["name"]: (child.text or "").strip() for child in shape.iterfind("attribute")}
    group_id = shape.get("group_id", "0")
    annotation.labels.append(
        Label(
            shape.get("label", ""),
            box,
            attributes=attributes,
            rotation=parse_number(shape.get("rotation", 0)) if shape.tag in ("box", "ellipse") else 0,
            is_ellipse=shape.tag == "ellipse",
            group_id="" if group_id == "0" else group_id,
        )
    )


def _read_box(shape: Element) -> Box | None:
    def read_numbers(*names: str) -> Box:
        return tuple(parse_number(shape.attrib[name]) for name in names)

    if shape.tag == "box":
        return read_numbers("xtl", "ytl", "xbr", "ybr")
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = read_numbers("cx", "cy", "rx", "ry")
        return x - radius_x, y - radius_y, x + radius_x, y + radius_y
    if shape.tag == "mask":
        left, top, width, height = read_numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    if shape.tag in ("polygon", "polyline"):
        return compute_bounding_box([point.split(",") for point in shape.attrib["points"].split(";")])
    return None
