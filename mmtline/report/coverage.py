"""How completely the photos of each tower could be inspected."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mmtline.inspection.records import FAILURES, QUALITY_ISSUES, PhotoRecord, Record, Tower


@dataclass
class TowerCoverage:
    """The files of one tower.

    Attributes:
        position: Latitude and longitude, or None if unknown.
        position_of: `tower` for a listed tower, else `target` or `camera` of its first photo that has a position.
        usable_count: The number of photos without a quality issue.
        unusable_names: The photos with one.
        missing_names: The files that were not inspected.
        problem_counts: The number of files with each code of `QUALITY_ISSUES` and `FAILURES`.
    """

    name: str
    position: tuple[float, float] | None = None
    position_of: str = ""
    usable_count: int = 0
    unusable_names: list[str] = field(default_factory=list)
    missing_names: list[str] = field(default_factory=list)
    problem_counts: Counter[str] = field(default_factory=Counter)

    @property
    def file_count(self) -> int:
        return self.usable_count + len(self.unusable_names) + len(self.missing_names)

    @property
    def coverage(self) -> str:
        """`complete` if every file is a usable photo, `none` if no file is, else `partial`."""
        if self.usable_count == 0:
            return "none"
        return "complete" if self.usable_count == self.file_count else "partial"

    def describe_problems(self) -> str:
        """Return why the coverage is not complete, or "" if it is."""
        if self.file_count == 0:
            return "no photos"
        texts = QUALITY_ISSUES | FAILURES
        return "; ".join(f"{texts[code]} ({count})" for code, count in self.problem_counts.most_common())


def compute_coverage(towers: Sequence[Tower], files: Iterable[tuple[Record, str]]) -> dict[str, TowerCoverage]:
    """Return the coverage of each listed or photographed tower, by name in natural order.

    Args:
        towers: The tower list.
        files: Each photo and each failure, with the name of its tower.
    """
    coverage = {tower.name: TowerCoverage(tower.name, (tower.latitude, tower.longitude), "tower") for tower in towers}
    for record, name in files:
        entry = coverage.setdefault(name, TowerCoverage(name))
        if entry.position is None:
            entry.position, entry.position_of = get_photo_position(record)
        if not isinstance(record, PhotoRecord):
            entry.missing_names.append(record.file_name)
            entry.problem_counts[record.code] += 1
        elif record.is_usable:
            entry.usable_count += 1
        else:
            entry.unusable_names.append(record.file_name)
            entry.problem_counts.update(record.quality_issues)
    return {name: coverage[name] for name in sorted(coverage, key=create_natural_key)}


def get_photo_position(record: Record) -> tuple[tuple[float, float] | None, str]:
    """Return the latitude and longitude of the rangefinder's `target` or else the `camera`, and which it is."""
    camera = record.camera
    if camera.target_latitude is not None and camera.target_longitude is not None:
        return (camera.target_latitude, camera.target_longitude), "target"
    if camera.latitude is not None and camera.longitude is not None:
        return (camera.latitude, camera.longitude), "camera"
    return None, ""


def describe_quality(record: PhotoRecord) -> str:
    """Return why a photo is unusable, or "" if it is usable."""
    return "; ".join(QUALITY_ISSUES[code] for code in record.quality_issues)


def create_natural_key(name: str) -> list[str | int]:
    """Return a sort key that puts T-9 before T-10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]{1,18})", name))]
