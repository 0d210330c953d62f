"""Writing XML files."""

from pathlib import Path
from xml.etree import ElementTree

from mmtline.utils.files import write_bytes


def write_xml(path: Path, root: ElementTree.Element) -> None:
    """Write an indented document in UTF-8, which needs no XML declaration."""
    ElementTree.indent(root)
    write_bytes(path, ElementTree.tostring(root, encoding="utf-8"))
