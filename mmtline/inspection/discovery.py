"""Listing a flight's files, and telling its photos from what else a drone's card holds."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from mmtline.inspection.records import SkippedFile
from mmtline.inspection.result_store import ResultStore
from mmtline.utils.errors import MmtlineError
from mmtline.utils.image_io import RAW_REASON, PhotoError, PhotoFile, is_photo, list_files, read_photo_file

_SYSTEM_FILES = ("thumbs.db", "desktop.ini")
_SUFFIXES = dict(
    raw=".3fr .arw .cr2 .cr3 .dng .fff .gpr .iiq .nef .nrw .orf .pef .raf .raw .rw2 .srw .x3f",
    thumbnail=".thm .scr",
    video=".mp4 .mov .avi .mkv .m4v .mts .m2ts .ts .lrf .lrv .insv",
    sidecar=".srt .ass .mrk .bin .obs .nav .rtk .rtb .rtl .rts .rtcm .imu .clc .cli .cmi .ldr .ldrt .sig .dat .log "
    ".idx .gis .db .db-shm .db-wal .trinf .check .pbuf .xmp .aae .aac .wav .txt .md .csv .json .xml .ini .gpx .kml "
    ".kmz .wpml .geojson",
)
_KINDS_BY_SUFFIX = {suffix: kind for kind, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
# DJI's thermal frames end in _T or _THRM, and Autel's start with IRX_. `is_thermal` finds the renamed ones.
_THERMAL_STEM = re.compile(r"DJI_[\d_]+_(T|THRM)(_.*)?|IRX_\d+", re.IGNORECASE)


def list_flight_files(photos: Path, store: ResultStore, inputs: Sequence[Path] = ()) -> tuple[Path, list[str]]:
    """List the files to inspect.

    Args:
        photos: A directory, or one file.
        store: The output directory. In it, and in any other inspection directory, only mmtline's files are left out.
        inputs: The command's other input files, which are left out too.

    Returns:
        The flight's absolute directory, and its files' sorted POSIX paths relative to that.
    """
    photos, output_directory = photos.absolute(), store.path.resolve()
    if any(photos.resolve().is_relative_to(output_directory / name) for name in ("photos", "previews")):
        raise MmtlineError(f"{photos} is where the output in {store.path} goes. Choose another output directory.")
    if photos.is_file():
        return photos.parent, [photos.name]
    if photos.resolve() == output_directory:
        raise MmtlineError(
            f"{photos} would hold both the photos and the output. Give the output its own directory, such as "
            f"{photos / 'report'}."
        )
    stores: dict[Path, ResultStore] = {}

    def record_store(directory: Path) -> bool:
        if ResultStore(directory).is_inspection_directory():
            stores[directory] = ResultStore(directory)
        return False

    excluded = {path.resolve() for path in inputs}
    file_names = [
        path.relative_to(photos).as_posix()
        for path in list_files(photos, skip=record_store)
        if path.name.lower() not in _SYSTEM_FILES
        and path.resolve() not in excluded
        and not any(stores[parent].is_output(path) for parent in path.parents if parent in stores)
    ]
    if not file_names:
        raise MmtlineError(f"{photos} holds no photos. Give the flight's directory.")
    return photos, file_names


class FlightReader:
    """Reads each file of a flight once, or says why it is skipped.

    Args:
        root: The flight's directory.
        file_names: All of its files.
    """

    def __init__(self, root: Path, file_names: Iterable[str]) -> None:
        self._root = root
        self._photo_stems = {_get_stem(name) for name in file_names if is_photo(Path(name))}

    def read_file(self, file_name: str) -> PhotoFile | SkippedFile:
        path = self._root / file_name
        kind = _KINDS_BY_SUFFIX.get(path.suffix.lower())
        if kind == "raw" and _get_stem(file_name) in self._photo_stems:
            return SkippedFile(file_name=file_name, code="raw_with_jpeg")
        if kind == "raw":
            return SkippedFile(file_name=file_name, code="raw", reason=RAW_REASON)
        if kind in ("thumbnail", "video"):
            return SkippedFile(file_name=file_name, code=kind)
        if _THERMAL_STEM.fullmatch(path.stem) and is_photo(path):
            return SkippedFile(file_name=file_name, code="thermal")
        try:
            return read_photo_file(path)  # by content, so a photo with a sidecar's suffix is still inspected
        except PhotoError as error:
            if kind == "sidecar" and error.code in ("empty", "unknown_format"):
                return SkippedFile(file_name=file_name, code="sidecar")
            code = "raw" if error.code == "raw" else "unreadable"
            return SkippedFile(file_name=file_name, code=code, reason=error.reason)


def _get_stem(file_name: str) -> str:
    return str(PurePosixPath(file_name).with_suffix("")).casefold()
