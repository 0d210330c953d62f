"""Checking the installed stack by using it. Each check runs in a subprocess, since a bad build can crash Python."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from mmtline.compat.versions import (
    NEW_ENVIRONMENT_COMMAND,
    PIP,
    EnvironmentProblem,
    find_version_problems,
    get_installed_versions,
    has_custom_builds,
)

_MMCV_OPS_CODE = """
from mmtline import compat; compat.apply()
import torch
from mmcv.ops import nms, roi_align
for device in ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]:
    boxes = torch.tensor([[0.0, 0, 8, 8], [0, 0, 8, 7], [20, 20, 30, 30]], device=device)
    assert nms(boxes, boxes.new_tensor([0.9, 0.8, 0.7]), 0.5)[1].tolist() == [0, 2], "NMS is wrong"
    assert roi_align(boxes.new_ones(1, 1, 8, 8), boxes.new_tensor([[0, 1, 1, 5, 5]]), 2).sum() == 4, "RoIAlign is wrong"
    print(device, end=" ")
"""
_RUNTIMES_CODE = """
import onnx
from mmtline.deploy.backends.runtimes import get_installed_runtimes, list_variants
print(*(" ".join(variant) for variant in list_variants(get_installed_runtimes())), "torch", sep=", ")
"""
_MODELS_CODE = """
import torch
from mmtline.apis.train import load_config
from mmengine.registry import MODELS
from mmtline.slicing.crops import CropView
for name, head in (("demo/detector", "bbox_head"), ("demo/classifier", "head")):
    cfg = load_config(name, options={f"model.{head}.num_classes": 2, "model.backbone.init_cfg": None})
    width, height = CropView(**cfg.crop_view).input_size_wh if "crop_view" in cfg else (64, 64)
    output = MODELS.build(dict(cfg.model, _scope_=cfg.default_scope))(torch.rand(2, 3, height, width))
    (output if torch.is_tensor(output) else output[0][0]).sum().backward()
"""


class Check(NamedTuple):
    """Python code that fails on a broken installation, and the shell command that repairs it."""

    title: str
    code: str
    remedy: str


class CheckResult(NamedTuple):
    """The outcome of one check. `detail` is what a passing check printed."""

    title: str
    detail: str
    problem: EnvironmentProblem | None = None


def run_checks() -> Iterator[CheckResult]:
    """Yield the result of each check, up to the first failure: later checks would fail for the same cause."""
    versions = get_installed_versions()
    if problems := find_version_problems(versions):
        yield from (CheckResult("versions", "", problem) for problem in problems)
        return
    yield CheckResult("versions", ", ".join(f"{name} {version}" for name, version in versions.items()))
    for title, code, remedy in list_checks(versions):
        process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, errors="replace")
        if process.returncode:
            cause = (process.stderr.strip().splitlines() or [f"it crashed with status {process.returncode}"])[-1]
            yield CheckResult(title, "", EnvironmentProblem(f"{cause.rstrip('.')}.", remedy))
            return
        yield CheckResult(title, process.stdout.strip())


def list_checks(versions: Mapping[str, str]) -> list[Check]:
    """Return the checks, with remedies that suit the installed `versions`.

    With a compiled mmcv or a fork, a remedy that would reinstall torch or an OpenMMLab package is replaced by
    the command that creates a separate environment.
    """

    def choose_remedy(remedy: str) -> str:
        return NEW_ENVIRONMENT_COMMAND if has_custom_builds(versions) else remedy

    reinstall = f"{PIP} install --force-reinstall --no-deps"
    torch = f'"torch=={versions["torch"].partition("+")[0]}"'
    opencv = '"opencv-python-headless<4.12"' if versions["numpy"].startswith("1.") else "opencv-python-headless"
    return [
        Check("OpenCV", "import cv2; print(cv2.__version__)", f"{reinstall} {opencv}"),
        Check(
            "torch with NumPy",
            "import torch; torch.zeros(1).numpy()",
            choose_remedy(f"{PIP} install --force-reinstall {torch}"),
        ),
        Check(
            "torchvision's ops",
            "import torch, torchvision; torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5)",
            f"{PIP} uninstall -y torchvision && {PIP} install {torch} torchvision",
        ),
        Check("mmcv's NMS and RoIAlign", _MMCV_OPS_CODE, choose_remedy(f"{reinstall} mmcv-lite==2.1.0")),
        Check("runtimes for a CPU", _RUNTIMES_CODE, f"{PIP} install --upgrade onnx openvino"),
        Check(
            "both models, forward and backward",
            _MODELS_CODE,
            choose_remedy(f"{reinstall} mmdet==3.3.0 mmpretrain==1.2.0 mmengine==0.10.7"),
        ),
    ]
