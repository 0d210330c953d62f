"""Pascal VOC, with the additions of roLabelImg and CVAT, and LabelMe's XML, which has the same root element."""

import math
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

from mmtline.data_tools.coco import parse_flag
from mmtline.data_tools.importers.formats.xml_files import get_text
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.samples import (
    Annotation,
    Label,
    LabelRecord,
    PhotoReference,
    compute_bounding_box,
    parse_number,
    parse_size,
)
from mmtline.data_tools.importers.source import Source

_STANDARD_TAGS = frozenset({"name", "type", "attributes", "id", "date", "deleted", "verified"})


def read_voc_records(source: Source, file: Path, root: Element) -> list[LabelRecord]:
    """Return the record of the one photo that a VOC file describes. Coordinates are taken as 0-based."""
    annotation = Annotation(
        declared_wh=parse_size(
            get_text(root, "size/width") or get_text(root, "imagesize/ncols"),
            get_text(root, "size/height") or get_text(root, "imagesize/nrows"),
        )
    )
    for element in root.iter():
        if element.tag not in ("object", "part") or parse_flag(get_text(element, "deleted")):
            continue
        description = f"{get_text(element, 'name')} in {file}"
        label = _read_label(source, element, description)
        if label is None:
            source.log.add(Event.UNSUPPORTED_SHAPE, description)
            annotation.has_unread_objects = True
            continue
        if element.tag == "part":
            source.log.add(Event.PART_AS_OBJECT, description)
        annotation.labels.append(label)
    stated_path = PureWindowsPath(get_text(root, "path"))
    hint = stated_path.parent.as_posix() if stated_path.parent.name else get_text(root, "folder")
    name = get_text(root, "filename") or stated_path.name
    return [(PhotoReference(file, name, is_named_after_photo=True, hint=hint), annotation)]


def _read_attributes(element: Element) -> dict[str, str]:
    """Collect leaf elements, CVAT's name and value pairs, and LabelMe's `name=value, ...` text."""
    leaves = [child for child in [*element, *element.iterfind("actions/*")] if len(child) == 0]
    attributes = {child.tag: (child.text or "").strip() for child in leaves if child.tag not in _STANDARD_TAGS}
    for child in element.iterfind("attributes/*"):
        if len(child):
            attributes[get_text(child, "name")] = get_text(child, "value")
        else:
            attributes[child.tag] = (child.text or "").strip()
    for pair in filter(None, get_text(element, "attributes").split(",")):
        name, separator, value = pair.partition("=")
        attributes[name.strip()] = value.strip() if separator else "true"
    return attributes


def _read_numbers(element: Element, *tags: str) -> list[float]:
    return [parse_number(get_text(element, tag)) for tag in tags]


def _read_label(source: Source, element: Element, description: str) -> Label | None:
    name = get_text(element, "name")
    attributes = _read_attributes(element)
    rotation = parse_number(attributes.pop("rotation", "") or 0)
    for path in ("robndbox", "bndbox", "segm/box", "polygon"):
        shape = element.find(path)
        if shape is None or len(shape) == 0:
            continue
        if path == "robndbox":
            x, y, width, height, angle = _read_numbers(shape, "cx", "cy", "w", "h", "angle")
            box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            return Label(name, box, attributes=attributes, rotation=math.degrees(angle))
        if path != "polygon":
            corners = tuple(_read_numbers(shape, "xmin", "ymin", "xmax", "ymax"))
            return Label(name, corners, attributes=attributes, rotation=rotation if path == "bndbox" else 0)
        # The vertices are <pt><x/><y/></pt> in LabelMe, and <x1/><y1/><x2/>... elsewhere.
        coordinates = [parse_number(child.text) for child in shape.iter() if child.tag[0] in "xy"]
        if get_text(element, "type") != "bounding_box":
            source.log.add(Event.BOUNDING_BOX, description)
            rotation = 0
        return Label(name, compute_bounding_box(coordinates), attributes=attributes, rotation=rotation)
    return None
