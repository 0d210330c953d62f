"""Inference on a checkpoint's ONNX export: loading the model for each input size, and scheduling calls on cores."""

import functools
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mmtline.deploy.backends.base import (
    ExecutionInfo,
    InferenceFunction,
    Outputs,
    get_padded_size,
    pad_batch,
    split_into_batches,
    unbatch_outputs,
)
from mmtline.deploy.backends.runtimes import get_thread_count
from mmtline.deploy.strategies import CheckpointExports, ExportPlan
from mmtline.slicing.dense_decoding import select_detections
from mmtline.structures.detections import Detections
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.cpu import get_cpu_count

_MAX_OPEN_MODELS = 4


@functools.cache
def _get_thread_pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(get_cpu_count())


class OnnxBackend:
    """A `Backend` that runs a checkpoint's export on the CPU.

    Args:
        exports: The checkpoint's files.
        plan: A plan that passed the parity check.
        metadata: The checkpoint's metadata.
        export_spec: See `Backend`.
    """

    def __init__(
        self, exports: CheckpointExports, plan: ExportPlan, metadata: ModelMetadata, export_spec: Mapping[str, Any]
    ) -> None:
        self.exports = exports
        self.plan = plan
        self.metadata = metadata
        self.export_spec = export_spec
        self.sha256 = exports.sha256
        self.execution = ExecutionInfo("cpu", plan.package, "int8" if plan.int8 else plan.variant.precision_name)
        self.backend_id = str(plan)
        self._loading_locks: dict[tuple[int, int], threading.Lock] = {}
        self._load_model_once = functools.lru_cache(_MAX_OPEN_MODELS)(self._load_model)

    def __call__(self, images: Sequence[np.ndarray]) -> list[Outputs]:
        batch_size = self.export_spec["batch"]
        divisor = self.export_spec["divisor"]
        shape_wh = get_padded_size(images[0].shape[1::-1], divisor)
        run = self._get_model(shape_wh)

        def run_batch(batch: Sequence[np.ndarray]) -> list[Outputs]:
            return unbatch_outputs(run(*pad_batch(batch, divisor, batch_size)), len(batch))

        map_batches = _get_thread_pool().map if get_thread_count(shape_wh) == 1 else map
        return [row for rows in map_batches(run_batch, split_into_batches(images, batch_size)) for row in rows]

    def detect(self, images: Sequence[np.ndarray]) -> list[Detections]:
        height, width = images[0].shape[:2]
        return [select_detections(outputs, (width, height), self.export_spec["test_cfg"]) for outputs in self(images)]

    def _get_model(self, shape_wh: tuple[int, int]) -> InferenceFunction:
        with self._loading_locks.setdefault(shape_wh, threading.Lock()):
            return self._load_model_once(shape_wh)

    def _load_model(self, shape_wh: tuple[int, int]) -> InferenceFunction:
        path = self.exports.get_model_path(self.plan, shape_wh)
        is_damaged = False
        if path.exists():
            try:
                return self.exports.open_model(self.plan, shape_wh)
            except Exception:  # each runtime has its own exception types; any other cause raises again below
                is_damaged = True
        with self.exports.entry.lock():
            if is_damaged:
                path.unlink(missing_ok=True)
            self.exports.create_model(self.plan, shape_wh)
        return self.exports.open_model(self.plan, shape_wh)
