"""Writing samples as a detection dataset and a crop dataset."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path, PurePosixPath

import numpy as np

from mmtline.data_tools.coco import write_coco
from mmtline.data_tools.crops import encode_directory_name, get_source_photo, read_source_towers, write_crop_manifest
from mmtline.data_tools.importers.layout import normalize_name
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.samples import Sample
from mmtline.data_tools.photo_files import add_photo_file
from mmtline.structures.annotations import SPLITS, DatasetSplit, PhotoAnnotation
from mmtline.structures.bolt_roles import BOLT


class DatasetWriter:
    """Writes the files of one dataset directory.

    Args:
        directory: The new dataset.
        link: Whether to create symbolic links to image files instead of copies.
        temporary_directory: Files below it are always copied.
        log: Receives renamed files and empty splits.
    """

    def __init__(self, directory: Path, *, link: bool, temporary_directory: Path, log: ImportLog) -> None:
        self._directory = directory
        self._link = link
        self._temporary_directory = temporary_directory
        self._log = log
        self._name_counts: Counter[str] = Counter()

    def write_photos(self, samples: Sequence[Sample], bolt_classes: Collection[str]) -> None:
        """Write `images/` and a COCO file for each split. `bolt_classes` get the supercategory `bolt`."""
        class_names = sorted({label.name for sample in samples for label in sample.labels})
        categories = {name: BOLT if name in bolt_classes else "" for name in class_names}
        splits = {name: DatasetSplit(self._directory / f"{name}.json", [], categories) for name in SPLITS}
        for sample in samples:
            assert sample.split and sample.declared_wh
            photo = PhotoAnnotation(
                file_name=self._add_file(sample, "images"),
                size_wh=sample.declared_wh,
                boxes=np.array([label.box for label in sample.labels]).reshape(-1, 4),
                names=[label.name for label in sample.labels],
                crowd=np.array([label.is_crowd for label in sample.labels], bool),
                group=sample.group,
            )
            splits[sample.split].photos.append(photo)
        for name, split in splits.items():
            if split.photos:
                write_coco(split, "Imported by mmtline")
            elif samples:
                self._log.add(Event.EMPTY_SPLIT, name)

    def write_crops(self, samples: Sequence[Sample], context: float | None) -> None:
        """Write `SPLIT/CLASS/` directories, and the manifest if the crops' `context` is known."""
        for sample in samples:
            self._add_file(sample, f"{sample.split}/{encode_directory_name(str(sample.crop_class))}")
        if samples and context:
            towers = {get_source_photo(Path(sample.name), context): sample.group for sample in samples if sample.group}
            towers |= read_source_towers(sample.path for sample in samples)
            write_crop_manifest(self._directory, towers, context)

    def _add_file(self, sample: Sample, subdirectory: str) -> str:
        """Add the sample's file below `subdirectory`, and return its name there, numbered if it was taken."""
        path = PurePosixPath(sample.name)
        name = sample.name
        first_key = key = normalize_name(f"{subdirectory}/{name}")
        while self._name_counts[key]:
            self._name_counts[first_key] += 1
            name = str(path.with_stem(f"{path.stem}_{self._name_counts[first_key]}"))
            key = normalize_name(f"{subdirectory}/{name}")
        self._name_counts[key] = 1
        if name != sample.name:
            self._log.add(Event.RENAMED_FILE, f"{sample.name} to {name}")
        link = self._link and not sample.path.is_relative_to(self._temporary_directory)
        add_photo_file(sample.path, self._directory / subdirectory / name, link=link)
        return name
