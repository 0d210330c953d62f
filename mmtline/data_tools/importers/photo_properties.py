"""What an import needs to know about each image file."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmtline.data_tools.duplicates import compute_image_descriptor
from mmtline.data_tools.importers.geometry import ExifGeometry
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.utils.image_io import PhotoError, check_photo, get_orientation, open_photo
from mmtline.utils.progress import ProgressCallback, hide_progress


class PhotoProperties(NamedTuple):
    """A file's size and orientation, and its descriptor for finding duplicates."""

    geometry: ExifGeometry
    descriptor: np.ndarray


def read_photo_properties(
    paths: Iterable[Path], log: ImportLog, progress: ProgressCallback = hide_progress
) -> dict[Path, PhotoProperties]:
    """Return the properties of each readable file of `paths`, and log the others."""
    unique_paths = list(dict.fromkeys(paths))
    properties = {}
    with ThreadPoolExecutor(4) as pool:
        results = progress(pool.map(_read_properties, unique_paths), len(unique_paths))
        for path, result in zip(unique_paths, results, strict=True):
            if isinstance(result, PhotoError):
                log.add(Event.UNREADABLE_PHOTO, result)
            else:
                properties[path] = result
    return properties


def _read_properties(path: Path) -> PhotoProperties | PhotoError:
    try:
        with open_photo(path) as image:
            orientation = get_orientation(image)
        return PhotoProperties(ExifGeometry(check_photo(path), orientation), compute_image_descriptor(path))
    except PhotoError as error:
        return error
