"""Reading and writing COCO detection files.

A dataset directory has `images/`, `train.json`, `val.json` and `test.json`. `load_coco` reads any other layout.
"""

import functools
import json
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmtline.structures import box_ops
from mmtline.structures.annotations import DatasetSplit, PhotoAnnotation
from mmtline.structures.bolt_roles import normalize_class_name
from mmtline.utils.errors import MmtlineError, format_list
from mmtline.utils.files import compute_sha256, read_json, write_atomically
from mmtline.utils.image_io import PhotoError, check_photo

# What indexing or converting a decoded JSON or XML value of the wrong structure raises.
SCHEMA_ERRORS = (LookupError, TypeError, ValueError, AttributeError, OverflowError)


@dataclass(frozen=True)
class CocoIndex:
    """A COCO document with its id references resolved.

    Attributes:
        images: Each image entry, with the class name and the entry of each of its annotations.
        categories: The supercategory of each class name.
        duplicate_ids: A description of each image or category id that is used more than once.
        dangling_references: A description of each annotation whose image or category does not exist.
        incomplete_images: The indices of the images that have an annotation of an unknown category.
        placeholder_category: Roboflow's project name, which was removed from `categories`; else None.
    """

    images: list[tuple[dict, list[tuple[str, dict]]]]
    categories: dict[str, str]
    duplicate_ids: list[str]
    dangling_references: list[str]
    incomplete_images: set[int]
    placeholder_category: str | None


def _normalize_id(value: object) -> str:
    """Map 1, 1.0 and "1" to the same key."""
    return str(value).removesuffix(".0")


def index_coco(document: dict) -> CocoIndex:
    """Group the annotations of a decoded COCO file by image. Raises one of `SCHEMA_ERRORS` if it is malformed."""
    duplicate_ids = [
        f"{count} {section} share the id {entry_id}"
        for section in ("images", "categories")
        for entry_id, count in Counter(_normalize_id(entry["id"]) for entry in document[section]).items()
        if count > 1
    ]
    if any(entry["name"] is None for entry in document["categories"]):
        raise ValueError("the name of a category is null")
    name_by_id = {_normalize_id(entry["id"]): str(entry["name"]) for entry in document["categories"]}
    image_ids = [_normalize_id(image["id"]) for image in document["images"]]
    annotations_by_id: dict[str, list] = {image_id: [] for image_id in image_ids}
    dangling_references = []
    incomplete_ids = set()
    for entry in document["annotations"]:
        image_id = _normalize_id(entry["image_id"])
        category_id = _normalize_id(entry["category_id"])
        if image_id not in annotations_by_id:
            dangling_references.append(f"annotation {entry.get('id')} refers to the unknown image {image_id}")
        elif category_id not in name_by_id:
            dangling_references.append(f"annotation {entry.get('id')} refers to the unknown category {category_id}")
            incomplete_ids.add(image_id)
        else:
            annotations_by_id[image_id].append((name_by_id[category_id], entry))
    categories = {str(entry["name"]): str(entry.get("supercategory") or "") for entry in document["categories"]}
    placeholder = _find_placeholder_category(document)
    if placeholder:
        used_names = {name for annotations in annotations_by_id.values() for name, _ in annotations}
        categories = {name: "" for name in categories if name != placeholder or name in used_names}
    return CocoIndex(
        images=[(image, annotations_by_id[key]) for image, key in zip(document["images"], image_ids, strict=True)],
        categories=categories,
        duplicate_ids=duplicate_ids,
        dangling_references=dangling_references,
        incomplete_images={index for index, image_id in enumerate(image_ids) if image_id in incomplete_ids},
        placeholder_category=placeholder,
    )


def _find_placeholder_category(document: dict) -> str | None:
    """Return the project name that Roboflow writes as the supercategory of every class."""
    categories = document["categories"]
    parents = {str(entry.get("supercategory") or "") for entry in categories} - {"none"}
    if len(parents) != 1:
        return None
    (parent,) = parents
    has_root = any(entry["name"] == parent and entry.get("supercategory") == "none" for entry in categories)
    # Conversion scripts remove the root category. A dataset that mmtline wrote has a `group` on each image.
    is_converted = any(".rf." in str(image["file_name"]) and "group" not in image for image in document["images"])
    return parent if has_root or is_converted else None


def parse_flag(value: object) -> bool:
    """Return whether a JSON value or XML text such as 1, "1", true or "True" is set."""
    return str(value).strip().lower() in ("1", "1.0", "true", "yes")


def is_ignored(entry: dict) -> bool:
    """Return whether a COCO annotation is neither positive nor background.

    That is `ignore`, `difficult` or `iscrowd`, except on CVAT's masks: CVAT sets `iscrowd` on every run-length
    encoded object, and is recognized by its `attributes`.
    """
    attributes = entry.get("attributes")
    is_cvat_mask = isinstance(attributes, dict) and isinstance(entry.get("segmentation"), dict)
    if parse_flag(entry.get("iscrowd")) and not is_cvat_mask:
        return True
    return parse_flag(entry.get("ignore")) or parse_flag(entry.get("difficult"))


def read_coco(path: Path, image_directory: Path | None = None) -> DatasetSplit:
    """Read a COCO file without opening its photos.

    Args:
        path: The annotation file.
        image_directory: The base of its `file_name` entries; by default `images/` next to `path`.

    Returns:
        The split, with boxes clipped to their photo. Invalid entries are described in its `errors`.
    """
    document = read_json(path)
    try:
        index = index_coco(document)
        errors = index.duplicate_ids + index.dangling_references
        photos = [_parse_photo(image, annotations, errors) for image, annotations in index.images]
        id_counts = Counter(entry["id"] for entry in document["annotations"] if "id" in entry)
    except SCHEMA_ERRORS as error:
        raise MmtlineError(
            f"{path} is not a COCO detection file ({type(error).__name__}: {error}). It needs `images` (id, file_name, "
            "width, height), `categories` (id, name) and `annotations` (image_id, category_id, bbox)."
        ) from error
    name_counts = Counter(photo.file_name for photo in photos)
    errors += [f"{count} images share the file_name {name!r}" for name, count in name_counts.items() if count > 1]
    warnings = [f"{count} annotations share the id {value!r}" for value, count in id_counts.items() if count > 1]
    return DatasetSplit(path, photos, index.categories, errors, warnings, image_directory)


def _parse_photo(image: dict, annotations: list[tuple[str, dict]], errors: list[str]) -> PhotoAnnotation:
    """Convert one entry of `CocoIndex.images`, and append its invalid boxes to `errors`."""
    size_wh = (int(image["width"]), int(image["height"]))
    entries = [entry for _, entry in annotations]
    unclipped_boxes = box_ops.from_xywh(np.array([entry["bbox"] for entry in entries], float).reshape(len(entries), 4))
    boxes = box_ops.clip_boxes(unclipped_boxes, size_wh)
    has_area = np.isfinite(unclipped_boxes).all(1) & (box_ops.compute_sizes(boxes) > 0).all(1)
    for entry in (entries[index] for index in np.flatnonzero(~has_area)):
        errors.append(f"annotation {entry.get('id')}: the box {entry['bbox']} has no area in {image['file_name']}")
    return PhotoAnnotation(
        file_name=image["file_name"].replace("\\", "/"),
        size_wh=size_wh,
        boxes=boxes,
        names=[name for name, _ in annotations],
        crowd=np.array([is_ignored(entry) for entry in entries], bool),
        group=str(image.get("group") or ""),
    )


def find_spelling_errors(names: Iterable[str]) -> list[str]:
    """Describe each set of class names that `normalize_class_name` maps to the same name."""
    spellings = defaultdict(list)
    for name in names:
        spellings[normalize_class_name(name)].append(name)
    return [f"the classes {group} differ only in case or spacing" for group in spellings.values() if len(group) > 1]


def find_copied_photos(first: DatasetSplit, second: DatasetSplit) -> list[str]:
    """Describe each file of `second` that is byte-identical to one of `first`. Only files of equal size are read."""
    paths_by_size = defaultdict(list)
    for path in map(first.get_photo_path, first.photos):
        paths_by_size[path.stat().st_size].append(path)
    get_sha256 = functools.cache(compute_sha256)
    return [
        f"{path} is {other_path}" if path != other_path else str(path)
        for path in map(second.get_photo_path, second.photos)
        for other_path in paths_by_size[path.stat().st_size]
        if get_sha256(path) == get_sha256(other_path)
    ]


def find_photo_errors(split: DatasetSplit) -> dict[Path, str]:
    """Describe each photo that is missing, truncated, or of another size than its annotation states."""
    errors = {}
    for photo in split.photos:
        path = split.get_photo_path(photo)
        try:
            size_wh = check_photo(path)
        except PhotoError as error:
            errors[path] = str(error)
            continue
        if size_wh != photo.size_wh:
            errors[path] = f"{photo.file_name} is {size_wh} when upright, but labelled as {photo.size_wh}"
    return errors


def get_split_path(root: Path, name: str) -> Path:
    """Return the annotation file of split `name` in the dataset directory `root`, or raise if it does not exist."""
    path = root / f"{name}.json"
    if path.is_file():
        return path
    if (root / "train.json").is_file():
        raise MmtlineError(f"{path} does not exist. Add that split, or let `mmtline data import` split the dataset.")
    raise MmtlineError(
        f"{path} does not exist. A dataset directory contains images/, train.json, val.json and test.json. "
        f"Name one, or generate a synthetic one:\n  mmtline data synth --out {shlex.quote(str(root))}"
    )


def load_coco(path: Path, image_directory: Path | None = None) -> DatasetSplit:
    """Read a COCO file like `read_coco`, and raise `MmtlineError` if it or one of its photos is invalid."""
    split = read_coco(path, image_directory)
    errors = [*split.errors, *find_spelling_errors(split.categories), *find_photo_errors(split).values()]
    if errors or not split.photos:
        raise MmtlineError(
            f"{path} cannot be used for training or evaluation. Fix these errors, or let `mmtline data import` "
            f"repair the dataset:{format_list(errors or ['it lists no photos'])}"
        )
    return split


def load_split(root: Path, name: str) -> DatasetSplit:
    """Read and validate the split `name` of the dataset directory `root`."""
    return load_coco(get_split_path(root, name))


def count_boxes(splits: Sequence[DatasetSplit]) -> Counter[tuple[str, str]]:
    """Count objects by annotation file stem and class name. `iscrowd` regions are excluded."""
    return Counter(
        (split.path.stem, name)
        for split in splits
        for photo in split.photos
        for name, is_crowd in zip(photo.names, photo.crowd, strict=True)
        if not is_crowd
    )


def create_annotation_entries(
    image_id: int, boxes: np.ndarray, *, decimals: int | None = 2, **columns: Sequence | np.ndarray
) -> list[dict]:
    """Create the COCO annotations of one image, without their `id`.

    Args:
        image_id: The value of each entry's `image_id`.
        boxes: (N, 4) x1, y1, x2, y2, which give `bbox` and `area`.
        decimals: Decimal places of `bbox` and `area`; None does not round.
        **columns: N values for each further key, such as `category_id`, `iscrowd` or `score`.

    Returns:
        N dictionaries of JSON types.
    """
    xywh = box_ops.to_xywh(np.asarray(boxes, float))
    if decimals is not None:
        xywh = xywh.round(decimals)
    areas = xywh[:, 2:].clip(0).prod(1)
    columns |= dict(bbox=xywh, area=areas if decimals is None else areas.round(decimals))
    rows = zip(*(np.asarray(column).tolist() for column in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True), image_id=image_id) for row in rows]


def write_coco_file(
    path: Path,
    photos: Iterable[PhotoAnnotation],
    categories: Mapping[str, str],
    annotations: Iterable[dict],
    **sections: Any,
) -> None:
    """Write a COCO file atomically. Images, categories and annotations are numbered from 1, in order.

    Args:
        path: The output file.
        photos: Provide `file_name`, `size_wh` and `group`; their boxes are not read.
        categories: The supercategory of each class name.
        annotations: Entries as from `create_annotation_entries`. They are streamed, so a generator needs no memory.
        **sections: Further top-level keys, such as `info`.
    """
    images = [
        dict(id=image_id, file_name=photo.file_name, width=photo.size_wh[0], height=photo.size_wh[1], group=photo.group)
        for image_id, photo in enumerate(photos, 1)
    ]
    category_entries = [
        dict(id=category_id, name=name, supercategory=supercategory)
        for category_id, (name, supercategory) in enumerate(categories.items(), 1)
    ]
    encode = functools.partial(json.dumps, separators=(",", ":"), allow_nan=False)
    header = encode(dict(sections, images=images, categories=category_entries))
    with write_atomically(path) as temporary_path, temporary_path.open("w", encoding="ascii", newline="") as file:
        file.write(header.removesuffix("}") + ',"annotations":[')
        for annotation_id, entry in enumerate(annotations, 1):
            file.write(("\n" if annotation_id == 1 else ",\n") + encode(dict(id=annotation_id, **entry)))
        file.write("]}\n")


def write_coco(split: DatasetSplit, description: str) -> None:
    """Write `split` to its `path`, with `description` in the `info` section."""
    id_by_name = {name: category_id for category_id, name in enumerate(split.categories, 1)}
    annotations = (
        entry
        for image_id, photo in enumerate(split.photos, 1)
        for entry in create_annotation_entries(
            image_id,
            photo.boxes,
            category_id=[id_by_name[name] for name in photo.names],
            iscrowd=photo.crowd.astype(int),
        )
    )
    write_coco_file(split.path, split.photos, split.categories, annotations, info=dict(description=description))
