"""The ways to get an ONNX file for an input size, and the cached files of one checkpoint."""

import functools
from importlib import metadata as package_metadata
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from mmtline.deploy.backends import runtimes
from mmtline.deploy.backends.base import InferenceFunction, compute_checkpoint_sha256, get_padded_size
from mmtline.deploy.cache import CacheEntry
from mmtline.structures.model_metadata import Task
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import write_atomically, write_bytes

if TYPE_CHECKING:
    from mmtline.deploy.backends.torch_backend import TorchBackend

# Neither square nor 4:3, so that parity is checked at another size, which exposes hard-coded shapes.
_TRACED_WH = (256, 160)

Strategy = Literal["resized", "traced"]
"""How the file for an input size is made.

- resized: a copy of one export with a dynamic height and width has its size fixed. The dynamic file itself runs 5 to
  14% slower in OpenVINO, and in half precision it would round the anchors' coordinates.
- traced: PyTorch exports each size separately, for models that hard-code their input size.
"""


class ExportPlan(NamedTuple):
    """How a checkpoint runs as ONNX."""

    strategy: Strategy
    int8: bool
    package: str
    precision: str

    @property
    def variant(self) -> runtimes.Variant:
        return runtimes.Variant(self.package, self.precision)

    def __str__(self) -> str:
        return f"{self.variant} with int8" if self.int8 else str(self.variant)


class CheckpointExports:
    """The ONNX files of one checkpoint in the cache. They are created on demand, and only that imports torch.

    Args:
        path: The checkpoint.
        task: The task that the checkpoint must have.
        runtime: The requested runtime, or None for the fastest.
    """

    def __init__(self, path: Path, task: Task, runtime: str | None) -> None:
        self.path = path
        self.task = task
        self.runtime = runtime
        self.sha256 = compute_checkpoint_sha256(path)
        self.allowed_runtimes = [runtime] if runtime else runtimes.get_installed_runtimes()
        versions = [package_metadata.version(runtimes.get_package_name(name)) for name in self.allowed_runtimes]
        # Machines that share a home directory may have different CPUs, on which different plans pass.
        self.entry = CacheEntry(self.sha256, task, runtime, versions, runtimes.get_cpu_features())

    @functools.cached_property
    def reference(self) -> "TorchBackend":
        """The checkpoint in PyTorch, on the CPU."""
        from mmtline.deploy.backends.torch_backend import TorchBackend

        backend = TorchBackend.load(self.path, self.task)
        if backend.sha256 != self.sha256:
            raise MmtlineError(f"{self.path} changed during the run. Run again.")
        return backend

    def get_model_path(self, plan: ExportPlan, shape_wh: tuple[int, int]) -> Path:
        """Return the path of the file that `plan` runs for the padded size `shape_wh`. It may not exist yet."""
        return self.entry.get_size_directory(shape_wh) / _format_file_name(plan.strategy, plan.int8)

    def get_dynamic_path(self, int8: bool) -> Path:
        """Return the path of the export with a dynamic size."""
        return self.entry.directory / _format_file_name("dynamic", int8)

    def create_model(self, plan: ExportPlan, shape_wh: tuple[int, int]) -> None:
        """Write the file at `get_model_path`, unless it exists. Call it under `entry.lock`."""
        path = self.get_model_path(plan, shape_wh)
        if path.exists():
            return
        dynamic_path = self.get_dynamic_path(plan.int8)
        if plan.strategy != "traced" and not dynamic_path.exists():
            self._export_model(dynamic_path, _TRACED_WH, plan)
        self.entry.create_size_directory(shape_wh)
        if plan.strategy == "resized":
            _write_resized_model(dynamic_path, path, shape_wh)
        else:
            self._export_model(path, shape_wh, plan)

    def open_model(self, plan: ExportPlan, shape_wh: tuple[int, int]) -> InferenceFunction:
        """Load the file that `create_model` wrote."""
        path = self.get_model_path(plan, shape_wh)
        return plan.variant.open_model(path, runtimes.get_thread_count(shape_wh), path.parent)

    def _export_model(self, path: Path, shape_wh: tuple[int, int], plan: ExportPlan) -> None:
        reference = self.reference
        from mmtline.deploy.onnx_export import write_onnx

        int8_ranges = reference.metadata.int8_ranges if plan.int8 else ()
        shape_wh = get_padded_size(shape_wh, reference.export_spec["divisor"])
        with write_atomically(path) as temporary_path:
            write_onnx(reference.wrapper, temporary_path, shape_wh, plan.strategy != "traced", int8_ranges)


def _format_file_name(prefix: str, int8: bool) -> str:
    return f"{prefix}_{'int8' if int8 else 'float'}.onnx"


def _write_resized_model(dynamic_path: Path, path: Path, shape_wh: tuple[int, int]) -> None:
    import onnx

    model = onnx.load(dynamic_path)
    _, height, width, _ = model.graph.input[0].type.tensor_type.shape.dim
    width.dim_value, height.dim_value = shape_wh
    write_bytes(path, model.SerializeToString())
