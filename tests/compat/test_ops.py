"""The fallback ops against reference implementations and, on a compiled stack, against mmcv's own ops."""

import sys

import numpy as np
import pytest
import torch
from helpers import create_random_boxes
from mmcv import ops as mmcv_ops
from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

from mmtline.compat import ops
from mmtline.structures.box_ops import compute_ious

extension = sys.modules["mmcv._ext"]
requires_compiled_ops = pytest.mark.skipif(
    isinstance(extension, ops._FallbackModule), reason="needs compiled mmcv: make test-compiled"
)


def create_scored_boxes(seed):
    rng = np.random.default_rng(seed)
    return torch.tensor(create_random_boxes(rng, 200, (200, 200))).float(), torch.tensor(rng.random(200)).float()


@pytest.mark.parametrize("offset", [0, 1])
def test_nms_is_greedy_suppression(offset):
    boxes, scores = create_scored_boxes(0)
    offset_boxes = boxes.numpy() + np.array([0, 0, offset, offset])
    kept = []
    for index in scores.argsort(descending=True).tolist():
        if not (compute_ious(offset_boxes[[index]], offset_boxes[kept]) > 0.4).any():
            kept.append(index)
    assert ops.nms(boxes, scores, 0.4, offset).tolist() == kept


def test_roi_align_through_mmcv_averages_a_ramp_and_passes_gradcheck():
    ramp = torch.arange(12.0).expand(1, 1, 12, 12).double().clone().requires_grad_()
    rois = torch.tensor([[0, 2, 2, 10, 8.0]]).double()
    assert mmcv_ops.roi_align(ramp, rois, (1, 2)).flatten().tolist() == pytest.approx([3.5, 7.5])
    assert torch.autograd.gradcheck(lambda features: mmcv_ops.roi_align(features, rois, 2), ramp)


def test_focal_loss_equals_mmdetections_python_version():
    logits, labels = torch.randn(30, 4, requires_grad=True), torch.arange(30) % 5  # 4 is background
    expected = py_sigmoid_focal_loss(logits, torch.eye(5)[labels, :4], reduction="none")
    loss, gradient = torch.zeros(30, 4), torch.zeros(30, 4)
    ops.sigmoid_focal_loss_forward(logits.detach(), labels, torch.zeros(0), loss, gamma=2.0, alpha=0.25)
    ops.sigmoid_focal_loss_backward(logits.detach(), labels, torch.zeros(0), gradient, gamma=2.0, alpha=0.25)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected.sum(), logits)[0])


def test_missing_op_raises_with_its_name():
    with pytest.raises(NotImplementedError, match="deform_conv_forward needs compiled mmcv"):
        ops._FallbackModule("mmcv._ext").deform_conv_forward()


@requires_compiled_ops
@pytest.mark.parametrize("offset", [0, 1])
def test_nms_equals_compiled(offset):
    for seed in range(5):
        arguments = create_scored_boxes(seed)
        assert torch.equal(
            ops.nms(*arguments, 0.5, offset), extension.nms(*arguments, iou_threshold=0.5, offset=offset)
        )


@requires_compiled_ops
@pytest.mark.parametrize(("aligned", "ratio"), [(True, 0), (True, 2), (False, 0)])
def test_roi_align_equals_compiled(aligned, ratio):
    features, upstream, empty = torch.randn(2, 3, 50, 50), torch.randn(200, 3, 7, 5), torch.zeros(0)
    rois = torch.cat([(torch.arange(200) % 2)[:, None], create_scored_boxes(1)[0]], 1)
    options = dict(
        aligned_height=7, aligned_width=5, spatial_scale=0.25, sampling_ratio=ratio, pool_mode=1, aligned=aligned
    )
    results = []
    for module in (ops, extension):
        output, gradient = torch.zeros_like(upstream), torch.zeros_like(features)
        module.roi_align_forward(features, rois, output, empty, empty, **options)
        module.roi_align_backward(upstream, rois, empty, empty, gradient, **options)
        results.append((output, gradient))
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)
