"""The files of one source of an import."""

from pathlib import Path

from mmtline.data_tools.crops import read_crop_context
from mmtline.data_tools.importers.layout import find_split_in_path, get_group_name
from mmtline.data_tools.importers.log import ImportLog
from mmtline.data_tools.importers.samples import Annotation, Sample
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import is_photo, list_files

YAML_SUFFIXES = (".yaml", ".yml")
_ROBOFLOW_MARKER = ".rf."  # NAME_jpg.rf.HASH.jpg, where augmented copies share NAME


class Source:
    """A directory of labels and photos, or one label file in such a directory.

    Args:
        path: The directory or file. A YAML file stands for the dataset that it describes.
        log: Receives all that is repaired or left out.
        root: The directory to search; by default `path` or its parent.
        photos_directory: Where the photos are if `root` contains none.

    Attributes:
        files: The files that may hold labels, relative to `root`.
        photos: The photos, relative to `photo_root`.
        supercategories: The supercategory of each class that the labels declare.
        crop_context: The context of the source's crops, if mmtline extracted them.
    """

    def __init__(
        self, path: Path, log: ImportLog, root: Path | None = None, photos_directory: Path | None = None
    ) -> None:
        if not path.exists():
            raise MmtlineError(f"{path} does not exist. Name a directory of photos and labels, or a label file in one.")
        self.path = path
        self.log = log
        self.root = root or (path if path.is_dir() else path.parent)
        all_files = _list_relative_files(self.root)
        is_one_label_file = path.is_file() and path.suffix.lower() not in YAML_SUFFIXES
        self.files = [Path(path.name)] if is_one_label_file else [file for file in all_files if not is_photo(file)]
        self.photo_root = self.root
        if photos_directory and not any(map(is_photo, all_files)):
            self.photo_root = photos_directory
            all_files = _list_relative_files(photos_directory)
        self.photos = list(filter(is_photo, all_files))
        self.supercategories: dict[str, str] = {}
        self.crop_context = read_crop_context(self.root)

    @property
    def is_crop_dataset(self) -> bool:
        return self.crop_context is not None

    def get_files(self, *suffixes: str) -> list[Path]:
        """Return the entries of `files` that have one of the lower-case `suffixes`."""
        return [file for file in self.files if file.suffix.lower() in suffixes]

    def create_sample(self, photo: Path, annotation: Annotation) -> Sample:
        """Combine an entry of `photos` with its labels. Its directories give the default split and group."""
        directories = [name for name in photo.parent.parts if name.lower() not in ("images", "jpegimages")]
        sample = Sample(**vars(annotation), path=self.photo_root / photo, name="/".join([*directories, photo.name]))
        sample.split = annotation.split or find_split_in_path(directories)
        sample.group = annotation.group or get_group_name(directories)
        if _ROBOFLOW_MARKER in photo.name:
            sample.origin = f"{self.root}:{photo.name.partition(_ROBOFLOW_MARKER)[0]}"
        return sample


def _list_relative_files(directory: Path) -> list[Path]:
    return [Path(*file.parts[len(directory.parts) :]) for file in list_files(directory)]
