"""Seeded, labelled scenes of power lines. They exercise the tools, and do not predict accuracy on real photos."""

import io
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from mmtline.data_tools.coco import write_coco
from mmtline.data_tools.splitting import SPLIT_RATIOS
from mmtline.data_tools.synthetic.scene import CATEGORIES, draw_scene
from mmtline.structures.annotations import SPLITS, DatasetSplit, PhotoAnnotation
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import create_directory_atomically, write_bytes
from mmtline.utils.progress import ProgressCallback, hide_progress

PHOTOS_PER_TOWER = 5
TOWERS = "towers.csv"  # of the test split


def write_synthetic_dataset(
    output_directory: Path,
    *,
    count: int = 100,
    seed: int = 0,
    size_wh: tuple[int, int] = (2144, 1424),
    progress: ProgressCallback = hide_progress,
) -> list[DatasetSplit]:
    """Write a detection dataset with its photos in `images/SPLIT/TOWER/`, and the test split's tower list.

    Args:
        output_directory: Must not exist or be empty.
        count: The number of scenes, which are split 7:1:2.
        seed: Determines every scene.
        size_wh: The photos' size; by default half that of the detection paper's camera.
        progress: Wraps the drawing of the scenes.

    Returns:
        The train, val and test splits.
    """
    if count < len(SPLITS):
        raise MmtlineError(f"count must be at least {len(SPLITS)}, one scene for each split, got {count}.")
    if seed < 0:
        raise MmtlineError(f"seed must not be negative, got {seed}.")
    held_out_counts = {name: max(round(count * SPLIT_RATIOS[name]), 1) for name in ("val", "test")}
    scene_counts = dict(train=count - sum(held_out_counts.values()), **held_out_counts)
    scenes = [(name, index) for name, scene_count in scene_counts.items() for index in range(scene_count)]

    groups = dict.fromkeys(_get_group_name(*scene) for scene in scenes)
    # An imaginary line, with spans of about 350 m.
    towers = {group: (30.5 + 0.001 * n + 0.001 * (n % 3 == 0), 114.3 + 0.0034 * n) for n, group in enumerate(groups)}

    with create_directory_atomically(output_directory) as directory, ThreadPoolExecutor(4) as pool:

        def write_scene(split: str, index: int) -> PhotoAnnotation:
            pixels, photo = draw_scene(np.random.default_rng([seed, SPLITS.index(split), index]), size_wh)
            photo.group = _get_group_name(split, index)
            photo.file_name = f"{photo.group}/scene_{index + 1:04}.jpg"
            write_bytes(directory / "images" / photo.file_name, _encode_with_exif(pixels, towers[photo.group], index))
            return photo

        splits = {name: DatasetSplit(directory / f"{name}.json", [], CATEGORIES) for name in SPLITS}
        for (name, _), photo in zip(
            scenes, progress(pool.map(write_scene, *zip(*scenes, strict=True)), count), strict=True
        ):
            splits[name].photos.append(photo)
        for split in splits.values():
            write_coco(split, f"Synthetic scenes drawn by mmtline, seed {seed}")
        rows = [
            f"{group.replace('/', ' ')},{latitude:.6f},{longitude:.6f}\n"
            for group, (latitude, longitude) in towers.items()
            if group.startswith("test")
        ]
        write_bytes(directory / TOWERS, "".join(["name,latitude,longitude\n", *rows]).encode())
    return list(splits.values())


def _get_group_name(split: str, index: int) -> str:
    return f"{split}/tower_{index // PHOTOS_PER_TOWER + 1:02}"


def _encode_with_exif(pixels: np.ndarray, tower: tuple[float, float], index: int) -> bytes:
    """Return a JPEG file whose GPS position is on a circle of about 25 m around `tower`."""
    angle = 2 * np.pi * index / PHOTOS_PER_TOWER
    latitude, longitude = np.add(tower, 0.00025 * np.array([np.cos(angle), np.sin(angle)])).tolist()
    exif = Image.Exif()
    exif[Base.ImageDescription] = "Synthetic scene"
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: f"{datetime(2026, 5, 12, 9) + timedelta(seconds=40 * index):%Y:%m:%d %H:%M:%S}"
    }
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "N",
        GPS.GPSLatitude: (*divmod(latitude * 60, 60), 0),
        GPS.GPSLongitudeRef: "E",
        GPS.GPSLongitude: (*divmod(longitude * 60, 60), 0),
    }
    file = io.BytesIO()
    Image.fromarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)).save(file, "JPEG", quality=88, exif=exif)
    return file.getvalue()
