"""Choosing the backend of a checkpoint: PyTorch, or an ONNX export in a faster CPU runtime."""

import ctypes
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path

from mmtline.deploy.backends.base import Backend
from mmtline.deploy.backends.onnx_backend import OnnxBackend
from mmtline.deploy.backends.runtimes import RUNTIMES, get_installed_runtimes, get_package_name
from mmtline.deploy.export_process import export_in_subprocess
from mmtline.deploy.selection import read_selection, select_plan
from mmtline.deploy.strategies import CheckpointExports
from mmtline.structures.model_metadata import Task
from mmtline.utils.errors import MmtlineError, format_list


def load_backend(path: Path, task: Task, device: str | None = None, runtime: str | None = None) -> Backend:
    """Load a checkpoint for inference. A missing export is created in this process; see `prepare_backends`.

    Args:
        path: The checkpoint.
        task: The task that the checkpoint must have.
        device: A PyTorch device name. The default is CUDA if it is available and `runtime` allows it.
        runtime: One of `RUNTIMES`; it is an error if that cannot run the model. The default is PyTorch on a GPU, and
            on a CPU the fastest installed runtime that passes the parity check.
    """
    device = _resolve_device(device, runtime)
    if not _uses_onnx(device, runtime):
        from mmtline.deploy.backends.torch_backend import TorchBackend

        return TorchBackend.load(path, task, device)
    exports = CheckpointExports(path, task, runtime)
    metadata, export_spec, plan, rejections = select_plan(exports)
    if plan is not None:
        return OnnxBackend(exports, plan, metadata, export_spec)
    if runtime is not None:
        reason = f"the parity check failed:{format_list(rejections)}" if rejections else "it is not a dense detector."
        raise MmtlineError(f"{path} needs the runtime 'torch', got {runtime!r}, because {reason}")
    if rejections:
        warnings.warn(f"{path} runs in PyTorch, which is slower, because:{format_list(rejections)}", stacklevel=1)
    return exports.reference


def prepare_backends(checkpoints: Mapping[Task, Path], device: str | None = None, runtime: str | None = None) -> None:
    """Create the exports that `load_backend` will need in one child process, so that this one need not import torch.

    Args:
        checkpoints: The checkpoint of each task.
        device: As for `load_backend`.
        runtime: As for `load_backend`.
    """
    if not _uses_onnx(_resolve_device(device, runtime), runtime):
        return
    all_exports = [CheckpointExports(Path(path), task, runtime) for task, path in checkpoints.items()]
    missing_exports = [exports for exports in all_exports if read_selection(exports) is None]
    if missing_exports:
        export_in_subprocess(missing_exports)


def _resolve_device(device: str | None, runtime: str | None) -> str:
    return device or ("cuda" if runtime in (None, "torch") and _has_gpu() else "cpu")


def _uses_onnx(device: str, runtime: str | None) -> bool:
    """Return whether the model is exported for `device` and `runtime`, or raise if they are invalid."""
    is_cpu = device.partition(":")[0] == "cpu"
    if runtime is None:
        return is_cpu and bool(get_installed_runtimes())
    if runtime not in RUNTIMES:
        raise MmtlineError(f"runtime must be one of {', '.join(RUNTIMES)}, got {runtime!r}.")
    if runtime == "torch":
        return False
    if not is_cpu:
        raise MmtlineError(f"The runtime {runtime!r} needs the device 'cpu', got {device!r}.")
    if runtime not in get_installed_runtimes():
        raise MmtlineError(
            f"{runtime} is not installed. Run:\n  python -m pip install onnx {get_package_name(runtime)}"
        )
    return True


def _has_gpu() -> bool:
    # Importing torch takes longer than inspecting several photos, so it is imported only if there is a GPU driver.
    if not Path("/dev/kfd").exists():  # ROCm's device file
        try:
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return False
    import torch

    return torch.cuda.is_available()
