"""`mmtline data check`: finding what would invalidate or weaken a training run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mmtline.data_tools.coco import count_boxes, find_photo_errors, find_spelling_errors, read_coco
from mmtline.data_tools.crops import list_crops
from mmtline.data_tools.duplicates import compute_image_descriptor, find_duplicate_pairs, is_same_picture
from mmtline.structures.annotations import SPLITS, DatasetSplit
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import PhotoError
from mmtline.utils.progress import ProgressCallback, hide_progress


@dataclass
class ValidationReport:
    """The result of `validate_dataset`.

    Attributes:
        splits: The COCO files; empty for a crop dataset.
        counts: Objects or crops, by split and class.
        errors: Problems that give a wrong result. The command calls them faults.
        warnings: Problems that give a weak result. The command calls them doubts.
    """

    splits: list[DatasetSplit] = field(default_factory=list)
    counts: Counter[tuple[str, str]] = field(default_factory=Counter)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def class_names(self) -> list[str]:
        return sorted({name for _, name in self.counts})

    @property
    def crowd_count(self) -> int:
        return sum(int(photo.crowd.sum()) for split in self.splits for photo in split.photos)

    def format_problems(self) -> list[str]:
        """Return the lines of check.txt."""
        return [f"fault: {error}" for error in self.errors] + [f"doubt: {warning}" for warning in self.warnings]


def validate_dataset(root: Path, progress: ProgressCallback = hide_progress) -> ValidationReport:
    """Check the detection dataset in `root`, or its crop dataset if it has no COCO file.

    Args:
        root: The dataset directory.
        progress: Wraps the reading of the image files.

    Returns:
        The counts and all problems. Only a directory that holds no dataset raises `MmtlineError`.
    """
    annotation_files = [root / f"{name}.json" for name in SPLITS]
    report = ValidationReport(splits=[read_coco(path) for path in annotation_files if path.is_file()])
    files: list[tuple[Path, str]] = []
    reported_paths: set[Path] = set()
    if report.splits:
        report.counts = count_boxes(report.splits)
        for split in report.splits:
            files += [(split.get_photo_path(photo), split.path.stem) for photo in split.photos]
            photo_errors = find_photo_errors(split)
            reported_paths.update(photo_errors)
            report.errors += [f"{split.path.name}: {error}" for error in [*split.errors, *photo_errors.values()]]
            report.warnings += [f"{split.path.name}: {text}" for text in split.warnings + _find_repeated_boxes(split)]
        report.warnings += _find_shared_groups(report.splits)
    else:
        for split_name in (name for name in SPLITS if (root / name).is_dir()):
            crops = list_crops(root, split_name)
            files += [(path, split_name) for path, _ in crops]
            report.counts.update((split_name, class_name) for _, class_name in crops)
    if not files:
        raise MmtlineError(
            f"{root} has neither train.json nor train/CLASS/ images. Create a dataset with: mmtline data import"
        )
    report.errors += find_spelling_errors(report.class_names)
    _check_leaks(report, files, reported_paths, progress)
    _check_class_coverage(report, {split_name for _, split_name in files})
    return report


def _find_repeated_boxes(split: DatasetSplit) -> list[str]:
    descriptions = []
    for photo in split.photos:
        counts = Counter(zip(photo.names, map(tuple, photo.boxes.round().tolist()), strict=True))
        for (name, box), count in counts.items():
            if count > 1:
                descriptions.append(f"{photo.file_name} has the {name} box {list(box)} {count} times")
    return descriptions


def _find_shared_groups(splits: Sequence[DatasetSplit]) -> list[str]:
    splits_by_group = defaultdict(set)
    for split in splits:
        for photo in split.photos:
            splits_by_group[photo.group].add(split.path.stem)
    return [
        f"the group {group!r} is in {' and '.join(sorted(split_names))}"
        for group, split_names in splits_by_group.items()
        if group and len(split_names) > 1
    ]


def _check_leaks(
    report: ValidationReport,
    files: Sequence[tuple[Path, str]],
    reported_paths: Collection[Path],
    progress: ProgressCallback,
) -> None:
    """Report copies and similar photos across splits, and unreadable files other than `reported_paths`."""
    readable_files = []
    descriptors = []
    for path, split_name in progress(files, len(files)):
        try:
            descriptors.append(compute_image_descriptor(path))
            readable_files.append((path, split_name))
        except PhotoError as error:
            if path not in reported_paths:
                report.errors.append(str(error))
    for pair in find_duplicate_pairs(descriptors):
        (first_path, first_split), (second_path, second_split) = (readable_files[index] for index in pair)
        if first_split == second_split:
            continue
        first, second = f"{first_path} in {first_split}", f"{second_path} in {second_split}"
        if is_same_picture(first_path, second_path):
            report.errors.append(f"leak: {first} is the same picture as {second}")
        else:
            report.warnings.append(f"{first} has the same viewpoint as {second}")


def _check_class_coverage(report: ValidationReport, split_names: Collection[str]) -> None:
    for split_name in SPLITS:
        problems = report.errors if split_name == "train" else report.warnings
        missing_classes = [name for name in report.class_names if not report.counts[split_name, name]]
        if split_name not in split_names:
            problems.append(f"there is no {split_name} split")
        elif missing_classes:
            problems.append(f"{split_name} has no objects of {missing_classes}")
