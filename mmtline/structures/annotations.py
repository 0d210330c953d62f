"""Ground truth of a detection dataset: the annotations of one photo, and of one COCO file."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mmtline.structures.bolt_roles import BoltNames
from mmtline.utils.errors import MmtlineError

SPLITS = ("train", "val", "test")


@dataclass
class PhotoAnnotation:
    """The N annotated objects of one photo.

    Attributes:
        file_name: The photo's path relative to the image directory, with forward slashes.
        size_wh: Width and height of the upright photo, after its EXIF orientation.
        boxes: (N, 4) x1, y1, x2, y2 in pixels of the upright photo.
        names: The class name of each box.
        crowd: (N,) COCO's `iscrowd`: regions that are neither positive nor background.
        group: The tower or other unit that must not span two splits; empty if unknown.
    """

    file_name: str
    size_wh: tuple[int, int]
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    names: list[str] = field(default_factory=list)
    crowd: np.ndarray = field(default_factory=lambda: np.zeros(0, bool))
    group: str = ""

    @property
    def tower(self) -> str:
        """A key that the photos of one group share. A photo without a group has one of its own."""
        return self.group or self.file_name


@dataclass
class DatasetSplit:
    """The content of one COCO file. Classes are identified by name; COCO ids are not retained.

    Attributes:
        path: The annotation file.
        photos: One entry for each image, in file order.
        categories: The supercategory of each class name.
        errors: Errors in the file that would invalidate training or evaluation.
        warnings: Warnings about the file that affect only other tools.
        image_directory: The base of the photos' `file_name`; None means `images/` next to `path`.
    """

    path: Path
    photos: list[PhotoAnnotation]
    categories: dict[str, str]
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    image_directory: Path | None = None

    def get_photo_path(self, photo: PhotoAnnotation) -> Path:
        """Return the image file of `photo`."""
        return (self.image_directory or self.path.parent / "images") / photo.file_name

    def get_detector_classes(self, bolts: BoltNames) -> list[str]:
        """Return the detector's class names, sorted so that labels do not depend on category order or ids."""
        return sorted({bolts.get_detector_class(*category) for category in self.categories.items()})

    def get_labels(self, classes: Sequence[str], bolts: BoltNames) -> list[np.ndarray]:
        """Convert class names to label indices.

        Args:
            classes: The model's class names, in label order.
            bolts: Determines which names are merged into the class `bolt`.

        Returns:
            For each photo, an (N,) array of indices into `classes`.
        """
        targets = {name: bolts.get_detector_class(name, parent) for name, parent in self.categories.items()}
        label_by_name = {name: classes.index(target) for name, target in targets.items() if target in classes}
        unknown_names = sorted({name for photo in self.photos for name in photo.names} - label_by_name.keys())
        if unknown_names:
            raise MmtlineError(
                f"{self.path} has boxes of {unknown_names}, but the model's classes are {list(classes)}. "
                "Use the same names in every split, and the `bolts` setting that the model was trained with."
            )
        return [np.array([label_by_name[name] for name in photo.names], np.int64) for photo in self.photos]
