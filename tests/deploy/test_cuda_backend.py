"""The PyTorch backend on CUDA, compared with its results on the CPU. These tests are skipped without a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from mmtline.deploy.backends import torch_backend
from mmtline.deploy.backends.base import pad_batch
from mmtline.deploy.backends.torch_decoding import select_batch_detections
from mmtline.deploy.loading import load_backend
from mmtline.deploy.parity import create_reference_inputs, measure_parity
from mmtline.inspection.detector import Detector
from mmtline.models.dense_heads.point_head import build_level_targets
from mmtline.models.task_modules.dynamic_atss_assigner import BatchBoxes, DynamicATSSAssigner
from mmtline.slicing.dense_decoding import select_detections
from mmtline.structures.box_ops import compute_ious

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_default_backend_uses_an_indexed_gpu_and_passes_parity(detector_path, reference_detector):
    backend = load_backend(detector_path, "detector")
    assert backend.execution == (f"cuda:{torch.cuda.current_device()}", "torch", "float16")
    samples = reference_detector.create_reference_samples((224, 160))
    assert measure_parity(lambda *inputs: backend.run(*inputs, half=True), samples, "detector").passes


def test_decoding_on_the_gpu_matches_numpy(reference_detector, scene):
    outputs = reference_detector.run(*pad_batch([scene[::4, ::4], scene[::-4, ::4], scene[::4, ::4] * 0], 32))
    test_cfg = reference_detector.export_spec["test_cfg"] | dict(score_thr=0.02)
    batch = select_batch_detections({name: torch.tensor(x).cuda() for name, x in outputs.items()}, (160, 106), test_cfg)
    assert len(batch[0]) > 3
    for index in range(2):  # the blank image has tied scores, whose order is undefined
        expected = select_detections({name: x[index] for name, x in outputs.items()}, (160, 106), test_cfg)
        np.testing.assert_allclose(batch[index].boxes, expected.boxes, atol=1e-4)


def test_concurrent_photos_find_the_cpu_detections_without_the_cpu_lock(
    detector_path, reference_detector, scene, monkeypatch
):
    expected = Detector(reference_detector)(scene)[:3]
    monkeypatch.setattr(torch_backend, "_CPU_LOCK", None)  # entering it would raise
    detector = Detector.load(detector_path, "cuda")
    with ThreadPoolExecutor(4) as pool:
        for detections in pool.map(detector, [scene] * 8):
            assert compute_ious(expected.boxes, detections.boxes).max(1).min() > 0.8


def test_classifier_runs_from_another_thread_on_the_last_gpu(classifier_path):
    with torch.cuda.device(torch.cuda.device_count() - 1):
        backend = load_backend(classifier_path, "classifier", "cuda")
    assert backend.device.index == torch.cuda.device_count() - 1
    images = list(create_reference_inputs("classifier", (32, 32), 9)[1][0])
    with ThreadPoolExecutor(1) as pool:
        actual = pool.submit(backend, images).result()
    expected = load_backend(classifier_path, "classifier", "cpu", "torch")(images)
    np.testing.assert_allclose([row["scores"] for row in actual], [row["scores"] for row in expected], atol=0.05)


def test_targets_match_the_cpu_without_host_synchronization():
    def build_targets(anchors, predicted, is_valid, boxes, image_indices):
        ground_truth = BatchBoxes(boxes, image_indices)
        ignored = BatchBoxes(boxes[:2] + 30, image_indices[:2])
        gt_inds, _ = DynamicATSSAssigner().assign_batch(anchors, [300, 100], predicted, is_valid, ground_truth, ignored)
        return gt_inds, *build_level_targets(ground_truth, 3, (28, 28), 8)

    torch.manual_seed(0)
    corners = torch.rand(420, 2) * 180
    all_boxes = torch.cat([corners, corners + 20 + 20 * torch.rand(420, 2)], 1)
    anchors, boxes = all_boxes.split([400, 20])
    inputs = [anchors, anchors + 3 * torch.randn(3, 400, 4), torch.rand(3, 400) > 0.1, boxes, torch.arange(20) % 3]
    gpu_inputs = [tensor.cuda() for tensor in inputs]
    torch.cuda.set_sync_debug_mode("error")
    try:
        actual = build_targets(*gpu_inputs)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    torch.testing.assert_close([tensor.cpu() for tensor in actual], list(build_targets(*inputs)))
