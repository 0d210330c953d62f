"""The intermediate types of an import: what a format's reader returns, and what is written to the dataset."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[float, ...]


@dataclass(frozen=True)
class Label:
    """One annotated object.

    Attributes:
        name: The class name.
        box: x1, y1, x2, y2, before any rotation.
        is_crowd: Whether the region is neither positive nor background.
        attributes: The further properties that the label file states, as text.
        rotation: Clockwise, in degrees.
        is_corner_pivot: Whether the rotation is about x1, y1 instead of the center.
        is_ellipse: Whether the rotated shape is the ellipse inscribed in `box`.
        group_id: Shapes of one photo with the same non-empty value and class are one object.
    """

    name: str
    box: Box
    is_crowd: bool = False
    attributes: Mapping[str, str] = field(default_factory=dict)
    rotation: float = 0.0
    is_corner_pivot: bool = False
    is_ellipse: bool = False
    group_id: str = ""


@dataclass(frozen=True)
class PhotoReference:
    """Everything that a label file states about which photo it means.

    Attributes:
        label_file: The file that contains the reference, relative to the source directory.
        stated_path: The photo's name or path as written there; may be empty or from another machine.
        is_named_after_photo: Whether the label file has the photo's name, which then overrides `stated_path`.
        subset: CVAT's subset, which is also the photo's directory.
        hint: A directory that probably contains the photo.
    """

    label_file: Path
    stated_path: str = ""
    is_named_after_photo: bool = False
    subset: str = ""
    hint: str = ""

    def __str__(self) -> str:
        name = self.label_file.stem if self.is_named_after_photo else self.stated_path
        return f"{name} ({self.label_file.as_posix()})"


@dataclass(kw_only=True)
class Annotation:
    """The labels of one photo.

    Attributes:
        labels: In pixels of `declared_wh`, or in fractions of the photo if `is_normalized`.
        declared_wh: The photo size that the label file states; (0, 0) if it has the field but no value.
        split: The declared split; "trainval" is train unless another declaration is more specific.
        group: The tower or directory. Photos of one group are assigned to the same split.
        has_unread_objects: Whether an object could not be read, so that training would treat it as background.
        has_skipped_shapes: Whether a point, tag or empty box was skipped, so that no label does not mean no object.
    """

    labels: list[Label] = field(default_factory=list)
    declared_wh: tuple[int, int] | None = None
    is_normalized: bool = False
    split: str | None = None
    group: str = ""
    has_unread_objects: bool = False
    has_skipped_shapes: bool = False


@dataclass(kw_only=True)
class Sample(Annotation):
    """An image file with its labels, or a crop of `crop_class`.

    Attributes:
        path: The file in the source.
        name: Its relative path in the new dataset.
        origin: Samples with the same non-empty value probably derive from one photo.
        source_index: The position of its source on the command line.
    """

    path: Path
    name: str
    origin: str = ""
    crop_class: str | None = None
    source_index: int = 0

    @property
    def class_names(self) -> list[str]:
        """The class of each object, without crowd regions."""
        return [self.crop_class] if self.crop_class else [label.name for label in self.labels if not label.is_crowd]


LabelRecord = tuple[PhotoReference, Annotation]


def compute_bounding_box(points: ArrayLike) -> Box:
    """Return x1, y1, x2, y2 around a sequence of x, y pairs, flat or nested."""
    pairs = np.asarray(points, float).reshape(-1, 2)
    return (*pairs.min(0).tolist(), *pairs.max(0).tolist())


def parse_number(value: object) -> float:
    """Convert a JSON value or text to a float. Coordinates have no thousands separator, so a comma is decimal."""
    return float(str(value).replace(",", "."))


def parse_size(width: object, height: object) -> tuple[int, int]:
    """Convert a stated photo size to integers, with 0 for a missing or empty value."""
    width_px, height_px = (round(parse_number(str(side or "").strip() or 0)) for side in (width, height))
    return width_px, height_px


def format_attributes(values: Mapping[str, object]) -> dict[str, str]:
    """Convert the scalar entries of a JSON object to text. Null and nested values are omitted."""
    return {
        str(name): str(value).lower() if isinstance(value, bool) else str(value).strip()
        for name, value in values.items()
        if isinstance(value, str | int | float)
    }
