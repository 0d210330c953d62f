import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import torch
from helpers import run_python_process

from mmtline.deploy import parity
from mmtline.deploy.backends import runtimes
from mmtline.deploy.backends.onnx_backend import OnnxBackend
from mmtline.deploy.backends.torch_backend import TorchBackend
from mmtline.deploy.loading import load_backend
from mmtline.deploy.strategies import CheckpointExports, ExportPlan
from mmtline.utils.errors import MmtlineError

SIZES = [(33, 20), (224, 224), (700, 650), (96, 300)]


def assert_matches_reference(backend, reference, image):
    (actual,), (expected,) = backend([image]), reference([image])
    np.testing.assert_allclose(actual["scores"], expected["scores"], atol=1e-3)
    np.testing.assert_allclose(actual["boxes"], expected["boxes"], rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize("package", ["openvino", "onnxruntime"])
@pytest.mark.parametrize("strategy", ["resized", "traced"])
def test_each_strategy_matches_pytorch_at_each_size(
    detector_path, reference_detector, scene, package, strategy, empty_cache, monkeypatch
):
    opened_paths = []
    open_model = runtimes.Variant.open_model
    monkeypatch.setattr(runtimes, "get_cpu_count", lambda: 1)
    monkeypatch.setattr(
        runtimes.Variant, "open_model", lambda *arguments: opened_paths.append(arguments[1]) or open_model(*arguments)
    )
    exports = CheckpointExports(detector_path, "detector", package)
    plan = ExportPlan(strategy, False, package, "f32")
    backend = OnnxBackend(exports, plan, reference_detector.metadata, reference_detector.export_spec)
    sizes = SIZES[::3]
    for size_wh in sizes * 2:
        assert_matches_reference(backend, reference_detector, cv2.resize(scene, size_wh))
    assert len(opened_paths) == len(sizes)


def test_dynamic_export_of_swin_matches_pytorch_at_other_sizes(detector, scene):
    backend = load_backend(detector, "detector", runtime="onnxruntime")
    assert backend.plan.strategy == "resized"
    reference = TorchBackend.load(detector, "detector")
    reference.half = False
    for size_wh in SIZES:
        assert_matches_reference(backend, reference, cv2.resize(scene, size_wh))


@pytest.mark.parametrize("runtime", ["openvino", "onnxruntime"])
def test_classifier_matches_pytorch_on_a_partial_batch(classifier_path, runtime):
    images = list(parity.create_reference_inputs("classifier", (32, 32), 9)[1][0])
    actual, expected = (
        np.array([row["scores"] for row in load_backend(classifier_path, "classifier", "cpu", name)(images)])
        for name in (runtime, "torch")
    )
    assert np.ptp(expected, axis=0).max() > 0.2
    np.testing.assert_allclose(actual, expected, atol=0.02)


def test_failed_parity_falls_back_to_pytorch_with_a_warning(classifier_path, empty_cache, monkeypatch):
    monkeypatch.setattr(parity, "MAX_SCORE_ERROR", -1)
    for _ in range(2):  # the second time from the cache
        with pytest.warns(UserWarning, match="onnxruntime f32 differs from PyTorch"):
            assert load_backend(classifier_path, "classifier", "cpu").execution[:2] == ("cpu", "torch")
    with pytest.raises(MmtlineError, match="needs the runtime 'torch', got 'openvino'"):
        load_backend(classifier_path, "classifier", runtime="openvino")


def test_runtime_error_is_retried_on_the_next_load(classifier_path, empty_cache, monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError("out of memory")

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="out of memory"):
        patch.setattr(runtimes.Variant, "open_model", raise_memory_error)
        assert load_backend(classifier_path, "classifier", "cpu").execution.runtime == "torch"
    assert load_backend(classifier_path, "classifier", "cpu").execution.runtime == "openvino"


def test_first_run_imports_neither_torch_nor_telemetry(detector_path, classifier_path, empty_cache):
    code = f"""
import os, sys, numpy
from pathlib import Path
from mmtline.deploy.loading import load_backend, prepare_backends

checkpoints = dict(detector=Path({str(detector_path)!r}), classifier=Path({str(classifier_path)!r}))
prepare_backends(checkpoints, "cpu")
load_backend(checkpoints["detector"], "detector", "cpu").detect([numpy.zeros((300, 90, 3), "uint8")])
load_backend(checkpoints["classifier"], "classifier", "cpu")([numpy.zeros((32, 32, 3), "uint8")])
print(os.environ["ORT_DISABLE_TELEMETRY"], callable(sys.modules["openvino"].convert_model), *sys.modules)
"""
    result = run_python_process("-c", code)
    assert result.returncode == 0, result.stderr
    is_telemetry_disabled, has_converter, *modules = result.stdout.split()
    assert (is_telemetry_disabled, has_converter) == ("1", "True")
    assert not {"torch", "mmengine", "openvino_telemetry", "openvino.tools.ovc"} & set(modules)


def test_checkpoint_replaced_in_place_is_exported_again(classifier_path, tmp_path):
    images = [np.full((32, 32, 3), 90, np.uint8)]
    path = shutil.copyfile(classifier_path, tmp_path / "model.pth")
    (before,) = load_backend(path, "classifier", "cpu")(images)
    content = torch.load(classifier_path, weights_only=True)
    content["state_dict"]["logit_offset"] += torch.tensor([3.0, 0, 0])
    torch.save(content, path)
    (after,) = load_backend(path, "classifier", "cpu")(images)
    assert abs(after["scores"][0] - before["scores"][0]) > 0.01


@pytest.mark.parametrize(
    ("device", "runtime", "message"),
    [("cpu", "tensorrt", "runtime must be one of .* got 'tensorrt'"), ("cuda", "openvino", "needs the device 'cpu'")],
)
def test_invalid_runtime_is_refused(detector_path, device, runtime, message):
    with pytest.raises(MmtlineError, match=message):
        load_backend(detector_path, "detector", device, runtime)


def test_first_openvino_call_runs_alone_and_later_calls_concurrently():
    finished = []
    barrier = threading.Barrier(3, timeout=20)

    def run_call(_):
        if finished:
            return barrier.wait() >= 0
        time.sleep(0.1)  # the other threads would enter now if they could
        finished.append(True)
        return False

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(runtimes._serialize_first_call(run_call), range(4))) == [False, True, True, True]
