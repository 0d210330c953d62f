"""Sliced inference behind `test_step`, for `DetInferencer` and `inference_detector`."""

import copy
import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from torch import nn

from mmtline.engine.loops import create_detector, to_instance_data
from mmtline.engine.stock_config import SLICED_DETECTOR
from mmtline.structures.model_metadata import ModelMetadata


@MODELS.register_module(name=SLICED_DETECTOR)
def build_sliced_detector(*, detector: Mapping[str, Any], slicing: Mapping[str, Any], **kwargs: Any) -> nn.Module:
    """Build an MMDetection detector whose `test_step` runs sliced inference on each input.

    It is not a wrapper module: `init_detector` needs `model.backbone` in the config, and the checkpoint's keys.

    Args:
        detector: `dict(type=NAME)`, the class of the detector.
        slicing: `views`, `merge` and `guidance`, as in `ModelMetadata`.
        **kwargs: The detector's arguments.

    Returns:
        The detector. All its other methods still process an input in one pass.
    """
    model = MODELS.build(dict(detector, **kwargs))
    window_model = copy.copy(model)  # shares all submodules, and keeps the original `test_step`
    metadata = ModelMetadata(task="detector", classes=[], **slicing)
    model.test_step = functools.partial(_predict_sliced, window_model, metadata)
    return model


def _predict_sliced(model: nn.Module, metadata: ModelMetadata, data: Mapping[str, Any]) -> list[DetDataSample]:
    detector = create_detector(model, metadata)
    for image, sample in zip(data["inputs"], data["data_samples"], strict=True):
        detections = detector(image.permute(1, 2, 0).contiguous().cpu().numpy())
        boxes = detections.boxes / np.tile(sample.get("scale_factor", (1.0, 1.0)), 2)
        sample.pred_instances = to_instance_data(replace(detections, boxes=boxes))
    return list(data["data_samples"])
