"""defects.kml: the work order as placemarks for a map application."""

import html
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from mmtline.report.work_items import WorkItem
from mmtline.utils.text import escape_control_characters

_NAMESPACE = "http://www.opengis.net/kml/2.2"
# aabbggrr
_SEVERITY_COLORS = {"critical": "ff2010c0", "major": "ff0080ff", "minor": "ff00d7ff", "": "ff202dd9"}


def write_kml(path: Path, items: Sequence[WorkItem]) -> None:
    """Write one placemark for each of `items`, numbered as in the work order. One without coordinates has no point."""
    root = ElementTree.Element("kml", xmlns=_NAMESPACE)
    document = ElementTree.SubElement(root, "Document")
    _add_text(document, "name", "Work order")
    for number, item in enumerate(items, 1):
        placemark = ElementTree.SubElement(document, "Placemark")
        _add_text(placemark, "name", f"{number}. {item.tower}: {item.title}")
        details = {
            "Severity": item.severity,
            "Position": item.position,
            "Note": " ".join(item.note.splitlines()),
            "Photo": f"{item.photo} {item.date}".strip(),
            "Coordinates": item.coordinates_of,
        }
        # Map applications render a description as HTML.
        lines = [html.escape(f"{name}: {value}") for name, value in details.items() if value]
        _add_text(placemark, "description", "<br>".join(lines))
        icon_style = ElementTree.SubElement(ElementTree.SubElement(placemark, "Style"), "IconStyle")
        _add_text(icon_style, "color", _SEVERITY_COLORS[item.severity])
        if item.coordinates:
            latitude, longitude = item.coordinates
            _add_text(ElementTree.SubElement(placemark, "Point"), "coordinates", f"{longitude:.7f},{latitude:.7f}")
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)


def _add_text(parent: ElementTree.Element, tag: str, text: str) -> None:
    ElementTree.SubElement(parent, tag).text = escape_control_characters(text)  # XML 1.0 cannot hold them
