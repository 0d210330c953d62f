"""The cache of ONNX exports. It lets later runs start without importing torch, and may be deleted at any time."""

import contextlib
import hashlib
import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from mmtline import __version__
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import compute_sha256, read_json, write_json

MAX_ENTRIES = 6
MAX_SIZES_PER_ENTRY = 12
_MANIFEST_NAME = "manifest.json"


def get_cache_directory() -> Path:
    """Return `MMTLINE_CACHE`, or else the user's cache directory for mmtline."""
    return Path(os.environ.get("MMTLINE_CACHE") or platformdirs.user_cache_dir("mmtline")).absolute()


class CacheEntry:
    """One directory of the cache. It is valid once it has a manifest, and reading it needs no write permission.

    Args:
        key: Values whose `repr` identifies the entry within one installation of mmtline.
    """

    def __init__(self, *key: object) -> None:
        self._root = get_cache_directory() / "exports"
        key_hash = hashlib.sha256(repr((key, __version__, sys.prefix, __file__)).encode())
        self.directory = self._root / key_hash.hexdigest()[:24]

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude other writers, such as other ranks, from the cache."""
        with contextlib.ExitStack() as stack:
            try:
                self._root.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(self._root / "lock"))
            except OSError as error:
                raise MmtlineError(
                    f"Cannot write to the cache {self._root}: {error.strerror}. "
                    "Set MMTLINE_CACHE to a writable directory."
                ) from error
            yield

    def read_manifest(self) -> Any:
        """Return the content that `write_manifest` stored, or None if it or a file that it depends on has changed."""
        try:
            manifest = read_json(self.directory / _MANIFEST_NAME)
            content = manifest["content"]
            if _hash_content(content) != manifest["content_sha256"]:
                return None
            if any(compute_sha256(self.directory / path) != sha256 for path, sha256 in manifest["files"].items()):
                return None
        except (MmtlineError, OSError, LookupError, TypeError, AttributeError):  # missing or damaged
            return None
        _mark_as_used(self.directory)
        return content

    def write_manifest(self, content: Any, dependencies: Iterable[Path]) -> None:
        """Make the entry valid. `content` has JSON types; `dependencies` are absolute, or relative to the entry."""
        files = {str(path): compute_sha256(self.directory / path) for path in dependencies}
        manifest = dict(content=content, content_sha256=_hash_content(content), files=files)
        write_json(self.directory / _MANIFEST_NAME, manifest)

    def clear(self) -> None:
        """Replace the entry with an empty directory, evicting the least recently used entries. Call it under `lock`."""
        shutil.rmtree(self.directory, ignore_errors=True)
        _create_with_eviction(self.directory, MAX_ENTRIES)

    def get_size_directory(self, shape_wh: tuple[int, int]) -> Path:
        """Return the directory for the files of one input size, which may not exist yet."""
        directory = self.directory / "sizes" / "{}x{}".format(*shape_wh)
        _mark_as_used(directory)
        return directory

    def create_size_directory(self, shape_wh: tuple[int, int]) -> None:
        """Create that directory if necessary, evicting the least recently used sizes. Call it under `lock`."""
        directory = self.get_size_directory(shape_wh)
        if not directory.exists():
            _create_with_eviction(directory, MAX_SIZES_PER_ENTRY)


def _hash_content(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _mark_as_used(directory: Path) -> None:
    with contextlib.suppress(OSError):  # the cache may be read-only
        os.utime(directory)


def _create_with_eviction(directory: Path, max_count: int) -> None:
    siblings = sorted(filter(Path.is_dir, directory.parent.glob("*")), key=lambda path: -path.stat().st_mtime)
    for sibling in siblings[max_count - 1 :]:
        shutil.rmtree(sibling, ignore_errors=True)
    directory.mkdir(parents=True, exist_ok=True)
