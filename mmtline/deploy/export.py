"""`mmtline export`: a checkpoint as ONNX files for other programs, each checked against PyTorch."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmtline.deploy.backends import runtimes
from mmtline.deploy.backends.base import get_default_input_size, get_padded_size
from mmtline.deploy.backends.torch_backend import TorchBackend
from mmtline.deploy.onnx_export import write_onnx
from mmtline.deploy.parity import ParityResult, measure_parity
from mmtline.slicing.views import parse_views
from mmtline.structures.model_metadata import ModelMetadata
from mmtline.utils.cpu import get_cpu_count
from mmtline.utils.errors import MmtlineError
from mmtline.utils.files import create_directory_atomically, write_json

FORMAT_VERSION = 1
_METADATA_KEYS = dict(
    detector=("classes", "views", "merge", "guidance", "score_thresholds", "bolt_classes"),
    classifier=("classes", "crop_view", "crop_context", "defect_labels"),
)


def export_checkpoint(
    checkpoint: Path, output_directory: Path, photo_wh: tuple[int, int]
) -> list[tuple[str, str, ParityResult]]:
    """Write an ONNX file for each input size of a model, and `model.json`.

    Args:
        checkpoint: A classifier or a dense detector.
        output_directory: A new or empty directory. Nothing is written if a file passes in no installed runtime.
        photo_wh: The photo size from which a detector's window sizes follow.

    Returns:
        The file name, the runtime with its precision, and the parity, for each file in each installed runtime.
    """
    if min(photo_wh) < 1:
        raise MmtlineError(f"The photo size must be a positive width and height in pixels, got {photo_wh}.")
    variants = runtimes.list_variants(runtimes.get_installed_runtimes())
    if not variants:
        raise MmtlineError("No runtime is installed to check an export. Run:\n  python -m pip install onnx onnxruntime")
    backend = TorchBackend.load(checkpoint, None)
    if not backend.export_spec["exports"]:
        raise MmtlineError(f"{checkpoint} is not a dense detector, such as CIE-JHR, ATSS, RetinaNet, FCOS or SSD.")
    shapes = _list_input_shapes(backend.metadata, backend.export_spec["divisor"], photo_wh)
    file_names = ["{}x{}.onnx".format(*shape_wh) for shape_wh in shapes]
    results = []
    with create_directory_atomically(output_directory) as directory, tempfile.TemporaryDirectory() as compiled:
        for file_name, shape_wh in dict(zip(file_names, shapes, strict=True)).items():
            write_onnx(backend.wrapper, directory / file_name, shape_wh)
            samples = backend.create_reference_samples(shape_wh)
            file_results = []
            for variant in variants:
                run = variant.open_model(directory / file_name, get_cpu_count(), Path(compiled))
                file_results.append((file_name, str(variant), measure_parity(run, samples, backend.metadata.task)))
            if not any(parity.passes for _, _, parity in file_results):
                raise MmtlineError(f"The export of {checkpoint} differs from PyTorch: {file_results[-1]}.")
            results += file_results
        write_json(directory / "model.json", _build_model_json(backend.metadata, backend.export_spec, file_names))
    return results


def _list_input_shapes(metadata: ModelMetadata, divisor: int, photo_wh: tuple[int, int]) -> list[tuple[int, int]]:
    if metadata.task == "classifier":
        return [get_default_input_size(metadata, divisor)]
    return [get_padded_size(view.get_windows(photo_wh)[0].size_wh, divisor) for view in parse_views(metadata.views)]


def _build_model_json(metadata: ModelMetadata, export_spec: Mapping[str, Any], file_names: list[str]) -> dict[str, Any]:
    values = metadata.to_dict()
    values["score_thresholds"] = list(metadata.score_thresholds.items())  # format 1 has pairs
    settings = {key: values[key] for key in _METADATA_KEYS[metadata.task]}
    return {"format": FORMAT_VERSION, "files": file_names, **export_spec, **settings}
