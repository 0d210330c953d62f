"""Looking up files by stem and directory, in a time that does not grow with the number of equal stems."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from mmtline.data_tools.importers.layout import DirectoryKey, get_directory_key, normalize_name

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")  # Label Studio prepends it to the name of an uploaded file


def is_subsequence(short: Sequence[str], long: Sequence[str]) -> bool:
    """Return whether `long` contains all parts of `short`, in order."""
    remaining = iter(long)
    return all(part in remaining for part in short)


def _sanitize_upload_name(stem: str) -> str:
    """Apply the changes that Label Studio makes to the name of an uploaded file."""
    return re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_"))


class PhotoIndex:
    """An index of relative paths. Every `stem` argument must be normalized with `normalize_name`.

    Attributes:
        keys: The directory key of each photo.
        directory_keys: The set of these keys.
    """

    def __init__(self, photos: Iterable[Path]) -> None:
        self.keys = {photo: get_directory_key(photo.parent.parts) for photo in photos}
        self.directory_keys = set(self.keys.values())
        self._part_counts = Counter(part for key in self.directory_keys for part in key)
        self._by_directory = defaultdict(list)
        self._by_key = defaultdict(list)
        self._by_part = defaultdict(list)
        self._by_rarest_part = defaultdict(list)
        self._stems_by_upload_name = defaultdict(set)
        for photo, key in self.keys.items():
            stem = normalize_name(photo.stem)
            self._by_directory[stem, normalize_name(photo.parent.as_posix())].append(photo)
            self._by_key[stem, key].append(photo)
            for part in {"", *key}:
                self._by_part[stem, part].append(photo)
            self._by_rarest_part[stem, min(key, key=self._part_counts.__getitem__, default="")].append(photo)
            self._stems_by_upload_name[_sanitize_upload_name(stem)].add(stem)

    def find_in_directory(self, stem: str, directory: PurePosixPath) -> list[Path]:
        """Return the photos in exactly this directory."""
        return self._by_directory.get((stem, normalize_name(posixpath.normpath(directory))), [])

    def find_with_key(self, stem: str, key: DirectoryKey) -> list[Path]:
        """Return the photos in all directories that have `key`."""
        return self._by_key.get((stem, key), [])

    def find_with_longer_key(self, stem: str, key: DirectoryKey) -> list[Path]:
        """Return the photos whose key contains all parts of `key`."""
        photos = min((self._by_part.get((stem, part), []) for part in key or [""]), key=len)
        return [photo for photo in photos if is_subsequence(key, self.keys[photo])]

    def find_with_shorter_key(self, stem: str, key: DirectoryKey) -> list[Path]:
        """Return the photos whose key omits the fewest parts of `key` and adds none."""
        photos = [photo for part in {"", *key} for photo in self._by_rarest_part.get((stem, part), [])]
        photos = [photo for photo in photos if is_subsequence(self.keys[photo], key)]
        part_count = max((len(self.keys[photo]) for photo in photos), default=0)
        return sorted(photo for photo in photos if len(self.keys[photo]) == part_count)

    def select_known_parts(self, key: DirectoryKey) -> DirectoryKey:
        """Return the parts of `key` that occur in the key of any photo."""
        return tuple(part for part in key if part in self._part_counts)

    def get_known_suffix(self, key: DirectoryKey) -> DirectoryKey:
        """Return the longest suffix of `key` whose parts all occur in the keys of photos."""
        start = max((index + 1 for index, part in enumerate(key) if part not in self._part_counts), default=0)
        return key[start:]

    def restore_upload_stem(self, stem: str) -> str:
        """Return the stem that a photo had before Label Studio renamed it to `stem`; otherwise `stem`."""
        prefix = _UPLOAD_PREFIX.match(stem)
        if not prefix or (stem, "") in self._by_part:
            return stem
        stems = self._stems_by_upload_name.get(_sanitize_upload_name(stem[prefix.end() :]), set())
        return next(iter(stems)) if len(stems) == 1 else stem
