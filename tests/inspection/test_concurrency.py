import threading
from itertools import groupby
from pathlib import Path

import pytest

from mmtline.inspection.options import InspectionOptions
from mmtline.inspection.prefetching import group_by_photo_size, map_in_threads
from mmtline.inspection.process_group import ProcessGroup
from mmtline.utils.cpu import get_photo_worker_count
from mmtline.utils.image_io import PhotoFile


def test_map_in_threads_keeps_order_and_bounds_the_items_in_progress():
    items = iter(range(100))
    results = map_in_threads(lambda item: item * 2, items)
    assert next(results) == 0
    assert next(items) == get_photo_worker_count() + 1
    assert list(results) == [item * 2 for item in range(1, 100) if item != get_photo_worker_count() + 1]


def test_interleaved_photo_sizes_are_grouped_and_none_is_lost():
    files = [(str(index), PhotoFile(Path(), (index % 5, 1), True, 0, b"")) for index in range(400)]
    grouped = list(group_by_photo_size(files))
    assert sorted(name for name, _ in grouped) == sorted(name for name, _ in files)
    assert len(list(groupby(file.size_wh for _, file in grouped))) <= 30


@pytest.mark.parametrize(
    ("options", "expected_device"),
    [({}, "cuda:1"), (dict(device="cuda"), "cuda:1"), (dict(device="cpu"), "cpu"), (dict(runtime="openvino"), None)],
)
def test_every_thread_of_a_rank_uses_that_ranks_gpu(monkeypatch, options, expected_device):
    current = threading.local()  # as in CUDA
    monkeypatch.setenv("WORLD_SIZE", "4")
    monkeypatch.setenv("LOCAL_RANK", "3")
    for name, replacement in {
        "torch.cuda.is_available": lambda: True,
        "torch.cuda.device_count": lambda: 2,
        "torch.cuda.set_device": lambda index: setattr(current, "index", index),
        "torch.distributed.get_rank": lambda: 3,
        "torch.distributed.get_world_size": lambda: 4,
        "mmtline.utils.distributed.join_gloo_group": lambda: None,
    }.items():
        monkeypatch.setattr(name, replacement)
    group = ProcessGroup.join(InspectionOptions(**options))
    assert group.assign_device(InspectionOptions(**options)).device == expected_device
    indices = {getattr(current, "index", None)}
    indices |= set(map_in_threads(lambda _: getattr(current, "index", None), range(20), group.select_gpu))
    assert indices == {1 if expected_device == "cuda:1" else None}
