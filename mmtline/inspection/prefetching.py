"""Overlapping the reading, decoding and inference of several photos, in bounded memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from mmtline.inspection.records import SkippedFile
from mmtline.utils.cpu import get_photo_worker_count
from mmtline.utils.image_io import PhotoFile

Item = TypeVar("Item")
Result = TypeVar("Result")
NamedFile = tuple[str, PhotoFile | SkippedFile]

_MAX_DEFERRED_BYTES = 128 << 20
_MAX_DEFERRED_FILES = 64


def map_in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], initializer: Callable[[], object] | None = None
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item, in order, with one more item in progress than there are threads.

    Args:
        function: A thread-safe function.
        items: Consumed lazily, in the calling thread.
        initializer: Called once in each worker thread.
    """
    thread_count = get_photo_worker_count()
    executor = ThreadPoolExecutor(thread_count, initializer=initializer)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > thread_count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)


def group_by_photo_size(files: Iterable[NamedFile]) -> Iterator[NamedFile]:
    """Reorder files within a bounded buffer so that equal sizes are adjacent.

    A backend compiles its networks for each photo size, and keeps only a few of them open.
    """
    current_size_wh = None
    deferred: list[tuple[str, PhotoFile]] = []
    for file_name, photo_file in files:
        if isinstance(photo_file, SkippedFile):
            yield file_name, photo_file
        elif current_size_wh in (None, photo_file.size_wh):
            current_size_wh = photo_file.size_wh
            yield file_name, photo_file
        else:
            deferred.append((file_name, photo_file))
            if (
                len(deferred) >= _MAX_DEFERRED_FILES
                or sum(len(file.content) for _, file in deferred) >= _MAX_DEFERRED_BYTES
            ):
                yield from _drain_by_size(deferred)
                current_size_wh = None
    yield from _drain_by_size(deferred)


def _drain_by_size(files: list[tuple[str, PhotoFile]]) -> Iterator[NamedFile]:
    files.sort(key=lambda item: item[1].size_wh)
    while files:
        yield files.pop(0)
