import re
import shutil
import zipfile

import pytest
from helpers import ROOT, run_python_process

from mmtline.cli import main

PACKAGED_FILES = ("mmtline", "configs", "setup.py", "pyproject.toml", "README.md", "LICENSE")


def test_help_succeeds_without_importing_numpy():
    process = run_python_process("-X", "importtime", "-m", "mmtline", "--help")
    assert process.returncode == 0, process.stderr
    assert "inspect" in process.stdout
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "mmtline.cli" in imported_modules
    assert not {"numpy", "torch", "mmengine"} & imported_modules


def test_every_subcommand_prints_its_help(capsys):
    pending_commands, command_count = [[]], 0
    while pending_commands:
        command = pending_commands.pop()
        with pytest.raises(SystemExit) as exit_info:
            main([*command, "--help"])
        assert exit_info.value.code == 0
        pending_commands += [[*command, name] for name in re.findall(r"^ {4}(\w+)", capsys.readouterr().out, re.M)]
        command_count += 1
    assert command_count >= 15


def test_inspection_review_and_data_modules_import_no_torch():
    modules = "mmtline.apis.inspect, mmtline.report, mmtline.data_tools.importers, mmtline.data_tools.validation"
    process = run_python_process("-c", f"import sys, {modules}; print(*sys.modules)")
    assert process.returncode == 0, process.stderr
    assert not {"torch", "mmengine", "mmcv"} & set(process.stdout.split())


@pytest.fixture(scope="module")
def unpacked_wheel(tmp_path_factory):
    source, site = tmp_path_factory.mktemp("source"), tmp_path_factory.mktemp("site")
    for name in PACKAGED_FILES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    process = run_python_process("-m", "build", "--wheel", "--no-isolation", source)
    assert process.returncode == 0, process.stderr
    zipfile.ZipFile(next(source.glob("dist/*.whl"))).extractall(site)
    return site


def test_wheel_contains_every_file_of_the_package_and_the_configs(unpacked_wheel):
    def list_files(directory):
        paths = (path for path in directory.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path.relative_to(directory).as_posix() for path in paths if not path.name.startswith(".")}

    configs = {f"configs/{name}" for name in list_files(ROOT / "configs") if name.endswith(".py")}
    assert list_files(unpacked_wheel / "mmtline") == list_files(ROOT / "mmtline") | configs


def test_wheel_finds_its_own_configs(unpacked_wheel):
    code = "from mmtline.utils.config_files import find_config; print(find_config('demo/detector'))"
    process = run_python_process("-c", code, cwd=unpacked_wheel)
    assert process.stdout.strip() == str(unpacked_wheel / "mmtline/configs/demo/detector.py"), process.stderr


def test_wheel_requires_openmmlab_packages_only_through_extras(unpacked_wheel):
    lines = next(unpacked_wheel.glob("*.dist-info/METADATA")).read_text(encoding="utf-8").splitlines()
    requirements = [line for line in lines if re.match(r"Requires-Dist: mm(cv|det|engine|pretrain)", line)]
    assert len(requirements) == 4
    assert all("extra ==" in line for line in requirements)
