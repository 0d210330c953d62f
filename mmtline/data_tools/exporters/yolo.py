"""YOLO's text labels. The format has no flags, so a crowd region gets a class of its own."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from mmtline.data_tools.export_manifest import CROWD_SUFFIX
from mmtline.structures import box_ops
from mmtline.structures.annotations import PhotoAnnotation
from mmtline.utils.files import write_bytes


def write_yolo(directory: Path, photos: Sequence[PhotoAnnotation], categories: Mapping[str, str]) -> None:
    """Write a file below `labels/` for each photo, and the class names to data.yaml and classes.txt."""
    index_by_name = {name: index for index, name in enumerate(categories)}
    for photo in photos:
        boxes = np.hstack([box_ops.compute_centers(photo.boxes), box_ops.compute_sizes(photo.boxes)])
        lines = []
        for box, name, is_crowd in zip(boxes / np.tile(photo.size_wh, 2), photo.names, photo.crowd, strict=True):
            index = index_by_name.setdefault(name + CROWD_SUFFIX if is_crowd else name, len(index_by_name))
            lines.append(f"{index} {' '.join(f'{value:.8f}' for value in box)}\n")
        write_bytes((directory / "labels" / photo.file_name).with_suffix(".txt"), "".join(lines).encode())
    config = dict(path=".", names=dict(enumerate(index_by_name)))
    write_bytes(directory / "data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode())
    write_bytes(directory / "classes.txt", "".join(f"{name}\n" for name in index_by_name).encode())
