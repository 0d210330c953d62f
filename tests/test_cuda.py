"""Tests that need a GPU. The CPU's outputs are the reference."""

import json

import numpy as np
import pytest
import torch
from helpers import TINY_CLASSIFIER, TINY_DETECTOR, load_test_config
from mmengine.registry import RUNNERS

import mmtline
from mmtline.apis.train import use_mixed_precision
from mmtline.deploy import parity
from mmtline.deploy.backends.base import get_default_input_size
from mmtline.deploy.loading import load_backend

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize(
    ("name", "data", "options"),
    [("cpu/cie_jhr_swin", "scenes", TINY_DETECTOR), ("bolt_dual_branch", "crops", TINY_CLASSIFIER)],
)
def test_mixed_precision_computes_in_float16_and_updates_weights(name, data, options, request, tmp_path):
    longer = {"train_cfg.max_epochs": 8}  # the loss scale drops the first steps while it settles
    config = load_test_config(name, request.getfixturevalue(data), tmp_path, options | longer)
    use_mixed_precision(config)
    runner, outputs = RUNNERS.build(config), []
    layer = [module for module in runner.model.backbone.modules() if isinstance(module, torch.nn.Linear)][-1]
    layer.register_forward_hook(
        lambda module, _, output: outputs.append((output.dtype, module.weight.detach().clone()))
    )
    runner.train()
    assert (outputs[0][0], layer.weight.device.type) == (torch.float16, "cuda")
    assert not torch.equal(outputs[0][1], layer.weight)


@pytest.mark.parametrize("task", ["detector", "classifier"])
def test_default_backend_uses_cuda_and_matches_cpu(task, request):
    checkpoint = request.getfixturevalue(task)
    on_gpu, on_cpu = load_backend(checkpoint, task), load_backend(checkpoint, task, "cpu", "torch")
    assert on_gpu.execution.device.startswith("cuda")
    samples = on_cpu.create_reference_samples(get_default_input_size(on_cpu.metadata, on_cpu.export_spec["divisor"]))
    assert parity.measure_parity(on_gpu.run, samples, task).passes


def test_inspection_scores_match_cpu(detector, classifier, scenes, tmp_path):
    top_scores = []
    for device in ("cuda", "cpu"):
        models = dict(detector=detector, classifier=classifier, device=device, runtime="torch", min_score=0)
        mmtline.inspect(scenes / "images", out=tmp_path / device, **models)
        annotations = json.loads((tmp_path / device / "detections.json").read_text())["annotations"]
        top_scores.append(sorted(entry["score"] for entry in annotations)[-10:])
    assert len(top_scores[0]) == 10
    np.testing.assert_allclose(*top_scores, rtol=0.05)
