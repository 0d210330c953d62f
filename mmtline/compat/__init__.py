"""The patches that the unmaintained OpenMMLab releases need on current PyTorch and Python."""

import functools
import importlib.util
import warnings

from mmtline.compat.versions import require_working_versions


@functools.cache
def apply() -> None:
    """Make MMDetection and MMPretrain importable. Call it before importing their models.

    Raises:
        MmtlineError: If the installed versions do not work together.
    """
    require_working_versions()
    warnings.filterwarnings("ignore", category=FutureWarning, module=r"(mmengine|mmcv|mmdet|mmpretrain)\.")
    warnings.filterwarnings("ignore", message="pkg_resources is deprecated|torch.meshgrid: in an upcoming")
    warnings.filterwarnings("ignore", message="DeprecationWarning: `num_anchors`")  # ATSSHead warns of its own call

    from mmtline.compat import mmcv_limit, multimodal, ops, packages

    packages.patch_package_lookups()
    if importlib.util.find_spec("mmcv._ext") is None:
        ops.install_fallback_ops()
    mmcv_limit.import_mmdet_with_mmcv_2_2()
    multimodal.disable_broken_multimodal_models()
