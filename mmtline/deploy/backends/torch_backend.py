"""Inference in PyTorch: on a GPU, during training, and as the reference for the other runtimes."""

import contextlib
import functools
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mmtline.checkpoints.checkpoint import Checkpoint, to_builtin_types
from mmtline.deploy import parity
from mmtline.deploy.backends.base import (
    ExecutionInfo,
    Outputs,
    compute_checkpoint_sha256,
    get_default_input_size,
    pad_batch,
    split_into_batches,
    unbatch_outputs,
)
from mmtline.deploy.backends.torch_decoding import select_batch_detections
from mmtline.models.classifiers.bolt_classifier import BoltClassifier
from mmtline.models.classifiers.wrapper import ClassifierWrapper
from mmtline.models.detectors.wrappers import wrap_detector
from mmtline.models.registration import register_models
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata, Task
from mmtline.utils.errors import MmtlineError
from mmtline.utils.precision import cpu_has_bfloat16, half_precision

# A CPU is fastest while a batch's activations stay in its cache.
_CPU_BATCH_PIXELS = 400_000
_CUDA_BATCH_PIXELS = 6_000_000
_BUILD_LOCK = threading.Lock()  # mmengine's default scope is global
_CPU_LOCK = threading.Lock()  # one forward pass already uses every core


class TorchBackend:
    """A `Backend` that runs a model in PyTorch, on the device of its weights.

    Args:
        wrapper: A `ClassifierWrapper` or the result of `wrap_detector`, in eval mode.
        metadata: The model's metadata.
        half: Whether to use half precision where it is faster. The default is yes on a CPU, where bfloat16 has
            float32's range, and on CUDA if float16 passes the parity check.
        sha256: The hash of the checkpoint, if the model comes from one.
    """

    def __init__(self, wrapper: Any, metadata: ModelMetadata, half: bool | None = None, sha256: str = "") -> None:
        self.wrapper = wrapper
        self.metadata = metadata
        self.sha256 = sha256
        self.export_spec: Mapping[str, Any] = to_builtin_types(wrapper.export_spec)
        self.device: torch.device = next(wrapper.parameters()).device
        is_cuda = self.device.type == "cuda"
        self.batch_pixels = _CUDA_BATCH_PIXELS if is_cuda else _CPU_BATCH_PIXELS
        # `half_precision` patches the model, so even on CUDA one thread at a time enqueues a forward pass.
        self._forward_lock = threading.Lock() if is_cuda else _CPU_LOCK
        if half is None:
            half = not is_cuda or self._check_half_precision()
        self.half = half

    @classmethod
    def load(cls, path: Path, task: Task | None, device: str = "cpu") -> "TorchBackend":
        """Load the checkpoint at `path` onto `device`. With a `task`, a checkpoint of the other task is refused."""
        if device == "cuda" and torch.cuda.is_available():
            # The current device is per thread, and data preprocessors would keep the name without an index.
            device = f"cuda:{torch.cuda.current_device()}"
        checkpoint = Checkpoint.read(path)
        metadata = checkpoint.metadata
        with _BUILD_LOCK:
            register_models()
            model = checkpoint.build_model(task, device)
        wrapper: Any
        if metadata.task == "detector":
            wrapper = wrap_detector(model)
        elif isinstance(model, BoltClassifier) and metadata.crop_view:
            wrapper = ClassifierWrapper(model)
        else:
            raise MmtlineError(
                f"{path} is not a BoltClassifier trained on a CropDataset. Train one from the config bolt_dual_branch."
            )
        return cls(wrapper.eval(), metadata, sha256=compute_checkpoint_sha256(path))

    @property
    def execution(self) -> ExecutionInfo:
        precision = "float32"
        if self.half and self.device.type == "cuda":
            precision = "float16"
        elif self.half and self.device.type == "cpu" and cpu_has_bfloat16():
            precision = "bfloat16"
        return ExecutionInfo(str(self.device), "torch", precision)

    @property
    def backend_id(self) -> str:
        return f"torch {self.device.type}"  # without the device index, which differs between ranks

    def __call__(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        outputs = []
        for batch in self._split_into_batches(images):
            batch_outputs = self.run(*pad_batch(batch, self.export_spec["divisor"]), half=self.half)
            outputs += unbatch_outputs(batch_outputs, len(batch))
        return outputs

    def detect(self, images: Sequence[np.ndarray]) -> list[Detections]:
        detections = []
        if not self.export_spec["exports"]:  # the model has applied NMS, and padded its results with a score of -1
            for row in self(images):
                padded = Detections(row["boxes"].astype(float), row["scores"].astype(float), row["labels"])
                detections.append(padded[padded.scores >= 0])
            return detections
        height, width = images[0].shape[:2]
        for batch in self._split_into_batches(images):
            outputs = self._forward(*pad_batch(batch, self.export_spec["divisor"]), half=self.half)
            detections += select_batch_detections(outputs, (width, height), self.export_spec["test_cfg"])
        return detections

    def run(self, images: np.ndarray, size_wh: np.ndarray, half: bool = False) -> Outputs:
        """An `InferenceFunction`, in float32 unless `half` is set."""
        return {name: values.cpu().numpy() for name, values in self._forward(images, size_wh, half).items()}

    def create_reference_samples(self, shape_wh: tuple[int, int]) -> list[parity.ReferenceSample]:
        """Return the parity check's inputs of the padded size `shape_wh`, with their float32 outputs."""
        spec = self.export_spec
        inputs = parity.create_reference_inputs(self.metadata.task, shape_wh, spec["batch"], spec["divisor"])
        return parity.create_reference_samples(self.run, inputs)

    def _split_into_batches(self, images: Sequence[np.ndarray]) -> list[Sequence[np.ndarray]]:
        height, width = images[0].shape[:2]
        return split_into_batches(images, max(self.batch_pixels // (width * height), 1))

    def _forward(self, images: np.ndarray, size_wh: np.ndarray, half: bool) -> dict[str, Tensor]:
        inputs = [torch.from_numpy(array).to(self.device) for array in (images, size_wh)]
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._forward_lock)
            stack.enter_context(torch.no_grad())
            if self.device.type == "cuda":
                stack.enter_context(torch.cuda.device(self.device))
            if half:
                stack.enter_context(half_precision(self.wrapper))
            return dict(zip(self.wrapper.output_names, self.wrapper(*inputs), strict=True))

    def _check_half_precision(self) -> bool:
        if not self.export_spec["exports"]:
            return False  # it has no dense outputs to compare
        samples = self.create_reference_samples(get_default_input_size(self.metadata, self.export_spec["divisor"]))
        return parity.measure_parity(functools.partial(self.run, half=True), samples, self.metadata.task).passes
