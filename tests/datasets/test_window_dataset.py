import pickle

import numpy as np
import pytest
from helpers import TINY_DETECTOR, load_test_config, save_image, write_split
from mmengine import DefaultScope
from mmengine.runner import Runner
from PIL import Image

from mmtline.apis.train import train_model
from mmtline.checkpoints.checkpoint import Checkpoint
from mmtline.datasets import photo_dataset
from mmtline.datasets.window_dataset import WindowDataset
from mmtline.slicing.image_pyramid import PAD_BGR
from mmtline.utils import image_io

VIEWS = [dict(fit=(96, 96), sizes=(16, 1e9)), dict(scale=0.8, window=64, overlap=8, sizes=(0, 40))]


@pytest.fixture
def squares(tmp_path):
    """A dataset of two black photos, one of which has a small red square and a large green one."""
    annotations = [("red", [200, 90, 20, 20]), ("green", [20, 40, 120, 120])]
    write_split(tmp_path, "train", {"a.png": annotations, "empty.png": []}, size=(320, 240))
    pixels = np.zeros((240, 320, 3), np.uint8)
    save_image(Image.fromarray(pixels), tmp_path / "images/empty.png")
    pixels[90:110, 200:220, 0] = pixels[40:160, 20:140, 1] = 255
    save_image(Image.fromarray(pixels), tmp_path / "images/a.png")
    return tmp_path


@pytest.fixture
def decoded_paths(monkeypatch):
    paths = []
    monkeypatch.setattr(photo_dataset, "read_photo", lambda path: paths.append(path) or image_io.read_photo(path))
    return paths


def build_loader(root, *, wrapper=None, seed=0, dataset_options=None, **loader_options):
    dataset = dict(
        type="WindowDataset", data_root=str(root), views=VIEWS, windows_per_epoch=128, **dataset_options or {}
    )
    if wrapper:
        dataset = (
            dict(wrapper, datasets=[dataset] * 2) if "Concat" in wrapper["type"] else dict(wrapper, dataset=dataset)
        )
    samplers = dict(sampler=dict(type="DefaultSampler"), batch_sampler=dict(type="WindowBatchSampler"))
    with DefaultScope.overwrite_default_scope("mmdet"):
        config = dict(samplers, dataset=dataset, batch_size=4, collate_fn=list, **loader_options)
        return Runner.build_dataloader(config, seed)


def assert_boxes_enclose_squares(sample):
    for box, label in zip(sample["gt_bboxes"].numpy(), sample["gt_bboxes_labels"], strict=True):
        rows, columns = np.nonzero(sample["img"][..., label + 1] > max(PAD_BGR) + 8)  # green, then red
        assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == pytest.approx(box, abs=1.1)


def compute_checksums(loader, epoch):
    loader.batch_sampler.sampler.set_epoch(epoch)
    return [int(sample["img"].sum()) for batch in loader for sample in batch]


@pytest.mark.parametrize("worker_count", [0, 2])
def test_boxes_enclose_their_objects_in_every_window(squares, worker_count):
    paths = sorted(squares.rglob("*"))
    observed = set()
    for batch in build_loader(squares, num_workers=worker_count):
        assert len({sample["img"].shape for sample in batch}) == 1
        for sample in batch:
            observed.add((sample["img"].shape[:2], len(sample["gt_bboxes"]) > 0))
            assert_boxes_enclose_squares(sample)
    assert observed >= {((72, 96), True), ((64, 64), True), ((64, 64), False)}
    assert sorted(squares.rglob("*")) == paths


def test_epoch_decodes_each_photo_once_and_depends_only_on_seed_and_epoch(squares, decoded_paths):
    checksums = compute_checksums(build_loader(squares), 1000)
    assert len(decoded_paths) == 2
    assert checksums == compute_checksums(build_loader(squares), 1000)
    assert checksums != compute_checksums(build_loader(squares), 1001)
    assert checksums != compute_checksums(build_loader(squares, seed=1), 1000)


def test_prefetching_worker_yields_the_windows_of_the_main_process(squares):
    dataset_options = dict(photos_per_block=2, windows_per_photo=24)  # three blocks an epoch, the last one shorter
    expected_loader = build_loader(squares, dataset_options=dataset_options)
    loader = build_loader(squares, dataset_options=dataset_options, num_workers=1, persistent_workers=True)
    for epoch in (0, 1, 5):  # the worker has prefetched for epoch 2, not 5
        assert compute_checksums(loader, epoch) == compute_checksums(expected_loader, epoch)


def test_dataset_can_be_pickled_for_spawned_workers(squares):
    dataset = WindowDataset(data_root=str(squares), views=VIEWS, windows_per_epoch=4)
    assert len(list(pickle.loads(pickle.dumps(dataset)))) == 4


@pytest.mark.parametrize(
    ("wrapper", "window_count"),
    [
        (dict(type="RepeatDataset", times=2), 256),
        (dict(type="ConcatDataset"), 256),
        (dict(type="ClassBalancedDataset", oversample_thr=1.0), 192),  # repeats the photo that has objects
    ],
)
def test_wrappers_get_correct_windows_without_decoding_a_photo_for_each(squares, decoded_paths, wrapper, window_count):
    samples = [sample for batch in build_loader(squares, wrapper=wrapper) for sample in batch]
    assert len(samples) == window_count
    assert len(decoded_paths) <= window_count / 16 + 4
    assert {label for sample in samples for label in sample["gt_bboxes_labels"]} == {0, 1}
    for sample in samples:
        assert_boxes_enclose_squares(sample)


def test_indices_reach_every_photo_when_there_are_more_photos_than_windows(squares):
    np.random.seed(0)
    dataset = WindowDataset(data_root=str(squares), views=VIEWS, windows_per_epoch=1)
    assert len({dataset[0]["img_path"] for _ in range(20)}) == 2


def test_detector_trains_on_mosaics(scenes, tmp_path):
    config = load_test_config("cpu/cie_jhr_swin", scenes, tmp_path, TINY_DETECTOR)
    loading = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations", with_bbox=True)]
    config.train_dataloader.dataset = dict(
        type="MultiImageMixDataset",
        dataset=dict(config.train_dataloader.dataset, pipeline=loading),
        pipeline=[dict(type="Mosaic", img_scale=(64, 64)), dict(type="PackDetInputs")],
    )
    metadata = Checkpoint.read(train_model(config)).metadata
    assert (metadata.trained_steps, metadata.bolt_classes) == (4, ["bolt"])
