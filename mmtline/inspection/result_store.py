"""The inspection directory: a manifest, one record for each file, images, and the outputs made from them."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock, Timeout

from mmtline.inspection import serialization
from mmtline.inspection.exposures import pair_zoom_frames, remove_zoomed_detections
from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.records import InspectionManifest, PhotoRecord, Record, SkippedFile
from mmtline.inspection.serialization import FORMAT_VERSION
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import compute_sha256, read_bytes, read_json, write_atomically, write_bytes, write_json

MANIFEST_NAME = "mmtline-inspection.json"
_RESERVED_NAMES = ("report.html", "findings.csv", "findings.geojson", "detections.json", "previews", "photos")
_RECORD_GLOB = f"photos/{'[0-9a-f]' * 20}.json"
# Paths below an inspection directory that mmtline writes. Any other file there is the user's.
_OUTPUT_PATH = re.compile(
    r"[^/]+\.(html|csv|json|geojson|kml)|(previews|previous)/.+|photos/[0-9a-f]{20}[./].+", re.DOTALL
)
# File systems allow 255 bytes, and an atomic write adds to the name.
_MAX_NAME_BYTES = 200
_PARSE_ERRORS = (MmtlineError, KeyError, IndexError, TypeError, ValueError)


class NewerFormatError(MmtlineError):
    """The directory was written by a later version of mmtline."""


def get_record_id(file_name: str) -> str:
    """Return the stem of a photo's files in `photos/`."""
    return hashlib.sha256(os.fsencode(file_name)).hexdigest()[:20]


class ResultStore:
    """Reads and writes one inspection directory. It needs no torch.

    Args:
        path: The directory.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._manifest_path = path / MANIFEST_NAME

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the directory for one command. The operating system releases the lock if the process is killed."""
        lock = FileLock(self.path / ".mmtline.lock", timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise MmtlineError(
                f"Another mmtline command is writing to {self.path}. Wait for it, or choose another directory."
            ) from error
        except OSError as error:
            raise MmtlineError(f"Cannot write to {self.path}: {error.strerror}. Choose another directory.") from error
        try:
            yield
        finally:
            lock.release()

    def is_inspection_directory(self) -> bool:
        """Return whether mmtline has written here. Records identify a directory whose manifest was deleted."""
        return self._manifest_path.exists() or any(self.path.glob(_RECORD_GLOB))

    def is_output(self, path: Path) -> bool:
        """Return whether `path`, which is below this directory, is one that mmtline writes."""
        return _OUTPUT_PATH.fullmatch(path.relative_to(self.path).as_posix()) is not None

    def check_writable(self) -> None:
        """Raise if a run would replace files that mmtline did not write."""
        if not self.is_inspection_directory():
            for name in _RESERVED_NAMES:
                if (self.path / name).exists():
                    raise MmtlineError(
                        f"{self.path} holds {name}, which mmtline did not write. Choose another output directory."
                    )

    def start_run(self, manifest: InspectionManifest) -> "ResultStore | None":
        """Store `manifest`, after moving aside the results of photos that are gone or have changed.

        Returns:
            The inspection directory `earlier-TIME` that received those results, or None if there were none.
        """
        self.check_writable()
        try:
            output_hashes, previous = self._read_manifest_file()["written"], self.read_manifest()
        except NewerFormatError:
            raise
        except _PARSE_ERRORS:  # the manifest is missing or damaged; the records are still valid
            output_hashes, previous = {}, manifest
        archive = self._archive_records(previous, self._remove_stale_records(previous, manifest))
        self._write_manifest(manifest, output_hashes)
        return archive

    def read_manifest(self) -> InspectionManifest:
        content = self._read_manifest_file()
        try:
            return serialization.parse_manifest(content["flight"], content["format"])
        except _PARSE_ERRORS as error:
            raise self._create_manifest_error() from error

    def update_options(self, options: InspectionOptions) -> None:
        """Store options that need no new inference, such as `max_miss_rate`."""
        self._write_manifest(replace(self.read_manifest(), options=options), self._read_manifest_file()["written"])

    def read_records(self, manifest: InspectionManifest) -> Iterator[Record]:
        """Yield one record for each of `manifest.file_names`, in that order, with no defect in two frames."""
        zoom_frames = pair_zoom_frames(manifest.file_names)
        for file_name in manifest.file_names:
            record = self.read_record(manifest, file_name)
            if file_name in zoom_frames and isinstance(record, PhotoRecord):
                record = remove_zoomed_detections(record, self.read_record(manifest, zoom_frames[file_name]))
            yield record

    def read_record(self, manifest: InspectionManifest, file_name: str) -> Record:
        """Return a file's record. A missing, outdated or damaged one gives a `SkippedFile`."""
        path = self.get_record_path(file_name)
        if path.exists():
            try:
                record = serialization.parse_record(read_json(path), manifest)
            except _PARSE_ERRORS:
                reason = "its stored result is damaged. Run mmtline inspect again."
                return SkippedFile(file_name=file_name, code="damaged_record", reason=reason)
            if isinstance(record, SkippedFile) or record.key == manifest.key:
                return record
        reason = "the run stopped before this file. Run mmtline inspect again; it resumes."
        return SkippedFile(file_name=file_name, code="pending", reason=reason)

    def write_record(self, record: Record) -> None:
        write_json(self.get_record_path(record.file_name), serialization.serialize_record(record))

    def delete_record(self, file_name: str) -> None:
        """Delete a file's record and images."""
        *files, directory = self._list_photo_paths(file_name)
        for path in files:
            path.unlink(missing_ok=True)
        shutil.rmtree(directory, ignore_errors=True)

    def get_record_path(self, file_name: str) -> Path:
        return self.path / "photos" / f"{get_record_id(file_name)}.json"

    def get_reduced_photo_path(self, file_name: str) -> Path:
        return self.get_record_path(file_name).with_suffix(".jpg")

    def get_closeup_sheet_path(self, file_name: str) -> Path:
        return self.get_record_path(file_name).with_suffix(".closeups.jpg")

    def get_surroundings_directory(self, file_name: str) -> Path:
        return self.get_record_path(file_name).with_suffix("")

    def get_preview_path(self, file_name: str) -> Path:
        relative_path = PurePosixPath(file_name)
        name = relative_path.name if file_name.endswith(".jpg") else f"{relative_path.name}.jpg"
        if len(os.fsencode(name)) > _MAX_NAME_BYTES:
            name = f"{name[:40]}-{get_record_id(file_name)}.jpg"
        return self.path / "previews" / relative_path.with_name(name)

    def list_verdict_files(self) -> list[Path]:
        return sorted(self.path.glob("verdicts*.json"))

    @contextmanager
    def write_output(self, name: str) -> Iterator[Path]:
        """Yield a temporary path that becomes the output `name`. An earlier one that was edited is renamed and kept."""
        path = self.path / name
        with write_atomically(path) as temporary_path:
            yield temporary_path
            content = self._read_manifest_file()
            hashes = [compute_sha256(path)] if path.exists() else []
            if hashes and hashes[0] not in content["written"].get(name, []):
                path.rename(_find_unused_path(path.with_stem(f"{path.stem}.edited-{_format_time()}")))
                hashes = []
            # Both hashes are stored, so the manifest is right whether or not the process lives to replace the file.
            content["written"][name] = [*hashes, compute_sha256(temporary_path)]
            write_json(self._manifest_path, content)

    def _read_manifest_file(self) -> dict[str, Any]:
        if not self.is_inspection_directory():
            raise MmtlineError(f"{self.path} is not an inspection directory. Give the --out of mmtline inspect.")
        try:
            content = read_json(self._manifest_path)
            is_newer = content["format"] > FORMAT_VERSION
        except _PARSE_ERRORS as error:
            raise self._create_manifest_error() from error
        if is_newer:
            raise NewerFormatError(f"{self.path} was written by a newer mmtline. Upgrade, or choose another directory.")
        return content

    def _create_manifest_error(self) -> MmtlineError:
        return MmtlineError(
            f"{self._manifest_path} is missing, incomplete or damaged. Run mmtline inspect again; it resumes."
        )

    def _write_manifest(self, manifest: InspectionManifest, output_hashes: dict[str, list[str]]) -> None:
        flight = serialization.serialize_manifest(manifest)
        write_json(self._manifest_path, dict(format=FORMAT_VERSION, written=output_hashes, flight=flight))

    def _list_photo_paths(self, file_name: str) -> list[Path]:
        return [
            self.get_record_path(file_name),
            self.get_reduced_photo_path(file_name),
            self.get_closeup_sheet_path(file_name),
            self.get_preview_path(file_name),
            self.get_surroundings_directory(file_name),
        ]

    def _remove_stale_records(self, previous: InspectionManifest, manifest: InspectionManifest) -> list[str]:
        """Delete the records that hold no result, and return the photos that are gone or have changed."""
        current_names = set(manifest.file_names)
        names_by_id = {get_record_id(name): name for name in (*previous.file_names, *current_names)}
        replaced_names = []
        for path in sorted(self.path.glob(_RECORD_GLOB)):
            try:
                record = serialization.parse_record(read_json(path), previous)
            except _PARSE_ERRORS:
                path.unlink()
                if path.stem in names_by_id:
                    self.delete_record(names_by_id[path.stem])
                continue
            if isinstance(record, SkippedFile):
                path.unlink()
            elif record.file_name not in current_names or not _is_unchanged(record, Path(manifest.photos_root)):
                replaced_names.append(record.file_name)
        return sorted(replaced_names)

    def _archive_records(self, previous: InspectionManifest, file_names: list[str]) -> "ResultStore | None":
        if not file_names:
            return None
        archive = ResultStore(_find_unused_path(self.path / f"earlier-{_format_time()}"))
        archive._write_manifest(replace(previous, file_names=file_names), {})
        for path in self.list_verdict_files():
            write_bytes(archive.path / path.name, read_bytes(path))
        for file_name in file_names:
            for path in self._list_photo_paths(file_name):
                target = archive.path / path.relative_to(self.path)
                target.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):
                    path.rename(target)
        return archive


def _is_unchanged(record: PhotoRecord, photos_root: Path) -> bool:
    path = photos_root / record.file_name
    try:
        status = path.stat()
        return (status.st_size, status.st_mtime_ns) == record.file_stamp or compute_sha256(path) == record.sha256
    except OSError:
        return False


def _format_time() -> str:
    return time.strftime("%Y%m%d-%H%M%S")


def _find_unused_path(path: Path) -> Path:
    candidate, number = path, 1
    while candidate.exists():
        number += 1
        candidate = path.with_stem(f"{path.stem}-{number}")
    return candidate
