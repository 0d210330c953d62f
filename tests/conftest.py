import pytest
from helpers import TINY_CLASSIFIER, TINY_DETECTOR, train_test_model

from mmtline import compat
from mmtline.data_tools.crops import write_crops
from mmtline.data_tools.synthetic import write_synthetic_dataset
from mmtline.structures.bolt_roles import BoltNames

compat.apply()  # test modules import MMDetection's models directly


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MMTLINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("data") / "scenes"
    write_synthetic_dataset(root, count=6, seed=3, size_wh=(640, 424))
    return root


@pytest.fixture(scope="session")
def crops(scenes):
    write_crops(scenes, scenes.parent / "crops", BoltNames())
    return scenes.parent / "crops"


@pytest.fixture(scope="session")
def detector(scenes, tmp_path_factory):
    """A nearly untrained detector, which predicts arbitrary boxes."""
    return train_test_model("cpu/cie_jhr_swin", scenes, tmp_path_factory.mktemp("detector"), TINY_DETECTOR)


@pytest.fixture(scope="session")
def classifier(crops, tmp_path_factory):
    return train_test_model("bolt_dual_branch", crops, tmp_path_factory.mktemp("classifier"), TINY_CLASSIFIER)
