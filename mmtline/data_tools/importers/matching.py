"""Matching labels to photos. Drones repeat `DJI_0001` in every directory, so a stem alone identifies nothing."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from enum import IntEnum
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mmtline.data_tools.importers.layout import (
    find_split_in_path,
    get_directory_key,
    get_directory_split,
    is_image_directory,
    is_label_directory,
    normalize_name,
)
from mmtline.data_tools.importers.photo_index import PhotoIndex
from mmtline.data_tools.importers.photo_query import (
    PhotoQuery,
    create_queries,
    get_stated_path,
    is_foreign_path,
    split_photo_name,
)
from mmtline.data_tools.importers.samples import PhotoReference
from mmtline.utils.image_io import is_photo

# The number of references from which the common base directory of a label file's photos is inferred.
_BASE_SAMPLE_COUNT = 50


class MatchLevel(IntEnum):
    """How a photo was found. A lower level is more certain."""

    LITERAL_PATH = 0
    CORRESPONDING_DIRECTORY = 1
    COMMON_BASE = 2
    COMPATIBLE_DIRECTORY = 3
    OTHER_EXTENSION = 4
    STATED_NAME = 5


class Match(NamedTuple):
    """The photos that a reference may mean.

    Attributes:
        candidates: Empty if the photo is missing, and several if the reference is ambiguous.
        level: How they were found.
        is_contested: Whether an equally certain reference to a different photo has the same candidate.
    """

    candidates: Sequence[Path] = ()
    level: MatchLevel = MatchLevel.LITERAL_PATH
    is_contested: bool = False

    @property
    def photo(self) -> Path | None:
        return self.candidates[0] if len(self.candidates) == 1 and not self.is_contested else None


def match_references(index: PhotoIndex, references: Sequence[PhotoReference]) -> list[Match]:
    """Return the match of each of a source's references. They are resolved together, since they compete for photos."""
    queries = create_queries(index, references)
    matches = [_find_exact(index, query) for query in queries]

    # Labels that have their own photo directory are never matched in another, nor is that directory to other labels.
    pairs = [(query, match) for query, match in zip(queries, matches, strict=True) if match.candidates]
    paired_keys = {query.hinted_key for query, _ in pairs} | (index.directory_keys - {()})
    reserved = {match.candidates[0].parent for query, match in pairs if query.reference.is_named_after_photo}
    positions_by_file = defaultdict(list)
    for position, reference in enumerate(references):
        positions_by_file[reference.label_file, reference.subset].append(position)
    for positions in positions_by_file.values():
        base_matches = []
        if not any(matches[position].candidates for position in positions):
            base_matches = _find_below_common_base(index, [queries[position] for position in positions])
        for position, base_match in itertools.zip_longest(positions, base_matches):
            query = queries[position]
            if base_match is not None:
                matches[position] = base_match
            elif not matches[position].candidates and query.hinted_key not in paired_keys:
                matches[position] = _find_compatible(index, query, reserved)
            if not matches[position].candidates and query.reference.is_named_after_photo:
                matches[position] = _find_renamed(index, query, reserved)
    return _resolve_conflicts(index, queries, matches)


def _find_exact(index: PhotoIndex, query: PhotoQuery) -> Match:
    """Search the stated directory, then the directories with the same key."""
    literal_photos = [] if query.reference.subset else index.find_in_directory(query.stem, query.directory)
    corresponding_photos = index.find_with_key(query.stem, query.key)
    # labels/a.png is the mask of images/a.jpg, although it is next to labels/a.txt.
    is_mask = all(_get_directory_type(photo) < 0 for photo in literal_photos)
    if is_mask and not query.suffix and any(_get_directory_type(photo) > 0 for photo in corresponding_photos):
        literal_photos = []
    for photos, level in (
        (literal_photos, MatchLevel.LITERAL_PATH),
        (corresponding_photos, MatchLevel.CORRESPONDING_DIRECTORY),
        (index.find_with_key(query.stem, query.hinted_key), MatchLevel.CORRESPONDING_DIRECTORY),
    ):
        candidates = _select_candidates(photos, query)
        if candidates:
            return Match(candidates, level)
    return Match()


def _find_below_common_base(index: PhotoIndex, queries: Sequence[PhotoQuery]) -> list[Match]:
    """Match a label file that lists a directory tree to the one directory that holds most of that tree.

    Returns:
        A match for each query, or an empty list if the file states only one directory or no base is the best.
    """
    paths = [get_stated_path(query.reference).parent for query in queries]
    if len(set(paths)) < 2:
        return []
    prefix: tuple[str, ...] = ()
    if all(map(is_foreign_path, paths)):
        columns = zip(*(path.parts for path in paths), strict=False)
        prefix = tuple(names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, columns))
    subdirectories = [path.parts[len(prefix) :] for path in paths]
    required_parts = {*queries[0].base_key, *index.get_known_suffix(get_directory_key(prefix))}
    stated_split = get_directory_split(queries[0].reference.subset or queries[0].reference.hint)

    votes: Counter[PurePosixPath] = Counter()
    step = len(queries) // _BASE_SAMPLE_COUNT + 1
    for query, parts in zip(queries[::step], subdirectories[::step], strict=True):
        for photo in index.find_with_longer_key(query.stem, query.base_key[-1:] + get_directory_key(parts)):
            base_parts = photo.parent.parts[: len(photo.parent.parts) - len(parts)]
            is_below = list(map(normalize_name, photo.parent.parts)) == list(map(normalize_name, base_parts + parts))
            is_other_split = stated_split and find_split_in_path(base_parts) not in (None, stated_split)
            if is_below and not is_other_split and required_parts.issubset(get_directory_key(base_parts)):
                votes[PurePosixPath(*base_parts)] += 1
    ranking = [*votes.most_common(2), (PurePosixPath(), 0), (PurePosixPath(), 0)]
    if ranking[0][1] <= max(ranking[1][1], 1):
        return []
    directories = [ranking[0][0].joinpath(*parts) for parts in subdirectories]
    return [
        Match(_select_candidates(index.find_in_directory(query.stem, directory), query), MatchLevel.COMMON_BASE)
        for query, directory in zip(queries, directories, strict=True)
    ]


def _find_compatible(index: PhotoIndex, query: PhotoQuery, reserved: Collection[Path]) -> Match:
    """Search the directories whose key only adds parts to the query's, or else only omits some."""
    key = query.hinted_key
    photos = index.find_with_longer_key(query.stem, key) or index.find_with_shorter_key(query.stem, key)
    photos = [photo for photo in photos if photo.parent not in reserved]
    return Match(_select_candidates(photos, query), MatchLevel.COMPATIBLE_DIRECTORY)


def _find_renamed(index: PhotoIndex, query: PhotoQuery, reserved: Collection[Path]) -> Match:
    """Search for a photo that was converted to another file type, or whose label file was renamed."""
    if query.suffix and not is_photo(Path(query.reference.label_file.stem)):
        candidates = _find_exact(index, query._replace(suffix="")).candidates
        if candidates and all(_get_directory_type(photo) >= 0 for photo in candidates):
            return Match(candidates, MatchLevel.OTHER_EXTENSION)
    stem, suffix = split_photo_name(get_stated_path(query.reference).name)
    if not stem or stem == query.stem:
        return Match()
    query = query._replace(stem=stem, suffix=suffix)
    candidates = _find_exact(index, query).candidates or _find_compatible(index, query, reserved).candidates
    return Match(candidates, MatchLevel.STATED_NAME)


def _resolve_conflicts(index: PhotoIndex, queries: Sequence[PhotoQuery], matches: list[Match]) -> list[Match]:
    """Keep each photo for its most certain references, and for none if those contradict each other."""
    positions_by_photo = defaultdict(list)
    for position, match in enumerate(matches):
        if match.photo:
            positions_by_photo[match.photo].append(position)
    for photo, positions in positions_by_photo.items():
        best_level = min(matches[position].level for position in positions)
        best_queries = [queries[position] for position in positions if matches[position].level == best_level]
        best_files = {query.reference.label_file for query in best_queries}
        is_contested = len({query.identity for query in best_queries}) > 1
        for position in positions:
            query = queries[position]
            if matches[position].level == best_level:
                matches[position] = matches[position]._replace(is_contested=is_contested)
            elif query.reference.label_file in best_files or not _is_second_listing(query, index.keys[photo]):
                matches[position] = Match()
    return matches


def _is_second_listing(query: PhotoQuery, photo_key: Sequence[str]) -> bool:
    """Return whether a less certain reference only omits directories, as an `all.json` beside `train.json` does."""
    stated_parts = {*query.hinted_key, get_directory_split(query.reference.hint)} - {None}
    return not query.reference.is_named_after_photo and stated_parts.issubset(photo_key)


def _get_directory_type(photo: Path) -> int:
    """Return 1 for a file in a directory of images, -1 in one of labels or masks, and 0 if that is unclear."""
    directories = photo.parent.parts
    return any(map(is_image_directory, directories)) - any(map(is_label_directory, directories[-2:]))


def _select_candidates(photos: Sequence[Path], query: PhotoQuery) -> list[Path]:
    """Return the photos with the stated extension that rank highest by directory type, shared parts and exact case."""
    exact_names = {query.reference.label_file.stem, get_stated_path(query.reference).name}
    ranks = {
        photo: (
            _get_directory_type(photo),
            len(set(photo.parent.parts) & set(query.directory.parts)),
            not exact_names.isdisjoint((photo.name, photo.stem)),
        )
        for photo in photos
        if query.suffix in ("", photo.suffix.casefold())
    }
    best_rank = max(ranks.values(), default=None)
    return [photo for photo, rank in ranks.items() if rank == best_rank]
