"""Writing annotations for labelling tools. Each format expects the photos below `images/`, and imports again."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from mmtline.data_tools.coco import write_coco
from mmtline.data_tools.export_manifest import ExportManifest, write_export_manifest
from mmtline.data_tools.exporters.cvat import write_cvat
from mmtline.data_tools.exporters.label_studio import write_label_studio
from mmtline.data_tools.exporters.yolo import write_yolo
from mmtline.structures.annotations import DatasetSplit, PhotoAnnotation
from mmtline.utils.errors import MmtlineError


def _write_coco(directory: Path, photos: Sequence[PhotoAnnotation], categories: Mapping[str, str]) -> None:
    split = DatasetSplit(directory / "annotations.json", list(photos), dict(categories))
    write_coco(split, "Model-labelled by mmtline, for correction")


_WRITERS: dict[str, Callable[[Path, Sequence[PhotoAnnotation], Mapping[str, str]], None]] = {
    "cvat": write_cvat,
    "coco": _write_coco,
    "yolo": write_yolo,
    "label-studio": write_label_studio,
}


def write_labels(
    directory: Path, photos: Sequence[PhotoAnnotation], categories: Mapping[str, str], label_format: str
) -> None:
    """Write the label files of one format, and the manifest that restores what the format cannot hold.

    Args:
        directory: The export's directory.
        photos: In the order in which they should be labelled. No two may differ only in their extension.
        categories: The supercategory of every class that an annotator may assign.
        label_format: cvat, coco, yolo or label-studio.
    """
    if label_format not in _WRITERS:
        raise MmtlineError(f"label_format must be one of {list(_WRITERS)}, got {label_format!r}.")
    _WRITERS[label_format](directory, photos, categories)
    write_export_manifest(
        directory, ExportManifest(dict(categories), {photo.file_name: photo.group for photo in photos})
    )
