"""CVAT for images 1.1. Crowd regions have the checkbox attribute `ignore`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from mmtline.data_tools.exporters.xml_files import write_xml
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.utils.files import write_json

_IGNORE_ATTRIBUTE = dict(name="ignore", mutable=False, input_type="checkbox", default_value="false", values=["false"])


def write_cvat(directory: Path, photos: Sequence[PhotoAnnotation], categories: Mapping[str, str]) -> None:
    """Write annotations.xml, and cvat_labels.json for the Raw tab of a task's label editor."""
    root = Element("annotations")
    SubElement(root, "version").text = "1.1"
    labels = SubElement(SubElement(SubElement(root, "meta"), "task"), "labels")
    for name in categories:
        label = SubElement(labels, "label")
        SubElement(label, "name").text = name
        attribute = SubElement(SubElement(label, "attributes"), "attribute")
        for key, value in (_IGNORE_ATTRIBUTE | dict(values="false")).items():
            SubElement(attribute, key).text = str(value)
    for image_id, photo in enumerate(photos):
        width, height = map(str, photo.size_wh)
        image = SubElement(root, "image", id=str(image_id), name=photo.file_name, width=width, height=height)
        for box, name, is_crowd in zip(photo.boxes.tolist(), photo.names, photo.crowd, strict=True):
            corners = {key: f"{value:.2f}" for key, value in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)}
            shape = SubElement(image, "box", corners, label=name, source="auto", occluded="0", z_order="0")
            SubElement(shape, "attribute", name="ignore").text = "true" if is_crowd else "false"
    write_xml(directory / "annotations.xml", root)
    label_specs = [dict(name=name, type="any", attributes=[_IGNORE_ATTRIBUTE]) for name in categories]
    write_json(directory / "cvat_labels.json", label_specs)
