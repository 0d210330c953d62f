"""Export of a wrapped model to an ONNX file."""

import inspect
import sys
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from mmtline.deploy import fusion, quantization
from mmtline.deploy.backends.runtimes import has_vnni

# Of these packages, only the files that define a layer are tracked: hashing all their modules would slow each start.
_FRAMEWORKS = ("torch", "torchvision", "mmengine", "mmcv", "mmdet", "mmpretrain")


def write_onnx(
    wrapper: Any,
    path: Path,
    shape_wh: tuple[int, int],
    dynamic_size: bool = False,
    int8_ranges: quantization.Int8Ranges = (),
) -> None:
    """Trace a model and write it as an ONNX file.

    Args:
        wrapper: A `DenseDetectorWrapper` or `ClassifierWrapper` on the CPU. It is not modified.
        path: The file to write.
        shape_wh: The padded input size to trace.
        dynamic_size: Whether to declare the height and width dynamic. Some models then give wrong outputs at other
            sizes, so the caller must check parity at one.
        int8_ranges: The layers to quantize, for this machine's CPU.
    """
    network = fusion.fuse_layers(wrapper, use_convolutions=bool(int8_ranges) and not has_vnni())
    quantization.quantize_layers(network, int8_ranges, has_vnni())
    images = torch.zeros(wrapper.export_spec["batch"], *shape_wh[::-1], 3, dtype=torch.uint8)
    # The tracing exporter exists in every supported torch version, and takes seconds.
    exporter_options: dict[str, Any] = dict(dynamo=False) if torch.__version__ >= "2.5" else {}
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about sizes that become constants, which is intended
        torch.onnx.export(
            network,
            (images, torch.tensor(shape_wh).float()),
            str(path),
            input_names=["images", "size_wh"],
            output_names=list(wrapper.output_names),
            dynamic_axes=dict(images={1: "height", 2: "width"}) if dynamic_size else None,
            opset_version=17,
            **exporter_options,
        )


def list_source_files(wrapper: nn.Module) -> list[Path]:
    """Return the source files on which the export of `wrapper` depends.

    These are the exporter's, those that define a layer, and the loaded modules of `mmtline.models` and of any other
    package that defines a layer, because a layer may call functions from any of them.
    """
    classes = {base for layer in wrapper.modules() for base in type(layer).__mro__[:-1]}
    packages = {cls.__module__.partition(".")[0] for cls in classes} - {*_FRAMEWORKS, "mmtline"}
    prefixes = tuple(f"{package}." for package in {*packages, "mmtline.models"})
    module_names = {cls.__module__ for cls in classes} | {__name__, fusion.__name__, quantization.__name__}
    module_names |= {name for name in list(sys.modules) if f"{name}.".startswith(prefixes)}
    files = {inspect.getattr_static(sys.modules.get(name), "__file__", None) for name in module_names}
    return sorted(Path(file) for file in files if file and Path(file).is_file())
