"""Recognizing the format of a source, and reading all its labels."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from mmtline.data_tools.coco import SCHEMA_ERRORS
from mmtline.data_tools.export_manifest import EXPORT_MANIFEST, RANKING_FILE, read_export_manifest
from mmtline.data_tools.importers.attributes import check_scores
from mmtline.data_tools.importers.class_directories import read_class_directories
from mmtline.data_tools.importers.declared_splits import apply_declared_splits
from mmtline.data_tools.importers.formats.coco import is_coco, read_coco_records
from mmtline.data_tools.importers.formats.cvat import read_cvat_records
from mmtline.data_tools.importers.formats.label_studio import is_label_studio, read_label_studio_records
from mmtline.data_tools.importers.formats.labelme import is_labelme, read_labelme_records
from mmtline.data_tools.importers.formats.voc import read_voc_records
from mmtline.data_tools.importers.formats.xml_files import read_xml
from mmtline.data_tools.importers.formats.yolo import (
    MAX_NORMALIZED_VALUE,
    find_yolo_files,
    read_yolo_records,
    read_yolo_schema,
)
from mmtline.data_tools.importers.formats.yolo_config import NAME_LISTS, find_dataset_configs
from mmtline.data_tools.importers.layout import find_split_in_name, get_directory_key, normalize_name
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.matching import Match, MatchLevel, match_references
from mmtline.data_tools.importers.photo_index import PhotoIndex
from mmtline.data_tools.importers.samples import Annotation, LabelRecord, PhotoReference, Sample
from mmtline.data_tools.importers.source import Source
from mmtline.structures.annotations import SPLITS
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import read_bytes, read_json

IMPORT_REPORT = "import-report.json"
CLASS_DIRECTORIES = "folders"

_READERS: dict[str, Callable[[Source, Path, Any], list[LabelRecord]]] = {
    "coco": read_coco_records,
    "voc": read_voc_records,
    "yolo": read_yolo_records,
    "labelme": read_labelme_records,
    "cvat": read_cvat_records,
    "label-studio": read_label_studio_records,
}
_JSON_FORMATS = {"labelme": is_labelme, "coco": is_coco, "label-studio": is_label_studio}
_XML_FORMATS = {"annotation": "voc", "annotations": "cvat"}
_LABEL_SUFFIXES = (".json", ".xml", ".txt", ".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx", ".xls", ".mat", ".pkl")
# Files that accompany labels and hold none: mmtline's own, Label Studio's, CVAT's and documentation.
_AUXILIARY_FILE = re.compile(r"(readme|licen[cs]e|citation).*|labelmap\.txt|notes\.json|label_config\.xml")
_AUXILIARY_NAMES = (IMPORT_REPORT, "crops.json", EXPORT_MANIFEST, RANKING_FILE, "cvat_labels.json", *NAME_LISTS)

LabelFiles = dict[str, list[tuple[Path, Any]]]


def read_source(source: Source, label_format: str | None, min_score: float | None) -> list[Sample]:
    """Read all labels of a source and match them to its photos.

    Args:
        source: The directory or file.
        label_format: Selects one format, or `CLASS_DIRECTORIES`; None requires that there is only one.
        min_score: Must be given if the labels are predictions.

    Returns:
        One sample for each matched record, background photo and crop.
    """
    if label_format == CLASS_DIRECTORIES:
        return read_class_directories(source, source.photos)
    files_by_format = _find_label_files(source, label_format)
    if len(files_by_format) > 1:
        examples = ", ".join(f"{name} ({files[0][0]})" for name, files in files_by_format.items())
        raise MmtlineError(f"{source.root} holds labels in several formats: {examples}. Choose one with --format.")
    if files_by_format:
        ((found_format, files),) = files_by_format.items()
        return _read_label_files(source, found_format, files, min_score)
    if label_format:
        raise MmtlineError(f"{source.root} holds no {label_format} labels. Omit --format, or name another directory.")
    unknown_files = [file for file in source.get_files(*_LABEL_SUFFIXES) if not _is_auxiliary(file)]
    if unknown_files and source.photos and not source.is_crop_dataset:
        raise MmtlineError(
            f"{source.root / unknown_files[0]} is in no label format that mmtline reads ({', '.join(_READERS)}). "
            f"Export the labels in one of these. If the directories are the classes, pass --format {CLASS_DIRECTORIES}."
        )
    return read_class_directories(source, source.photos)


def _is_auxiliary(file: Path) -> bool:
    return file.name.lower() in _AUXILIARY_NAMES or bool(_AUXILIARY_FILE.fullmatch(file.name.lower()))


def _find_label_files(source: Source, label_format: str | None) -> LabelFiles:
    """Return the path and parsed content of each label file, by format."""
    files_by_format: LabelFiles = defaultdict(list)
    photo_stems = {photo.with_suffix("") for photo in source.photos}
    for file in source.get_files(".json", ".xml"):
        is_json = file.suffix.lower() == ".json"
        possible_formats = _JSON_FORMATS.keys() if is_json else _XML_FORMATS.values()
        has_photo = file.with_suffix("") in photo_stems
        if (_is_auxiliary(file) and not has_photo) or label_format not in (None, *possible_formats):
            continue
        content = read_json(source.root / file) if is_json else read_xml(source.root / file)
        if is_json:
            found_format = next((name for name, is_format in _JSON_FORMATS.items() if is_format(content)), None)
        else:
            found_format = _XML_FORMATS.get(content.tag)
        if found_format and label_format in (None, found_format):
            files_by_format[found_format].append((file, content))
        elif found_format is None and has_photo:
            raise MmtlineError(
                f"{source.root / file} has a photo's name, but is in no known format. Export it again, or remove it."
            )
    if label_format in (None, "yolo"):
        yolo_files = find_yolo_files(source)
        if yolo_files:
            schema = None if files_by_format else read_yolo_schema(source, find_dataset_configs(source))
            files_by_format["yolo"] = [(file, schema) for file in yolo_files]
    return files_by_format


def _read_label_files(
    source: Source, label_format: str, files: Sequence[tuple[Path, Any]], min_score: float | None
) -> list[Sample]:
    records = [record for file, content in files for record in _read_label_file(source, label_format, file, content)]
    check_scores(source, records, min_score, is_yolo=label_format == "yolo")
    references = [reference for reference, _ in records]
    matches = match_references(PhotoIndex(source.photos), references)
    _log_matches(source, references, matches)
    photo_samples = [
        (match.photo, source.create_sample(match.photo, annotation))
        for (_, annotation), match in zip(records, matches, strict=True)
        if match.photo
    ]

    label_files = {file for file, _ in files}
    other_files = [file for file in source.get_files(*_LABEL_SUFFIXES) if file not in label_files]
    unknown_files = [file for file in other_files if not _is_auxiliary(file) and not _is_split_list(file)]
    for file in unknown_files:
        source.log.add(Event.UNKNOWN_FILE, file)
    labelled_photos = {photo for photo, _ in photo_samples}
    unlabelled_photos = [photo for photo in source.photos if photo not in labelled_photos]
    crops = {photo for photo in unlabelled_photos if source.is_crop_dataset and photo.parts[0] in SPLITS}
    unlabelled_photos = [photo for photo in unlabelled_photos if photo not in crops]
    for photo in _select_background_photos(source, unlabelled_photos, references, matches, unknown_files):
        photo_samples.append((photo, source.create_sample(photo, Annotation())))

    photo_by_label_file = {
        reference.label_file: match.photo
        for reference, match in zip(references, matches, strict=True)
        if reference.is_named_after_photo
    }
    configs = find_dataset_configs(source) if label_format == "yolo" else []
    apply_declared_splits(source, dict(photo_samples), photo_by_label_file, configs)
    _restore_export_metadata(source, photo_samples)
    return [sample for _, sample in photo_samples] + (read_class_directories(source, sorted(crops)) if crops else [])


def _is_split_list(file: Path) -> bool:
    return file.suffix.lower() == ".txt" and ("ImageSets" in file.parts or find_split_in_name(file.stem) is not None)


def _read_label_file(source: Source, label_format: str, file: Path, content: Any) -> list[LabelRecord]:
    try:
        records = _READERS[label_format](source, file, content)
    except SCHEMA_ERRORS as error:
        raise MmtlineError(
            f"{source.root / file} is not valid {label_format} ({type(error).__name__}: {error}). "
            "Correct it, or export it again."
        ) from error
    pixel_annotations = [annotation for _, annotation in records if not annotation.is_normalized]
    coordinates = [value for annotation in pixel_annotations for label in annotation.labels for value in label.box]
    if any(value % 1 for value in coordinates) and all(value <= MAX_NORMALIZED_VALUE for value in coordinates):
        raise MmtlineError(
            f"{source.root / file} seems to be in fractions of the photo, as no coordinate exceeds "
            f"{MAX_NORMALIZED_VALUE}. The {label_format} format is in pixels: multiply by the photo's width and height."
        )
    return records


def _log_matches(source: Source, references: Sequence[PhotoReference], matches: Sequence[Match]) -> None:
    inexact_matches: dict[tuple, str] = {}
    for reference, match in zip(references, matches, strict=True):
        if not match.candidates:
            source.log.add(Event.MISSING_PHOTO, reference)
        elif match.photo is None:
            source.log.add(Event.AMBIGUOUS_PHOTO, f"{reference}: {' or '.join(map(str, match.candidates[:3]))}")
        elif match.level >= MatchLevel.COMMON_BASE:
            # One example stands for all labels of a pair of directories.
            directory = None if match.level == MatchLevel.COMMON_BASE else match.photo.parent
            key = (reference.label_file.parent, directory, match.level)
            inexact_matches.setdefault(key, f"{reference} to {match.photo}")
    for description in inexact_matches.values():
        source.log.add(Event.INEXACT_MATCH, description)


def _select_background_photos(
    source: Source,
    photos: Sequence[Path],
    references: Sequence[PhotoReference],
    matches: Sequence[Match],
    unknown_files: Sequence[Path],
) -> list[Path]:
    """Return the unlabelled `photos` that certainly have no object, and log the others as left out.

    Tools that write one label file for each photo write none if the photo has no box. So such a photo is background if
    it is among labelled ones, and no unmatched or unread label could be its own.
    """
    photo_directories = defaultdict(set)
    for reference, match in zip(references, matches, strict=True):
        if reference.is_named_after_photo and match.photo:
            photo_directories[reference.label_file.parent].add(match.photo.parent)
    labelled_directories = set().union(*photo_directories.values())
    unmatched_directories = {
        reference.label_file.parent for reference, match in zip(references, matches, strict=True) if not match.photo
    }
    # An unmatched label file belongs to the photo directories of its siblings, or else to the one with its key.
    uncertain_directories = set().union(*(photo_directories.get(parent, ()) for parent in unmatched_directories))
    uncertain_keys = {get_directory_key(parent.parts) for parent in unmatched_directories}
    uncertain_photos = {photo for match in matches for photo in match.candidates}
    label_names = {
        (get_directory_key(file.parent.parts), normalize_name(file.stem)) for file in source.get_files(*_LABEL_SUFFIXES)
    }
    mentioned_names = _find_mentioned_names(source, unknown_files) if labelled_directories and photos else set()

    background_photos = []
    for photo in photos:
        key = get_directory_key(photo.parent.parts)
        names = {normalize_name(photo.stem), normalize_name(photo.name)}
        is_uncertain = photo in uncertain_photos or photo.parent in uncertain_directories or key in uncertain_keys
        if photo.parent not in labelled_directories:
            source.log.add(Event.UNLISTED_PHOTO, photo)
        elif is_uncertain or names & mentioned_names or any((key, name) in label_names for name in names):
            source.log.add(Event.UNREAD_LABELS, photo)
        else:
            source.log.add(Event.BACKGROUND_PHOTO, photo)
            background_photos.append(photo)
    return background_photos


def _find_mentioned_names(source: Source, files: Sequence[Path]) -> set[str]:
    """Return the stems of `files`, and each cell or path component in them, any of which may be a photo's name."""
    names = {normalize_name(file.stem) for file in files}
    for file in files:
        text = normalize_name(read_bytes(source.root / file).decode(errors="replace"))
        names.update(cell.strip() for cell in re.split(r"[\"'<>,;/\\\t\r\n]", text))
        names.update(re.split(r"[\s/\\]", text))
    return names


def _restore_export_metadata(source: Source, photo_samples: Sequence[tuple[Path, Sample]]) -> None:
    """Restore the towers and supercategories that `mmtline data export` stored beside the labels."""
    for directory in (source.root, source.photo_root, source.photo_root.parent):
        if (directory / EXPORT_MANIFEST).is_file():
            manifest = read_export_manifest(directory)
            source.supercategories = manifest.categories | {
                name: parent for name, parent in source.supercategories.items() if parent
            }
            groups = {directory / "images" / file_name: group for file_name, group in manifest.groups.items()}
            for _, sample in photo_samples:
                sample.group = groups.get(sample.path, sample.group)
            return
