"""A training dataset of windows that are cut from the photos while loading."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import Any, NamedTuple

import numpy as np
from mmdet.registry import DATASETS
from torch.utils.data import get_worker_info

from mmtline.datasets.photo_dataset import PhotoDataset, create_worker_rng
from mmtline.slicing.views import View, Window
from mmtline.slicing.window_sampling import WindowSampler, get_visible_boxes
from mmtline.utils.errors import MmtlineError

# With integer indices, unused windows of this many times `photos_per_block` photos are kept.
_CACHED_BLOCK_COUNT = 8


class WindowKey(NamedTuple):
    """All that determines a window, so that workers share no state and a resumed run sees the same data."""

    seed: int
    epoch: int
    rank: int
    step_count: int
    batch_size: int
    step: int
    index_in_batch: int


class _Sample(NamedTuple):
    photo_index: int
    image: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray


_Block = dict[tuple[int, int], _Sample]  # by step and index in the batch


@DATASETS.register_module()
class WindowDataset(PhotoDataset):
    """Training windows of every view.

    Decoding a photo costs about as much as training on a window. So `WindowBatchSampler`'s keys are served in
    blocks: the windows of several steps are cut from a few photos, each of which is decoded once. A batch has a
    single view and needs no padding, and memory does not grow with the dataset. A loader worker cuts its next block
    in a background thread.

    An integer index, as dataset wrappers and stock tools use, gives a random window of photo `index % photo count`.

    Args:
        windows_per_epoch: The length of the dataset, over all ranks.
        photos_per_block: A larger value gives more varied batches, and needs more memory.
        windows_per_photo: The mean number of windows that are cut from a decoded photo.
        sampling: Arguments of `WindowSampler`.
        **kwargs: Arguments of `BasePhotoDataset`, with any number of `views`.
    """

    def __init__(
        self,
        *,
        windows_per_epoch: int,
        photos_per_block: int = 32,
        windows_per_photo: int = 16,
        sampling: Mapping[str, float] | None = None,
        **kwargs: Any,
    ) -> None:
        self.windows_per_epoch = windows_per_epoch
        self.photos_per_block = photos_per_block
        self.windows_per_photo = windows_per_photo
        for name in ("windows_per_epoch", "photos_per_block", "windows_per_photo"):
            if not isinstance(getattr(self, name), int) or getattr(self, name) < 1:
                raise MmtlineError(f"{name} must be a positive integer, got {getattr(self, name)!r}.")
        self._sampling = dict(sampling or {})
        self._block: _Block = {}
        self._block_key: WindowKey | None = None
        self._prefetch_pool: ThreadPool | None = None
        self._prefetched_blocks: dict[WindowKey, AsyncResult[_Block]] = {}
        self._cached_samples: dict[int, list[_Sample]] = {}
        super().__init__(**kwargs)

    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            self.window_sampler = WindowSampler(self.split.photos, self.labels, **self._sampling)

    def __len__(self) -> int:
        return self.windows_per_epoch

    def get_data_info(self, idx: int) -> dict[str, Any]:
        self.full_init()
        return super().get_data_info(idx % len(self.data_list))

    def prepare_data(self, idx: int | WindowKey) -> Any:
        sample = self._get_block_sample(idx) if isinstance(idx, WindowKey) else self._get_random_sample(idx)
        return self._run_pipeline(sample.photo_index, sample.image.copy(), sample.boxes, sample.labels)

    def _get_block_sample(self, key: WindowKey) -> _Sample:
        # A loader assigns steps to its workers in turn, so a block has every `worker_count`-th step.
        worker_info = get_worker_info()
        worker_count = worker_info.num_workers if worker_info else 1
        span = max(self.photos_per_block * self.windows_per_photo // key.batch_size, 1) * worker_count
        block_key = key._replace(step=key.step // span * span + key.step % worker_count, index_in_batch=0)
        if block_key != self._block_key:
            self._block = {}
            prefetched = self._prefetched_blocks.pop(block_key, None)
            self._block = prefetched.get() if prefetched else self._cut_block(block_key, span, worker_count)
            self._block_key = block_key
            if worker_info:
                self._prefetch_next_block(block_key, span, worker_count)
        return self._block[key.step, key.index_in_batch]

    def _prefetch_next_block(self, block_key: WindowKey, span: int, worker_count: int) -> None:
        next_key = block_key._replace(step=block_key.step + span)
        if next_key.step >= next_key.step_count:  # only a persistent worker lives to use this one
            next_key = block_key._replace(epoch=block_key.epoch + 1, step=block_key.step % worker_count)
        self._prefetch_pool = self._prefetch_pool or ThreadPool(1)  # its daemon thread never delays the worker's exit
        pending_block = self._prefetch_pool.apply_async(self._cut_block, (next_key, span, worker_count))
        self._prefetched_blocks = {next_key: pending_block}

    def _cut_block(self, key: WindowKey, span: int, worker_count: int) -> _Block:
        steps = range(key.step, min(key.step + span, key.step_count), worker_count)
        rng = np.random.default_rng([key.seed, key.epoch, key.rank, key.step])
        photo_count = max(len(steps) * key.batch_size // self.windows_per_photo, key.batch_size)
        photo_indices = rng.permutation(len(self.split.photos))[:photo_count].tolist()
        positions_by_photo = defaultdict(list)
        windows_by_photo = defaultdict(list)
        for step, view in zip(steps, self._draw_views(len(steps), rng), strict=True):
            windows = self.window_sampler.draw(view, photo_indices, key.batch_size, rng)
            for index_in_batch, (photo_index, window) in enumerate(windows):
                positions_by_photo[photo_index].append((step, index_in_batch))
                windows_by_photo[photo_index].append((view, window))
        block: _Block = {}
        for photo_index, positions in positions_by_photo.items():
            samples = self._cut_windows(photo_index, windows_by_photo[photo_index], rng)
            block.update(zip(positions, samples, strict=True))
        return block

    def _get_random_sample(self, index: int) -> _Sample:
        if not 0 <= index < len(self):
            raise IndexError(f"index must be in [0, {len(self)}), got {index}.")
        rng = create_worker_rng()
        photo_count = len(self.split.photos)
        # If there are more photos than indices, they share them, so that every photo is used.
        photo_index = int(rng.choice(range(index % photo_count, photo_count, len(self))))
        samples = self._cached_samples.pop(photo_index, None)
        if not samples:
            views = self._draw_views(self.windows_per_photo, rng)
            windows = [(view, self.window_sampler.draw(view, [photo_index], 1, rng)[0][1]) for view in views]
            samples = list(self._cut_windows(photo_index, windows, rng))
        if len(samples) > 1 and len(self._cached_samples) < _CACHED_BLOCK_COUNT * self.photos_per_block:
            self._cached_samples[photo_index] = samples[1:]
        return samples[0]

    def _draw_views(self, count: int, rng: np.random.Generator) -> list[View]:
        """Sample systematically, so that each view has its `share` of any block and epochs take equal time."""
        bounds = np.cumsum([view.share for view in self.views])
        positions = (rng.permutation(count) + rng.random()) / count * bounds[-1]
        return [self.views[index] for index in np.searchsorted(bounds, positions)]

    def _cut_windows(
        self, photo_index: int, windows: Sequence[tuple[View, Window]], rng: np.random.Generator
    ) -> Iterator[_Sample]:
        pyramid, photo, labels = self._load_training_photo(photo_index, rng)
        for view, window in windows:
            boxes, box_indices = get_visible_boxes(window, photo, view.mark)
            yield _Sample(photo_index, pyramid.extract_window(window), boxes, labels[box_indices])
