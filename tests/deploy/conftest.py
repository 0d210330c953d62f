import shutil
from pathlib import Path

import cv2
import pytest

from mmtline.deploy.backends.torch_backend import TorchBackend

STORED = Path(__file__).parents[1] / "formats" / "v2" / "calibrated"


@pytest.fixture(scope="session")
def detector_path():
    """A small trained detector with guidance and int8 ranges."""
    return STORED / "detector.pth"


@pytest.fixture(scope="session")
def classifier_path():
    return STORED / "classifier.pth"


@pytest.fixture(scope="session")
def scene():
    return cv2.imread(str(STORED / "scene.png"))


@pytest.fixture(scope="session")
def reference_detector(detector_path):
    """The stored detector in float32."""
    backend = TorchBackend.load(detector_path, "detector")
    backend.half = False
    return backend


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MMTLINE_CACHE", str(tmp_path / "cache"))
    yield tmp_path / "cache"
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)
