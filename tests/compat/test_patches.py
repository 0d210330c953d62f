from helpers import run_python_process

CODE = """
import mmtline, mmcv
mmcv.__version__ = "2.2.0"
from mmengine import Config
Config.fromfile("plugin.py")
from mmdet.registry import MODELS
print(mmcv.__version__, Config.fromfile("config.py").model.bbox_head.type, "DVRAtssHead" in MODELS)
"""


def test_custom_imports_registers_after_an_earlier_import_and_applies_every_patch(tmp_path):
    """In one process: mmtline is imported first, mmcv is 2.2, transformers is new, and pkg_resources is absent."""
    (tmp_path / "plugin.py").write_text("custom_imports = dict(imports=['mmtline'])")
    (tmp_path / "pkg_resources.py").write_text("raise ModuleNotFoundError('pkg_resources')")
    # torch 2.1 patches this class whenever transformers is installed.
    (tmp_path / "transformers.py").write_text("class configuration_utils:\n    class PretrainedConfig: ...\n")
    (tmp_path / "transformers-5.0.0.dist-info").mkdir()
    (tmp_path / "transformers-5.0.0.dist-info/METADATA").write_text("Name: transformers\nVersion: 5.0.0\n")
    (tmp_path / "config.py").write_text("_base_ = 'mmdet::retinanet/retinanet_r50_fpn_1x_coco.py'")
    process = run_python_process("-c", CODE, cwd=tmp_path, env=dict(PYTHONPATH=str(tmp_path)))
    assert process.stdout.endswith("2.2.0 RetinaHead True\n"), process.stderr  # the forks print on import
