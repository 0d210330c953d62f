"""Converting a label file's statements about its photo to the terms of a `PhotoIndex`."""

import posixpath
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmtline.data_tools.importers.layout import DirectoryKey, get_directory_key, normalize_name
from mmtline.data_tools.importers.photo_index import PhotoIndex, is_subsequence
from mmtline.data_tools.importers.samples import PhotoReference
from mmtline.utils.image_io import is_photo

_FOREIGN_PATH = re.compile(r"/|\w+:/|\.\./")


class PhotoQuery(NamedTuple):
    """A reference in normalized form.

    Attributes:
        suffix: The stated extension, or "".
        directory: The label file's directory joined with the stated one.
        key: The directory key that the photo should have.
        hinted_key: `key` with the parts of the reference's hint that exist.
        base_key: The parts of `hinted_key` that do not come from the stated path.
        identity: Differs between two references that cannot mean the same photo.
    """

    reference: PhotoReference
    stem: str
    suffix: str
    directory: PurePosixPath
    key: DirectoryKey
    hinted_key: DirectoryKey
    base_key: DirectoryKey
    identity: tuple[object, ...]


def get_stated_path(reference: PhotoReference) -> PurePosixPath:
    """Return the path in the label file, with forward slashes."""
    return PurePosixPath(reference.stated_path.strip().replace("\\", "/"))


def is_foreign_path(path: PurePosixPath) -> bool:
    """Return whether a stated path may begin with directories outside the source."""
    return bool(_FOREIGN_PATH.match(f"{path}/"))


def split_photo_name(name: str) -> tuple[str, str]:
    """Return the normalized stem and photo extension. A name without such an extension is all stem."""
    path = Path(normalize_name(name))
    return (path.stem, path.suffix) if is_photo(path) else (normalize_name(name), "")


def create_queries(index: PhotoIndex, references: Sequence[PhotoReference]) -> list[PhotoQuery]:
    """Return the query of each of a source's references."""
    container_count = _count_container_directories(index, references)
    # If all references state the same unknown directory, it does not distinguish their photos.
    keep_last_directory = len({get_stated_path(reference).parent.name for reference in references}) > 1
    return [_create_query(index, reference, container_count, keep_last_directory) for reference in references]


def _count_container_directories(index: PhotoIndex, references: Sequence[PhotoReference]) -> int:
    """Count the leading directories that hold all label files and no photo, such as `export/`."""
    count = 0
    for names in zip(*{reference.label_file.parent.parts for reference in references}, strict=False):
        key = get_directory_key(names[:1])
        if len(set(names)) > 1 or not key or index.select_known_parts(key):
            break
        count += 1
    return count


def _create_query(
    index: PhotoIndex, reference: PhotoReference, container_count: int, keep_last_directory: bool
) -> PhotoQuery:
    def add_known_parts(prefix: DirectoryKey, key: DirectoryKey) -> DirectoryKey:
        return (*(part for part in index.select_known_parts(prefix) if part not in key), *key)

    label_directory = PurePosixPath(reference.label_file.parent.as_posix())
    stated_path = get_stated_path(reference)
    stated_directory = stated_path.parent
    stem, suffix = split_photo_name(stated_path.name)
    hint_key = get_directory_key(PurePosixPath(reference.hint.replace("\\", "/")).parts)
    if reference.is_named_after_photo:
        stated_stem = stem
        stem, label_suffix = split_photo_name(reference.label_file.stem)
        suffix = label_suffix or (suffix if stated_stem == stem else "")
        # A stated directory is stale after any move, so it is only a hint unless the photo is still there.
        hint_key = index.get_known_suffix(get_directory_key(stated_directory.parts) or hint_key)
        if stated_stem != stem or not index.find_in_directory(stem, label_directory / stated_directory):
            stated_directory = PurePosixPath()

    directory = PurePosixPath(posixpath.normpath(label_directory / stated_directory))
    location_key = get_directory_key(label_directory.parts[container_count:])
    subset_key = get_directory_key([reference.subset] if reference.subset else [])
    key = get_directory_key(stated_directory.parts)
    if is_foreign_path(stated_directory):
        last_part = key[-1:] if keep_last_directory else ()
        key = index.get_known_suffix(key) or index.select_known_parts(key) + last_part
    key = add_known_parts(subset_key, key)
    if not is_subsequence(location_key, key):
        key = location_key + key
    return PhotoQuery(
        reference=reference,
        stem=index.restore_upload_stem(stem),
        suffix=suffix,
        directory=directory,
        key=key,
        hinted_key=add_known_parts(hint_key, key),
        base_key=add_known_parts(hint_key + subset_key, location_key),
        identity=(stem, suffix, get_directory_key(directory.parts), subset_key),
    )
