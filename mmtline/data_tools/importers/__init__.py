"""`mmtline data import`: converting labels from other tools to a dataset that is safe to train on."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmtline.data_tools.importers.attributes import resolve_attributes
from mmtline.data_tools.importers.classes import apply_class_map, create_class_map, resolve_crowd_classes
from mmtline.data_tools.importers.discovery import IMPORT_REPORT, read_source
from mmtline.data_tools.importers.formats.yolo_config import find_dataset_root
from mmtline.data_tools.importers.from_verdicts import VerdictImporter
from mmtline.data_tools.importers.geometry import is_in_stored_frame, normalize_boxes
from mmtline.data_tools.importers.log import Event, ImportLog
from mmtline.data_tools.importers.merging import apply_later_sources, pool_samples
from mmtline.data_tools.importers.photo_properties import PhotoProperties, read_photo_properties
from mmtline.data_tools.importers.samples import Sample
from mmtline.data_tools.importers.source import Source
from mmtline.data_tools.importers.split_assignment import assign_splits
from mmtline.data_tools.importers.writing import DatasetWriter
from mmtline.slicing.crops import CROP_CONTEXT
from mmtline.structures.bolt_roles import BOLT, normalize_class_name
from mmtline.structures.verdicts import is_verdicts_file, read_verdicts
from mmtline.utils.errors import MmtlineError, format_list
from mmtline.utils.files import create_directory_atomically, read_json, write_json
from mmtline.utils.progress import ProgressCallback, hide_progress


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """The options of `mmtline data import`.

    Attributes:
        label_format: The format to read if a source holds several; "folders" for class directories.
        rename: The new name of each class; "" drops it.
        class_attributes: The attributes whose value becomes part of the class name.
        min_score: The minimum score of a prediction that is imported as a label.
        frame: "upright" or "stored": the pixels that boxes refer to, where the declared size does not tell.
        photos_directory: The photos of verdicts, and of sources that contain none.
        link: Whether to create symbolic links to the photos instead of copies.
        seed: Determines the splits of photos that have no declared one.
    """

    label_format: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    class_attributes: Sequence[str] = ()
    min_score: float | None = None
    frame: str | None = None
    photos_directory: Path | None = None
    link: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.seed < 0:
            raise MmtlineError(f"seed must not be negative, got {self.seed}.")
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise MmtlineError(f"min_score must be in [0, 1], got {self.min_score}.")


@dataclass(frozen=True)
class ImportResult:
    """What an import wrote.

    Attributes:
        photo_counts: By split.
        box_counts: By split and class, without crowd regions.
        crowd_count: The number of crowd regions.
        crop_counts: By split and class.
        log: All that was repaired, assumed or left out.
    """

    photo_counts: Counter[str]
    box_counts: Counter[tuple[str, str]]
    crowd_count: int
    crop_counts: Counter[tuple[str, str]]
    log: ImportLog


def import_labels(
    paths: Sequence[Path],
    output_directory: Path,
    options: ImportOptions | None = None,
    progress: ProgressCallback = hide_progress,
) -> ImportResult:
    """Convert labels to a detection dataset, a crop dataset or both.

    Args:
        paths: Directories, label files, dataset YAMLs and verdicts files. They are never changed.
        output_directory: Must not exist or be empty. It appears only when it is complete.
        options: By default `ImportOptions()`.
        progress: Wraps the reading of the photos.

    Returns:
        The counts of the new dataset, and the log that its import-report.json holds.
    """
    options = options or ImportOptions()
    for path in paths:
        if output_directory.resolve().is_relative_to(path.resolve()):
            raise MmtlineError(f"{output_directory} is inside the source {path}. Choose another output directory.")
    log = ImportLog()
    with create_directory_atomically(output_directory) as directory, tempfile.TemporaryDirectory() as temporary_name:
        verdict_paths = [path for path in paths if _is_verdicts_path(path)]
        sources = [
            Source(path, log, find_dataset_root(path), options.photos_directory)
            for path in paths
            if path not in verdict_paths
        ]
        samples, properties, supercategories = _read_sources(sources, options, log, progress)
        contexts = {sources[sample.source_index].crop_context for sample in samples if sample.crop_class}
        if verdict_paths:
            review = read_verdicts(verdict_paths)
            importer = VerdictImporter(review, samples, properties, Path(temporary_name), log)
            samples = importer.apply_verdicts(options.photos_directory)
            supercategories |= dict.fromkeys(review.bolt_labels, BOLT)
            if any(sample.path.is_relative_to(temporary_name) for sample in samples):
                contexts.add(CROP_CONTEXT)
        if len(contexts) > 1:
            raise MmtlineError(
                f"The crops of {', '.join(map(str, paths))} differ in context, which is "
                f"{' and '.join(sorted(str(context or 'unknown') for context in contexts))}. Import them separately."
            )

        class_map = create_class_map(samples, options.rename, log)
        samples = apply_class_map(samples, class_map, log)
        if not samples:
            reasons = [f"{heading}: {item}" for heading, items in log.to_dict().items() for item in items]
            raise MmtlineError(
                f"Nothing in {paths[0]} could be imported. If its photos are elsewhere, pass --photos."
                f"{format_list(reasons)}"
            )
        photos, crops = _split_samples(samples, properties, options.seed, log)

        bolt_classes = {class_map[name] for name in class_map if _has_bolt_parent(name, supercategories)}
        writer = DatasetWriter(directory, link=options.link, temporary_directory=Path(temporary_name), log=log)
        writer.write_photos(photos, bolt_classes)
        writer.write_crops(crops, next(iter(contexts), None))
        write_json(directory / IMPORT_REPORT, log.to_dict())
    crowd_count = sum(label.is_crowd for photo in photos for label in photo.labels)
    photo_counts = Counter(str(photo.split) for photo in photos)
    return ImportResult(photo_counts, _count_objects(photos), crowd_count, _count_objects(crops), log)


def _is_verdicts_path(path: Path) -> bool:
    return path.suffix.lower() == ".json" and path.is_file() and is_verdicts_file(read_json(path))


def _has_bolt_parent(name: str, supercategories: Mapping[str, str]) -> bool:
    return normalize_class_name(supercategories.get(name, "")) == BOLT


def _count_objects(samples: Sequence[Sample]) -> Counter[tuple[str, str]]:
    return Counter((str(sample.split), name) for sample in samples for name in sample.class_names)


def _read_sources(
    sources: Sequence[Source], options: ImportOptions, log: ImportLog, progress: ProgressCallback
) -> tuple[list[Sample], dict[Path, PhotoProperties], dict[str, str]]:
    """Return one sample for each usable photo and crop, the properties of their files, and the supercategories."""
    samples = []
    supercategories: dict[str, str] = {}
    for source_index, source in enumerate(sources):
        for sample in read_source(source, options.label_format, options.min_score):
            sample.source_index = source_index
            samples.append(sample)
        supercategories = {name: parent for name, parent in source.supercategories.items() if parent} | supercategories
    resolve_attributes(samples, supercategories, options.class_attributes, options.min_score, log)
    resolve_crowd_classes(samples, log)

    properties = read_photo_properties((sample.path for sample in samples), log, progress)
    samples = [sample for sample in samples if sample.path in properties]
    # One labelling tool that ignores EXIF orientation does so for its whole source.
    stored_sources = {
        sample.source_index for sample in samples if is_in_stored_frame(sample, properties[sample.path].geometry)
    }
    unusable_paths = set()
    for sample in samples:
        assume_stored_frame = options.frame == "stored" if options.frame else sample.source_index in stored_sources
        if not sample.crop_class and not normalize_boxes(
            sample, properties[sample.path].geometry, assume_stored_frame, log
        ):
            unusable_paths.add(sample.path)
    samples = pool_samples([sample for sample in samples if sample.path not in unusable_paths], log)
    return (
        apply_later_sources(samples, [source.supercategories for source in sources], log),
        properties,
        supercategories,
    )


def _split_samples(
    samples: Sequence[Sample], properties: Mapping[Path, PhotoProperties], seed: int, log: ImportLog
) -> tuple[list[Sample], list[Sample]]:
    """Assign the splits, and return the photos and the crops. A verdict's crop follows its photo."""
    photos = [sample for sample in samples if not sample.crop_class]
    crops = [sample for sample in samples if sample.crop_class]
    assign_splits(photos, [properties[photo.path].descriptor for photo in photos], seed, log)
    split_by_origin = {photo.origin: photo.split for photo in photos if photo.origin}
    for crop in crops:
        crop.split = split_by_origin.get(crop.origin, crop.split)
    assign_splits(crops, [properties[crop.path].descriptor for crop in crops], seed, log)
    return photos, crops


__all__ = ["IMPORT_REPORT", "Event", "ImportLog", "ImportOptions", "ImportResult", "import_labels"]
