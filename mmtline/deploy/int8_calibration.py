"""Calibration of a detector's int8 ranges, and the check of the quantized detector against the float one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mmtline.deploy.backends.base import pad_batch
from mmtline.deploy.backends.torch_backend import TorchBackend
from mmtline.deploy.fusion import fuse_layers
from mmtline.deploy.parity import ParityResult, create_reference_samples, measure_parity
from mmtline.deploy.quantization import measure_input_ranges, quantize_layers
from mmtline.structures.model_metadata import ModelMetadata


def calibrate_int8(
    wrapper: Any, metadata: ModelMetadata, calibration_images: Sequence[np.ndarray], test_images: Sequence[np.ndarray]
) -> tuple[list[tuple[str, float, float]], ParityResult]:
    """Measure the int8 ranges of a detector, and the error that they cause.

    Args:
        wrapper: A `DenseDetectorWrapper`. It is not modified: a copy runs on the CPU, because other devices, such as
            Apple's, lack the fake quantization operators.
        metadata: The detector's metadata.
        calibration_images: BGR windows on which the ranges are measured.
        test_images: BGR windows of other photos, on which the error is measured.

    Returns:
        The value of `metadata.int8_ranges`, and the larger of its errors on CPUs with and without VNNI. Store the
        ranges only if that `passes`.
    """
    network = fuse_layers(wrapper).cpu()
    divisor = network.export_spec["divisor"]
    batches = ([torch.from_numpy(array) for array in pad_batch([image], divisor)] for image in calibration_images)
    ranges = measure_input_ranges(network, batches)
    run = TorchBackend(network, metadata, half=False).run
    samples = create_reference_samples(run, [pad_batch([image], divisor) for image in test_images])
    errors = []
    for has_vnni in (True, False):
        quantized = fuse_layers(wrapper, use_convolutions=not has_vnni).cpu()
        quantize_layers(quantized, ranges, has_vnni)
        errors.append(measure_parity(TorchBackend(quantized, metadata, half=False).run, samples, "detector"))
    return ranges, ParityResult(*np.max(errors, 0).tolist())
