"""A fallback for mmcv's compiled module, built on torchvision's NMS, RoIAlign and focal loss.

The signatures are those of `mmcv._ext`, which writes its results into the tensors that it is given.
"""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
    boxes = boxes.float()
    return torchvision.ops.nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores.float(), iou_threshold)


def _compute_roi_align(
    features: Tensor,
    rois: Tensor,
    *,
    aligned_height: int,
    aligned_width: int,
    spatial_scale: float,
    sampling_ratio: int,
    pool_mode: int,
    aligned: bool,
) -> Tensor:
    if pool_mode != 1:
        _raise_missing_op("roi_align with pool_mode='max'")
    size = (aligned_height, aligned_width)
    return torchvision.ops.roi_align(features, rois.to(features.dtype), size, spatial_scale, sampling_ratio, aligned)


def roi_align_forward(features: Tensor, rois: Tensor, output: Tensor, *_argmax: Tensor, **options: Any) -> None:
    output.copy_(_compute_roi_align(features, rois, **options))


def roi_align_backward(
    grad_output: Tensor, rois: Tensor, _argmax_y: Tensor, _argmax_x: Tensor, grad_input: Tensor, **options: Any
) -> None:
    # Average pooling is linear, so its gradient is the same at any input.
    grad_input.copy_(
        _compute_gradient(lambda features: _compute_roi_align(features, rois, **options), grad_input, grad_output)
    )


def _compute_focal_loss(logits: Tensor, labels: Tensor, class_weights: Tensor, gamma: float, alpha: float) -> Tensor:
    one_hot = labels[:, None] == torch.arange(logits.shape[1], device=logits.device)
    loss = torchvision.ops.sigmoid_focal_loss(logits.float(), one_hot.float(), alpha, gamma)
    return loss * class_weights[labels, None] if class_weights.numel() else loss


def sigmoid_focal_loss_forward(
    logits: Tensor, labels: Tensor, class_weights: Tensor, output: Tensor, gamma: float, alpha: float
) -> None:
    output.copy_(_compute_focal_loss(logits, labels, class_weights, gamma, alpha))


def sigmoid_focal_loss_backward(
    logits: Tensor, labels: Tensor, class_weights: Tensor, grad_input: Tensor, gamma: float, alpha: float
) -> None:
    grad_input.copy_(
        _compute_gradient(lambda x: _compute_focal_loss(x, labels, class_weights, gamma, alpha).sum(), logits, None)
    )


def _compute_gradient(function: Callable[[Tensor], Tensor], inputs: Tensor, grad_output: Tensor | None) -> Tensor:
    with torch.enable_grad():
        inputs = inputs.detach().requires_grad_()
        return torch.autograd.grad(function(inputs), inputs, grad_output)[0]


def _raise_missing_op(name: str) -> NoReturn:
    raise NotImplementedError(
        f"The mmcv op {name} needs compiled mmcv; without it, mmtline supplies only NMS, RoIAlign and "
        "sigmoid focal loss. Install a build of mmcv with ops for your torch."
    )


class _FallbackModule(ModuleType):
    def __getattr__(self, name: str) -> Callable[..., NoReturn]:
        if name.startswith("_"):
            raise AttributeError(name)
        # mmcv asserts on import that every op exists, so the others may fail only when called.
        return lambda *_args, **_kwargs: _raise_missing_op(name)


def install_fallback_ops() -> None:
    """Register the fallback as `mmcv._ext`. An op that it lacks raises `NotImplementedError` when called."""
    module = _FallbackModule("mmcv._ext")
    module.__spec__ = ModuleSpec(module.__name__, loader=None)
    for op in (nms, roi_align_forward, roi_align_backward, sigmoid_focal_loss_forward, sigmoid_focal_loss_backward):
        setattr(module, op.__name__, op)
    sys.modules[module.__name__] = module
