"""MMDetection 3.3.0 asserts mmcv < 2.2.0 on import, but torch 2.2 and later have no other prebuilt mmcv."""

import importlib


def import_mmdet_with_mmcv_2_2() -> None:
    """Pass that assertion, without editing MMDetection. Does nothing with any other mmcv."""
    import mmcv

    version = mmcv.__version__
    if version.startswith("2.2."):
        mmcv.__version__ = "2.1.0"
        try:
            importlib.import_module("mmdet")
        finally:
            mmcv.__version__ = version
