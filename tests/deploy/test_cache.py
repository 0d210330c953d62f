import errno
import importlib
import os
import sys

import numpy as np
import pytest

from mmtline.deploy import cache
from mmtline.deploy.loading import load_backend
from mmtline.deploy.onnx_export import list_source_files
from mmtline.utils.errors import MmtlineError

IMAGES = [np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)]


def compute_scores(path, task):
    backend = load_backend(path, task, "cpu")
    assert backend.execution.runtime == "openvino"
    return backend(IMAGES)[0]["scores"]


def test_entries_are_evicted_by_last_use_and_invalidated_by_changed_sources(empty_cache, tmp_path):
    source = tmp_path / "head.py"
    source.write_text("one")
    entries = [cache.CacheEntry(index) for index in range(cache.MAX_ENTRIES + 1)]
    for index, entry in enumerate(entries):
        entry.clear()
        entry.write_manifest(index, [source])
        os.utime(entry.directory, (index, index))
    assert [entry.read_manifest() for entry in entries] == [None, *range(1, cache.MAX_ENTRIES + 1)]
    source.write_text("two")
    assert entries[-1].read_manifest() is None


def test_source_files_include_modules_that_only_define_functions(reference_detector, tmp_path, monkeypatch):
    names = {path.name for path in list_source_files(reference_detector.wrapper)}
    assert {"dvr_atss_head.py", "dynamic_atss_assigner.py", "fusion.py", "fpn.py"} <= names

    (tmp_path / "team_layers").mkdir()
    (tmp_path / "team_layers" / "functions.py").write_text("FACTOR = 2")
    (tmp_path / "team_layers" / "__init__.py").write_text(
        "import torch\nfrom .functions import FACTOR\nclass Layer(torch.nn.Module): pass"
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    layer = importlib.import_module("team_layers").Layer()
    assert tmp_path / "team_layers" / "functions.py" in list_source_files(layer)


@pytest.mark.parametrize("task", ["detector", "classifier"])
def test_truncated_files_are_rebuilt(task, empty_cache, request):
    path = request.getfixturevalue(f"{task}_path")
    expected = compute_scores(path, task)
    for pattern in ("*.blob", "*.onnx", "manifest.json"):
        files = list(empty_cache.rglob(pattern))
        assert files
        for file in files:
            content = file.read_bytes()
            file.unlink()  # OpenVINO's files are read-only, and may still be mapped
            file.write_bytes(content[: len(content) // 2])
        np.testing.assert_allclose(compute_scores(path, task), expected, atol=1e-6)


def test_warm_cache_works_without_write_permission(detector_path, classifier_path, empty_cache, monkeypatch):
    def raise_read_only(*_, **__):
        raise OSError(errno.EROFS, "Read-only file system")

    checkpoints = dict(detector=detector_path, classifier=classifier_path)
    expected = {task: compute_scores(path, task) for task, path in checkpoints.items()}
    files = sorted(empty_cache.rglob("*"))
    # File modes would not stop a test that runs as root.
    monkeypatch.setattr(cache, "FileLock", raise_read_only)
    monkeypatch.setattr(os, "utime", raise_read_only)
    for task, path in checkpoints.items():
        np.testing.assert_allclose(compute_scores(path, task), expected[task], atol=1e-6)
    assert sorted(empty_cache.rglob("*")) == files


def test_unwritable_cold_cache_names_the_remedy(detector_path, empty_cache):
    empty_cache.touch()
    with pytest.raises(MmtlineError, match="Set MMTLINE_CACHE"):
        load_backend(detector_path, "detector", "cpu")
