"""OpenVINO and ONNX Runtime on a CPU, with their telemetry disabled."""

import functools
import importlib
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmtline.deploy.backends.base import InferenceFunction, Outputs
from mmtline.utils.cpu import get_cpu_count, get_photo_worker_count

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it on import, and some torch versions import that

INT8_RUNTIME = "openvino-int8"
RUNTIMES = (INT8_RUNTIME, "openvino", "onnxruntime", "torch")  # fastest first
# An input up to this size runs on one core, which avoids synchronization. Larger ones get their photo's share of cores.
_MAX_SINGLE_THREAD_PIXELS = 640 * 640
_PRECISION_NAMES = dict(f32="float32", f16="float16", bf16="bfloat16")


class Variant(NamedTuple):
    """A package that runs ONNX files, and the precision of its float layers in OpenVINO's notation."""

    package: str
    precision: str

    def __str__(self) -> str:
        return f"{self.package} {self.precision}"

    @property
    def precision_name(self) -> str:
        return _PRECISION_NAMES[self.precision]

    def open_model(self, path: Path, thread_count: int, cache_directory: Path) -> InferenceFunction:
        """Load the ONNX file at `path` for calls of `thread_count` threads. OpenVINO caches its compiled form."""
        if self.package == "openvino":
            return _open_openvino(path, thread_count, self.precision, cache_directory)
        return _open_onnxruntime(path, thread_count)


def get_installed_runtimes() -> list[str]:
    """Return the installed runtimes for ONNX files, or none if the onnx package, which exports need, is missing."""
    if importlib.util.find_spec("onnx") is None:
        return []
    return [name for name in RUNTIMES[:-1] if importlib.util.find_spec(get_package_name(name))]


def get_package_name(runtime: str) -> str:
    """Return the name of the package that provides `runtime`."""
    return runtime.removesuffix("-int8")


def get_cpu_features() -> list[str]:
    """Return the names of the CPU's instruction set extensions, as NumPy detects them."""
    core = np._core if hasattr(np, "_core") else np.core
    return sorted(name for name, is_supported in core._multiarray_umath.__cpu_features__.items() if is_supported)


def has_vnni() -> bool:
    """Return whether the CPU has AVX-512 VNNI, which sums int8 products in 32 bits."""
    return "AVX512VNNI" in get_cpu_features()


def is_int8_faster() -> bool:
    """Return whether int8 is known to be faster than float on this CPU."""
    return "AVX2" in get_cpu_features()


def get_thread_count(shape_wh: tuple[int, int]) -> int:
    """Return the number of threads for one call on an input of size `shape_wh`."""
    if shape_wh[0] * shape_wh[1] <= _MAX_SINGLE_THREAD_PIXELS:
        return 1
    return max(get_cpu_count() // get_photo_worker_count(), 1)


def list_variants(runtimes: Sequence[str]) -> list[Variant]:
    """Return the precisions that each of `runtimes` has on this CPU, fastest first."""
    packages = {get_package_name(runtime) for runtime in runtimes}
    variants = []
    if "openvino" in packages:
        native_precision = _get_openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
        variants += [Variant("openvino", precision) for precision in dict.fromkeys([native_precision, "f32"])]
    if "onnxruntime" in packages:
        variants.append(Variant("onnxruntime", "f32"))
    return variants


@functools.cache
def _get_openvino_core() -> Any:
    # `import openvino` imports its model converter, which sends a telemetry event, and continues if that import fails.
    converter = "openvino.tools.ovc"
    if "openvino" not in sys.modules:
        sys.modules[converter] = None  # type: ignore[assignment]
        try:
            openvino = importlib.import_module("openvino")
        finally:
            del sys.modules[converter]

        def convert_model(*args: Any, **kwargs: Any) -> Any:
            """`openvino.convert_model`, imported on first use, for the program that calls mmtline."""
            return importlib.import_module(converter).convert_model(*args, **kwargs)

        vars(openvino).setdefault("convert_model", convert_model)
    return importlib.import_module("openvino").Core()


def _serialize_first_call(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` so that no other call starts until one has returned.

    OpenVINO's binding initializes its type tables on first use, and deadlocks if two threads do so at once.
    """
    lock = threading.Lock()
    has_returned = threading.Event()

    def call(*arguments: Any) -> Any:
        with lock:
            if not has_returned.is_set():
                result = function(*arguments)
                has_returned.set()
                return result
        return function(*arguments)

    return call


@_serialize_first_call
def _compile_openvino_model(path: Path, settings: dict[str, Any]) -> Any:
    return _get_openvino_core().compile_model(str(path), "CPU", settings)


@_serialize_first_call
def _run_openvino_model(model: Any, inputs: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    return model.create_infer_request().infer(inputs).to_tuple()


def _open_openvino(path: Path, thread_count: int, precision: str, cache_directory: Path) -> InferenceFunction:
    settings = dict(
        INFERENCE_PRECISION_HINT=precision,
        NUM_STREAMS=max(get_cpu_count() // thread_count, 1),
        INFERENCE_NUM_THREADS=get_cpu_count(),
        ENABLE_CPU_PINNING=False,  # other ranks and the photo threads share these cores
        CACHE_DIR=str(cache_directory / precision),  # OpenVINO's cache key omits the precision
    )
    model = _compile_openvino_model(path, settings)
    # A port also has the names of the nodes that were merged into it, which contain slashes or digits.
    output_names = [next(filter(str.isalpha, port.get_names())) for port in model.outputs]

    def run(images: np.ndarray, size_wh: np.ndarray) -> Outputs:
        inputs = [images, size_wh][: len(model.inputs)]  # a classifier's export has no size_wh
        return dict(zip(output_names, _run_openvino_model(model, inputs), strict=True))

    return run


def _open_onnxruntime(path: Path, thread_count: int) -> InferenceFunction:
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Event Tracing for Windows
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    input_names = [port.name for port in session.get_inputs()]
    output_names = [port.name for port in session.get_outputs()]

    def run(images: np.ndarray, size_wh: np.ndarray) -> Outputs:
        outputs = session.run(output_names, dict(zip(input_names, (images, size_wh), strict=False)))
        return dict(zip(output_names, outputs, strict=True))

    return run
