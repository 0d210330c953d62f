"""The crop dataset: `train|val|test/<class>/` directories of bolt crops."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from mmtline.data_tools.coco import load_split
from mmtline.data_tools.crop_files import encode_bolt_crop
from mmtline.data_tools.pin_removal import PinMask
from mmtline.data_tools.pin_traces import find_traced_pins
from mmtline.slicing.crops import CROP_CONTEXT, BoltCrop, extract_bolt_crop, extract_crop
from mmtline.slicing.image_pyramid import ImagePyramid
from mmtline.structures.annotations import SPLITS
from mmtline.structures.bolt_roles import BOLT, BoltNames, normalize_class_name
from mmtline.utils.errors import MmtlineError, format_list
from mmtline.utils.files import create_directory_atomically, read_json, write_bytes, write_json
from mmtline.utils.image_io import is_photo, list_files, read_photo
from mmtline.utils.progress import ProgressCallback, hide_progress

FORMAT_VERSION = 1
NO_STATE = "bolt (no state, so no crop)"
_MANIFEST = "crops.json"


def encode_directory_name(name: str) -> str:
    """Return a class name as one safe path component. `urllib.parse.unquote` restores it."""
    unsafe = r'[<>:"/\\|?*%\x00-\x1f]|^\.|[. ]$'
    return re.sub(unsafe, lambda match: "%2E" if match[0] == "." else quote(match[0], safe=""), name)


def write_crop_manifest(root: Path, towers: Mapping[str, str] | None = None, context: float = CROP_CONTEXT) -> None:
    """Mark `root` as holding crops of `context`. `towers` maps each `get_source_photo` key to its tower."""
    write_json(root / _MANIFEST, dict(format=FORMAT_VERSION, context=context, towers=towers or {}))


def read_crop_context(root: Path) -> float | None:
    """Return the side of a dataset's crops in bolt lengths, or None for class directories from elsewhere."""
    manifest = _read_manifest(root)
    return float(manifest["context"]) if manifest else None


def list_crop_towers(root: Path, crop_paths: Iterable[str]) -> list[str]:
    """Return the tower of each crop of the dataset `root`; where that is unknown, its `get_source_photo` key."""
    manifest = _read_manifest(root)
    photos = (get_source_photo(Path(path), manifest.get("context")) for path in crop_paths)
    return [manifest.get("towers", {}).get(photo, photo) for photo in photos]


def read_source_towers(crop_paths: Iterable[Path]) -> dict[str, str]:
    """Return the merged `towers` of the datasets whose `SPLIT/CLASS/` directories hold `crop_paths`."""
    roots = sorted({root for path in crop_paths for root in path.parents[2:3]})
    return {photo: tower for root in roots for photo, tower in _read_manifest(root).get("towers", {}).items()}


def _read_manifest(root: Path) -> dict[str, Any]:
    if not (root / _MANIFEST).is_file():
        return {}
    manifest = read_json(root / _MANIFEST)
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT_VERSION or "context" not in manifest:
        raise MmtlineError(
            f"{root / _MANIFEST} is not in format {FORMAT_VERSION}. Upgrade mmtline, or extract the crops again."
        )
    return manifest


def write_crops(
    dataset: Path, output_directory: Path, bolts: BoltNames, progress: ProgressCallback = hide_progress
) -> Counter[tuple[str, str]]:
    """Write a crop of each labelled bolt of a detection dataset. `iscrowd` regions and stateless bolts give none.

    Returns:
        The number of bolts by split and class. Stateless ones are counted under `NO_STATE`.
    """
    splits = [load_split(dataset, name) for name in SPLITS if name == "train" or (dataset / f"{name}.json").exists()]
    categories = splits[0].categories
    if not any(bolts.is_bolt(*category) and _has_state(category[0]) for category in categories.items()):
        raise MmtlineError(
            f"None of {list(categories)} in {splits[0].path} is a bolt state. Name the states with --classes."
        )
    photos = [(split, photo) for split in splits for photo in split.photos]
    keys = [encode_directory_name(f"{Path(photo.file_name).stem}_{n}") for n, (_, photo) in enumerate(photos, 1)]
    counts: Counter[tuple[str, str]] = Counter()
    with create_directory_atomically(output_directory) as directory:
        write_crop_manifest(directory, {key: photo.tower for key, (_, photo) in zip(keys, photos, strict=True)})
        for key, (split, photo) in zip(keys, progress(photos, len(photos)), strict=True):
            is_bolt = np.array([bolts.is_bolt(name, split.categories[name]) for name in photo.names], bool)
            bolt_indices = np.flatnonzero(is_bolt & ~photo.crowd).tolist()
            if not bolt_indices:
                continue
            pyramid, pins = ImagePyramid(read_photo(split.get_photo_path(photo))), find_traced_pins(photo)
            for index in bolt_indices:
                class_name, box = photo.names[index], photo.boxes[index]
                counts[split.path.stem, class_name if _has_state(class_name) else NO_STATE] += 1
                if _has_state(class_name):
                    crop = _attach_pin_mask(extract_bolt_crop(pyramid, box), box, pins.get(index))
                    file_name = f"{key}_{index}.png"
                    path = directory / split.path.stem / encode_directory_name(class_name) / file_name
                    write_bytes(path, encode_bolt_crop(crop))
    return counts


def _has_state(class_name: str) -> bool:
    return normalize_class_name(class_name) != BOLT


def _attach_pin_mask(crop: BoltCrop, box: np.ndarray, pin: PinMask | None) -> BoltCrop:
    if pin is None:
        return crop
    coverage = extract_crop(pin.values.astype(np.float32), box - np.tile(pin.origin_xy, 2), pad_value=(0,))
    return replace(crop, pin_mask=coverage > 0.25, is_pin_clear=pin.is_clear)


def get_source_photo(crop_path: Path, context: float | None) -> str:
    """Return a key that the crops of one photo share. A crop from elsewhere has a key of its own."""
    return (context and crop_path.stem.rpartition("_")[0]) or str(crop_path)


def list_crops(root: Path, split: str) -> list[tuple[Path, str]]:
    """Return the path and class of each crop of a split."""
    directory = root / split
    paths = [path for path in list_files(directory) if is_photo(path)] if directory.is_dir() else []
    if not paths:
        raise MmtlineError(
            f"{directory} holds no crops. Pass --data with a directory of train|val|test/CLASS/ images, or make one:\n"
            f"  mmtline data crops data/detection --out {shlex.quote(str(root))}"
        )
    unlabelled = [str(path) for path in paths if path.parent == directory]
    if unlabelled:
        raise MmtlineError(f"These crops have no class. Move each into its class's directory:{format_list(unlabelled)}")
    return [(path, unquote(path.relative_to(directory).parts[0])) for path in paths]
