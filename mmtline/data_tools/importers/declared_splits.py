"""Splits that are declared outside the label files: by lists of photos, and by a dataset YAML."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from mmtline.data_tools.importers.formats.yolo_config import DatasetConfig
from mmtline.data_tools.importers.layout import (
    TRAINVAL,
    find_split_in_name,
    get_directory_key,
    normalize_name,
    select_split,
)
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.matching import match_references
from mmtline.data_tools.importers.photo_index import PhotoIndex
from mmtline.data_tools.importers.samples import PhotoReference, Sample
from mmtline.data_tools.importers.source import Source
from mmtline.utils.files import read_text
from mmtline.utils.image_io import PHOTO_SUFFIXES

# PaddleDetection lists a photo and its label file on each line.
_LEADING_PHOTO = re.compile(rf"^(.*?(?:{'|'.join(map(re.escape, sorted(PHOTO_SUFFIXES)))}))\s.*", re.IGNORECASE)
# VOC's CLASS_train.txt lists every photo with -1, 0 or 1.
_CLASS_PRESENCE_LINE = re.compile(r"\S+\s+(-1|0|1)")
_OTHER_VOC_TASKS = ("Segmentation", "Layout", "Action")

LabelFiles = Mapping[Path, Path | None]


def merge_splits(name: str, first: str | None, second: str | None, log: ImportLog) -> str | None:
    """Return the split of a photo that is declared twice, and log it if the declarations contradict each other."""
    split = select_split(first, second)
    if first and second and first != second and {first, second} not in ({TRAINVAL, "train"}, {TRAINVAL, "val"}):
        log.add(Event.SPLIT_CONFLICT, f"{name}: {first} and {second}, kept in {split}")
    return split


def apply_declared_splits(
    source: Source, samples: Mapping[Path, Sample], label_files: LabelFiles, configs: Sequence[DatasetConfig]
) -> None:
    """Set the split of each sample that a YAML or a list names. This overrides the split of its directory.

    Args:
        source: The source of the samples.
        samples: By the photo's relative path.
        label_files: The photo of each label file that is named after one, or None if it is missing.
        configs: The source's dataset YAMLs.
    """
    declarations: list[tuple[Path, str]] = []
    lists: list[tuple[Path, str]] = []
    for config in configs:
        for split, entry in _iterate_split_entries(config, source.log):
            files, photos = _resolve_entry(source, config, entry, samples)
            lists += [(file, split) for file in files]
            declarations += [(photo, split) for photo in photos]
            if not files and not photos:
                source.log.add(Event.UNRESOLVED_SPLIT_ENTRY, f"{split}: {entry} ({config.path.name})")
    for file, split in lists:
        declarations += [(photo, split) for photo in _read_list(source, file, samples, label_files)]
    config_splits = dict(declarations)
    other_lists = []
    for file in set(source.get_files(".txt")) - label_files.keys() - {file for file, _ in lists}:
        list_split = find_split_in_name(file.stem)
        if list_split and file.parent.name not in _OTHER_VOC_TASKS:
            other_lists.append((file, list_split))
    for file, split in sorted(other_lists):
        photos = _read_list(source, file, samples, label_files)
        # A list that the YAML does not use may be left over from an earlier split.
        declarations += [(photo, split) for photo in photos if photo not in config_splits]

    splits: dict[Path, str | None] = {}
    for photo, split in declarations:
        splits[photo] = merge_splits(samples[photo].name, splits.get(photo), split, source.log)
    for photo, merged_split in splits.items():
        if merged_split != TRAINVAL or samples[photo].split not in ("train", "val"):
            samples[photo].split = merged_split


def _iterate_split_entries(config: DatasetConfig, log: ImportLog) -> Iterator[tuple[str, str]]:
    """Yield each entry once. YAMLs without a held-out set repeat the training entry as `val`."""
    split_by_entry: dict[str, str] = {}
    for split in ("train", TRAINVAL, "val", "test"):
        for entry in config.split_entries.get(split, []):
            first_split = split_by_entry.setdefault(posixpath.normpath(entry), split)
            if first_split == split:
                yield split, entry
            else:
                log.add(Event.SPLIT_CONFLICT, f"{entry}: {first_split} and {split}, kept in {first_split}")


def _resolve_entry(
    source: Source, config: DatasetConfig, entry: str, samples: Mapping[Path, Sample]
) -> tuple[list[Path], list[Path]]:
    """Return the list files and the photos that a YAML's split entry names.

    The entry may begin with directories of another machine, or with Roboflow's `../`, so its suffixes are tried in
    turn, below the YAML's directory and then below the source's.
    """
    entry = entry.replace("\\", "/")
    parts = PurePosixPath(posixpath.normpath(posixpath.join(config.root.replace("\\", "/"), entry))).parts
    entry_length = len([part for part in PurePosixPath(entry).parts if part != ".."])
    is_inside = config.path.parent.is_relative_to(source.root)
    bases = dict.fromkeys([config.path.parent.relative_to(source.root).as_posix() if is_inside else ".", "."])
    is_list = entry.lower().endswith(".txt")
    candidates = source.get_files(".txt") if is_list else samples
    names = {path: normalize_name(path.as_posix()) for path in candidates}
    for start in range(len(parts) + 1):
        suffix = parts[start:]
        if len(suffix) < entry_length and not get_directory_key(suffix):
            break  # `images` alone would match the photos of every split
        for base in bases:
            target = normalize_name(posixpath.normpath(posixpath.join(base, *suffix)))
            paths = [path for path, name in names.items() if _is_below(name, target)]
            if paths:
                return (paths, []) if is_list else ([], paths)
    return [], []


def _is_below(path: str, target: str) -> bool:
    if "*" in target:
        return fnmatch.fnmatchcase(path, target) or fnmatch.fnmatchcase(path, f"{target}/*")
    return target in (".", path) or path.startswith(f"{target}/")


def _read_list(source: Source, file: Path, samples: Mapping[Path, Sample], label_files: LabelFiles) -> list[Path]:
    """Return the photos of a list that has a path, or the stem of a label file, on each line."""
    lines = [line.strip() for line in read_text(source.root / file).splitlines() if line.strip()]
    if "_" in file.stem and file.parent.name == "Main" and all(map(_CLASS_PRESENCE_LINE.fullmatch, lines)):
        return []
    names = [_LEADING_PHOTO.sub(r"\1", line) for line in lines]
    references = [PhotoReference(file, name, hint=find_split_in_name(file.stem) or "") for name in names]
    photo_matches = match_references(PhotoIndex(source.photos), references)
    label_matches = match_references(PhotoIndex(label_files), references)
    photos = []
    for reference, photo_match, label_match in zip(references, photo_matches, label_matches, strict=True):
        photo = label_files[label_match.photo] if label_match.photo else photo_match.photo
        if photo and photo in samples:
            photos.append(photo)
        else:
            source.log.add(Event.UNRESOLVED_SPLIT_ENTRY, reference)
    return photos
