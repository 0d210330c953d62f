import cv2
import numpy as np
import onnx
import pytest
import torch

from mmtline.checkpoints.checkpoint import read_checkpoint_dict, write_checkpoint
from mmtline.deploy.backends import runtimes
from mmtline.deploy.int8_calibration import calibrate_int8
from mmtline.deploy.loading import load_backend
from mmtline.deploy.quantization import get_quantizable_layers, measure_input_ranges, quantize_layers
from mmtline.utils.errors import MmtlineError


def write_with_int8_ranges(source, target, ranges):
    content = read_checkpoint_dict(source)
    content["meta"]["mmtline"]["int8_ranges"] = ranges
    write_checkpoint(target, content)
    return target


def test_quantized_layer_matches_integer_arithmetic():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(200, 130), torch.nn.Linear(130, 2))
    inputs = torch.rand(3, 5, 200) * 2 - 0.5
    inputs[0, 0, :2] = torch.tensor([-0.55, 2.0])  # a step of 0.01
    weight, bias = (parameter.detach().numpy().copy() for parameter in network[0].parameters())
    ranges = measure_input_ranges(network, [[inputs[:1]], [inputs[1:]]])
    assert ranges == [("0", pytest.approx(-0.55), 2.0)]  # the second layer is too small

    quantize_layers(network, ranges)
    weight_scales = np.abs(weight).max(1) / 127
    sums = np.round(inputs.numpy() * 100) @ np.round(weight / weight_scales[:, None]).T
    np.testing.assert_allclose(network[0](inputs).detach(), sums * 0.01 * weight_scales + bias, atol=1e-4)


def test_weights_without_vnni_cannot_saturate_16_bit_sums():
    network = torch.nn.ModuleList([torch.nn.Conv2d(200, 130, 1, bias=False), torch.nn.Linear(200, 130)])
    linear_weight = network[1].weight.detach().clone()
    quantize_layers(network, [("0", 0.0, 1.0), ("1", 0.0, 1.0)], has_vnni=False)
    levels = network[0].weight.flatten(1) / network[0].parametrizations.weight[0].scales[:, None]
    assert 2**14 < 2 * 255 * levels.abs().max() < 2**15
    assert torch.equal(network[1].weight, linear_weight)


def test_int8_error_is_small_relative_to_the_variation_of_scores(detector_path, reference_detector, scene):
    backend = load_backend(detector_path, "detector", runtime="openvino-int8")
    assert str(backend.execution) == "cpu, openvino, int8"
    images = [cv2.resize(scene, (128, 96))]
    actual, expected = backend(images)[0]["scores"], reference_detector(images)[0]["scores"]
    # Constant scores would give a ratio of 1, and float32 one below 1e-4.
    assert 1e-3 < (actual - expected).std() / expected.std(0).mean() < 0.2
    nodes = onnx.load(backend.exports.get_dynamic_path(int8=True)).graph.node
    assert [node.op_type for node in nodes].count("DequantizeLinear") >= 2 * len(backend.metadata.int8_ranges) > 0


@pytest.mark.parametrize(
    ("features", "uses_int8"), [(["NEON"], False), (["AVX2"], True), (["AVX2", "AVX512VNNI"], True)]
)
def test_int8_is_the_default_on_cpus_with_avx2(detector_path, monkeypatch, features, uses_int8):
    monkeypatch.setattr(runtimes, "get_cpu_features", lambda: features)
    backend = load_backend(detector_path, "detector", "cpu")
    assert (backend.execution.precision == "int8") == ("int8" in backend.backend_id) == uses_int8


def test_unknown_layer_name_is_an_error_also_for_the_default_runtime(detector_path, tmp_path, monkeypatch):
    monkeypatch.setattr(runtimes, "is_int8_faster", lambda: True)
    path = write_with_int8_ranges(detector_path, tmp_path / "model.pth", [("model.backbone.renamed", -1.0, 1.0)])
    with pytest.raises(MmtlineError, match=r"Unknown layers:\s+model\.backbone\.renamed"):
        load_backend(path, "detector", "cpu")


def test_int8_runtime_refuses_a_detector_without_ranges(detector_path, tmp_path):
    path = write_with_int8_ranges(detector_path, tmp_path / "model.pth", [])
    with pytest.raises(MmtlineError, match="has no int8_ranges"):
        load_backend(path, "detector", runtime="openvino-int8")


def test_calibration_measures_each_large_layer_and_leaves_the_model_unchanged(reference_detector, scene):
    wrapper, metadata = reference_detector.wrapper, reference_detector.metadata
    images = [cv2.resize(scene, (128, 96)), scene[200:296, 200:296]]
    (before,) = reference_detector(images[:1])
    ranges, error = calibrate_int8(wrapper, metadata, images, [images[0][::-1]])
    assert {name for name, _, _ in ranges} == set(get_quantizable_layers(wrapper))
    assert error.passes and error.score_error > 0
    np.testing.assert_array_equal(reference_detector(images[:1])[0]["scores"], before["scores"])
