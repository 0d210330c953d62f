"""Atomic writes, and reads that raise `MmtlineError`."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from mmtline.utils.errors import MmtlineError

MAX_TEXT_FILE_BYTES = 1 << 30


@contextmanager
def _translate_write_errors(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and translate an `OSError` in the block."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield path.with_name(f".{path.name}.part")
    except OSError as error:
        if isinstance(error, PermissionError):  # on Windows, also for a file that is open in a spreadsheet
            remedy = "Close any program that has it open and check its permissions"
        else:
            remedy = "Free some space or choose another directory"
        raise MmtlineError(f"Cannot write {path}: {error.strerror or error}. {remedy}, then run again.") from error


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces the file `path` if the block exits without an exception."""
    with _translate_write_errors(path) as temp_path:
        try:
            yield temp_path
            os.replace(temp_path, path)
        finally:
            temp_path.unlink(missing_ok=True)


@contextmanager
def create_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory that becomes `path` if the block exits without an exception.

    Raises:
        MmtlineError: If `path` exists and is not an empty directory, or if another process is creating it.
    """
    target = path.resolve()
    with _translate_write_errors(target) as temp_path, _lock_directory(target):
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise MmtlineError(f"{path} exists and is not an empty directory. Remove it, or choose another path.")
        shutil.rmtree(temp_path, ignore_errors=True)  # left by a killed run
        temp_path.mkdir()
        try:
            yield temp_path
            if target.exists():
                target.rmdir()
            temp_path.rename(target)
        finally:
            shutil.rmtree(temp_path, ignore_errors=True)


@contextmanager
def _lock_directory(path: Path) -> Iterator[None]:
    lock_path = path.with_name(f".{path.name}.lock")
    try:
        lock = filelock.FileLock(lock_path).acquire(blocking=False)
    except filelock.Timeout as error:
        raise MmtlineError(f"{path} is being written by another command. Wait, or choose another path.") from error
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file; there, filelock does so on release
                lock_path.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    """Write a file atomically."""
    with write_atomically(path) as temp_path:
        temp_path.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    """Write compact JSON atomically. NaN and infinity raise `ValueError`."""
    write_bytes(path, json.dumps(value, separators=(",", ":"), allow_nan=False).encode())


@contextmanager
def translate_read_errors(path: Path, description: str = "") -> Iterator[None]:
    """Translate an `OSError` in the block. `description` precedes the path in the message, as in "the checkpoint "."""
    try:
        yield
    except OSError as error:
        raise MmtlineError(
            f"Cannot read {description}{path}: {error.strerror}. Check the path and its permissions."
        ) from error


def read_bytes(path: Path) -> bytes:
    """Read a label or settings file. One larger than `MAX_TEXT_FILE_BYTES` is refused without being read."""
    with translate_read_errors(path):
        size = path.stat().st_size
        if size > MAX_TEXT_FILE_BYTES:
            raise MmtlineError(f"{path} has {size >> 20} MB; the limit is {MAX_TEXT_FILE_BYTES >> 20} MB. Split it.")
        return path.read_bytes()


def read_text(path: Path) -> str:
    """Read a UTF-8 file, with or without a byte order mark."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        return text
    except UnicodeError as error:
        raise _create_encoding_error(path) from error


def compute_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of a file, in constant memory."""
    sha256 = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            sha256.update(block)
    return sha256.hexdigest()


def read_json(path: Path) -> Any:
    """Parse a JSON file."""
    try:
        return json.loads(read_bytes(path))
    except UnicodeDecodeError as error:
        raise _create_encoding_error(path) from error
    except (ValueError, RecursionError) as error:
        raise MmtlineError(f"{path} is not valid JSON ({error}). Export it again, as UTF-8.") from error


def _create_encoding_error(path: Path) -> MmtlineError:
    return MmtlineError(
        f"{path} is not UTF-8 text. If it is GBK, the default of Chinese Windows, convert it with "
        "`iconv -f GBK -t UTF-8`; in Excel, save it as CSV UTF-8."
    )
