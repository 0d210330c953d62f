import itertools
import re
from importlib import metadata

import pytest

from mmtline.apis.doctor import list_checks
from mmtline.compat.versions import NEW_ENVIRONMENT_COMMAND, find_version_problems, get_installed_versions

OPENMMLAB = dict(mmengine="0.10.7", mmdet="3.3.0", mmpretrain="1.2.0")
NEW_TORCH = dict(torch="2.14.1+cu130", torchvision="0.29.1", numpy="2.4.6")
FRESH = OPENMMLAB | NEW_TORCH | {"mmcv-lite": "2.1.0"}
COMPILED = OPENMMLAB | dict(torch="2.1.2", torchvision="0.16.2", numpy="1.26.4", mmcv="2.1.0")
COMPILED_2_2 = OPENMMLAB | NEW_TORCH | dict(mmcv="2.2.0")
FORKS = NEW_TORCH | {
    "onedl-mmengine": "0.10.12",
    "onedl-mmcv": "2.3.6",
    "onedl-mmdetection": "3.5.1",
    "onedl-mmpretrain": "1.3.6",
}


def omit_distribution(versions, name):
    return {key: version for key, version in versions.items() if key != name}


@pytest.mark.parametrize("versions", [FRESH, COMPILED, COMPILED_2_2, FORKS])
def test_supported_stacks_have_no_problems(versions):
    assert find_version_problems(versions) == []


@pytest.mark.parametrize(
    ("versions", "expected_remedy"),
    [
        (omit_distribution(FRESH, "mmcv-lite"), 'pip install "mmcv-lite==2.1.0"'),
        (omit_distribution(COMPILED, "mmpretrain"), 'pip install "mmpretrain==1.2.0"'),
        (omit_distribution(COMPILED, "torchvision"), '"torch==2.1.2"'),
        (omit_distribution(FORKS, "onedl-mmpretrain"), 'pip install "onedl-mmpretrain'),
        (COMPILED | dict(numpy="2.0.0"), 'pip install "numpy<2"'),
        (FRESH | dict(mmdet="2.28.2"), 'pip install "mmdet==3.3.0"'),
        (COMPILED | dict(mmcv="1.7.0"), NEW_ENVIRONMENT_COMMAND),
        (FORKS | dict(mmengine="0.10.7"), '--force-reinstall --no-deps "onedl-mmengine==0.10.12"'),
    ],
)
def test_problem_has_the_command_that_resolves_it(versions, expected_remedy):
    (problem,) = find_version_problems(versions)
    assert expected_remedy in problem.remedy


@pytest.mark.parametrize("stack", [COMPILED, COMPILED_2_2, FORKS])
def test_no_remedy_replaces_a_compiled_mmcv_or_a_fork(stack):
    remedies = [check.remedy for check in list_checks(stack)]
    for name, version in itertools.product(stack, ("0.1", "99.0")):
        remedies += [problem.remedy for problem in find_version_problems(stack | {name: version})]
    assert NEW_ENVIRONMENT_COMMAND in remedies
    for remedy in remedies:
        assert not re.search(r"mm(cv|det|engine|pretrain)|--force-reinstall.*torch", remedy), remedy


def test_prebuilt_fork_wheel_counts_as_the_fork(tmp_path, monkeypatch):
    directory = tmp_path / "onedl_mmcv_cu128_torch2_8-2.3.1.dist-info"
    directory.mkdir()
    (directory / "METADATA").write_text("Name: onedl-mmcv-cu128-torch2-8\nVersion: 2.3.1\n")
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert [distribution.version for distribution in metadata.distributions()] == ["2.3.1"]
    assert get_installed_versions() == {"onedl-mmcv": "2.3.1"}
