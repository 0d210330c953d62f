"""Classification datasets: one directory of images for each class."""

from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from mmtline.data_tools.crops import get_source_photo
from mmtline.data_tools.importers.layout import get_directory_key, get_directory_split, is_label_directory
from mmtline.data_tools.importers.log import Event
from mmtline.data_tools.importers.samples import Sample
from mmtline.data_tools.importers.source import Source
from mmtline.utils.errors import MmtlineError


def read_class_directories(source: Source, photos: Sequence[Path]) -> list[Sample]:
    """Return a crop for each of `photos`. Its class is the first directory, or the one below a split directory."""
    samples = []
    for photo in photos:
        directories = photo.parent.parts
        split_index = next((index for index, name in enumerate(directories) if get_directory_split(name)), None)
        class_index = 0 if split_index is None else split_index + 1
        if split_index and class_index == len(directories):  # CLASS/SPLIT/
            class_index = split_index - 1
        if class_index >= len(directories):
            source.log.add(Event.UNCLASSIFIED_CROP, photo)
            continue
        subdirectories = directories[max(class_index, split_index or 0) + 1 :]
        samples.append(
            Sample(
                path=source.photo_root / photo,
                name="/".join([*subdirectories, photo.name]),
                crop_class=unquote(directories[class_index]),
                split=None if split_index is None else get_directory_split(directories[split_index]),
                group="/".join(subdirectories),
                origin=get_source_photo(source.photo_root / photo, source.crop_context),
            )
        )
    class_names = {str(sample.crop_class) for sample in samples}
    has_images_and_masks = any(not get_directory_key([name]) for name in class_names) and any(
        map(is_label_directory, class_names)
    )
    if (len(class_names) < 2 or has_images_and_masks) and not source.is_crop_dataset:
        raise MmtlineError(
            f"Found no labels in {source.root}. mmtline reads COCO, Pascal VOC, YOLO, LabelMe, CVAT XML, Label Studio "
            "JSON, two or more class directories, and the report's verdicts, but no masks. Unpack any archive first."
        )
    return samples
