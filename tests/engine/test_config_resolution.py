import copy
import shutil

import pytest
from helpers import TINY_CLASSIFIER, load_test_config, write_split
from mmengine import Config

from mmtline.apis.test import test_model
from mmtline.apis.train import load_config, parse_options
from mmtline.cli import main
from mmtline.engine.config_resolution import read_training_metainfo, resolve_config
from mmtline.utils.config_files import read_config
from mmtline.utils.errors import MmtlineError

BOX = [20, 10, 30, 30]


@pytest.fixture
def data_root(tmp_path):
    annotations = [("ring", BOX), ("bolt_pinned", [5, 5, 8, 6]), ("BLP", [60, 5, 4, 12]), ("ring", BOX, True)]
    write_split(tmp_path, "train", {"a.jpg": annotations})
    return tmp_path


def resolve(name, data, **options):
    return resolve_config(load_config(name, data=data, options=options))


def test_resolution_is_pure_and_idempotent(data_root):
    config = load_config("cpu/baselines/faster_rcnn", data=data_root)
    original = copy.deepcopy(config.to_dict())
    resolved = resolve_config(config)
    assert config.to_dict() == original
    assert resolve_config(resolved).to_dict() == resolved.to_dict()
    assert resolved.classes == resolved.val_dataloader.dataset.classes == ["bolt", "ring"]
    assert resolved.model.roi_head.bbox_head.num_classes == 2


def test_training_metainfo_counts_objects_but_not_crowd_regions(data_root):
    assert read_training_metainfo(resolve("recommended", data_root)) == dict(
        classes=["bolt", "ring"],
        bolt_classes=["bolt"],
        class_counts=[2, 1],
        photo_long_sides=[100, 100, 100],
        bolt_long_sides=[8.2, 10, 11.8],
    )


@pytest.mark.parametrize("key", ["classes", "train_dataloader.dataset.metainfo.classes"])
def test_explicit_classes_keep_their_order_and_their_roles(data_root, key):
    resolved = resolve("recommended", data_root, **{key: ("ring", "nest", "bolt")})
    metainfo = read_training_metainfo(resolved)
    assert resolved.test_dataloader.dataset.classes == ("ring", "nest", "bolt")
    assert resolved.model.bbox_head.num_classes == 3
    assert (metainfo["bolt_classes"], metainfo["class_counts"]) == (["bolt"], [1, 0, 2])


def test_classifier_with_explicit_classes_gets_its_defect_labels(crops):
    resolved = resolve("bolt_dual_branch", crops, classes=("bolt_pin_lost", "bolt_pinned", "bolt_plain"))
    assert resolved.model.defect_labels == resolved.val_evaluator.defect_labels == [0]


def test_explicit_defect_labels_are_kept_and_reach_the_evaluators(crops):
    resolved = resolve("bolt_dual_branch", crops, **{"model.defect_labels": [2]})
    assert resolved.model.defect_labels == resolved.test_evaluator.defect_labels == [2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model.bbox_head.num_classes": 5}, "model.bbox_head.num_classes is 5, but the training data gives 2"),
        ({"val_dataloader.dataset.views": [dict(fit=(64, 64))]}, "val_dataloader has views="),
        ({"test_dataloader.dataset.bolts.merge": False}, "test_dataloader has bolts="),
        ({"classes": ["bolt", "ring"], "val_dataloader.dataset.metainfo.classes": ["ring"]}, "has classes="),
        ({"classes": ["bolt"]}, r"has boxes of \['ring'\]"),
        ({"param_scheduler.0.end": 100}, "takes only `warmup`, got end=100"),
    ],
)
def test_conflicts_are_refused(data_root, options, message):
    with pytest.raises(MmtlineError, match=message):
        resolve("recommended", data_root, **options)


def test_dataset_override_selects_the_data_that_is_scored(crops, classifier, tmp_path):
    shutil.copytree(crops, tmp_path / "new")
    paths = sorted((tmp_path / "new/test/bolt_plain").glob("*.png"))
    shutil.copy(paths[0], paths[0].with_name("extra.png"))
    options = TINY_CLASSIFIER | {"test_dataloader.dataset.data_root": str(tmp_path / "new")}
    scores = test_model(load_test_config("bolt_dual_branch", crops, tmp_path, options), classifier)
    assert scores["crop/bolt_plain/crops"] == len(paths) + 1


@pytest.mark.parametrize(
    ("name", "option", "nearest_key"),
    [
        ("recommended", "max_epochs=1", "train_cfg.max_epochs"),
        ("recommended", "lr=0.1", "optim_wrapper.optimizer.lr"),
        ("recommended", "time_limit_minute=1", "time_limit_minutes"),
        ("recommended", "train_cfg.max_epoch=1", "train_cfg.max_epochs"),
        ("recommended", "train_dataloader.batchsize=1", "train_dataloader.batch_size"),
        ("recommended", "train_dataloader.dataset.window_per_photo=1", "train_dataloader.dataset.windows_per_photo"),
        ("recommended", "views.1.scales=0.2", "views.1.scale"),
        ("recommended", "merge.min_scor=0.2", "merge.min_score"),
        ("recommended", "model.test_cfg.max_per_image=5", "model.test_cfg.max_per_img"),
        ("recommended", "default_hooks.checkpoint.save_bets=auto", "default_hooks.checkpoint.save_best"),
        ("recommended", "optim_wrapper.optimizer.beta=0.9", "optim_wrapper.optimizer.betas"),
        ("recommended", "convnext.frozen=[]", ""),  # a variable of the file, which has been used already
        ("recommended", "crop_view.size=64", ""),
        ("bolt_dual_branch", "views=[]", ""),
    ],
)
def test_override_that_nothing_reads_is_refused_with_the_nearest_key(name, option, nearest_key):
    with pytest.raises(MmtlineError, match=f"^Nothing reads the option .* The nearest valid key is {nearest_key}"):
        load_config(name, options=parse_options([option]))


def test_valid_keys_that_the_config_lacks_are_accepted():
    options = [
        *("allow_leaks=True", "find_unused_parameters=True", "views.0.stretch=True", "train_cfg.val_begin=2"),
        *("model.test_cfg.min_bbox_size=2", "train_dataloader.pin_memory=True", "default_hooks.logger.priority=LOW"),
        *("train_dataloader.dataset.indices=5", "model.backbone.with_cp=True", "optim_wrapper.accumulative_counts=2"),
    ]
    assert load_config("recommended", options=parse_options(options)).optim_wrapper.accumulative_counts == 2


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("a=[1,2", r"views\.2\.scale"),
        ("views=[{'fit':(64,64)}]", r"views\.2\.scale"),
        ("views.7.scale=1", "Cannot set views.7.scale=1"),
        ("resume", "KEY=VALUE"),
    ],
)
def test_malformed_override_is_explained(option, message):
    with pytest.raises(MmtlineError, match=message):
        load_config("recommended", options=parse_options([option]))


def test_data_flag_is_refused_where_it_would_have_no_effect(tmp_path):
    (tmp_path / "stock.py").write_text('_base_ = "mmdet::atss/atss_r50_fpn_1x_coco.py"')
    with pytest.raises(MmtlineError, match="uses none of mmtline's datasets"):
        load_config(str(tmp_path / "stock.py"), data=tmp_path)
    (tmp_path / "own.py").write_text(
        '_base_ = "mmtline::recommended.py"\nval_dataloader = dict(dataset=dict(data_root="x"))'
    )
    with pytest.raises(MmtlineError, match="no effect on the dataset of val_dataloader"):
        load_config(str(tmp_path / "own.py"), data=tmp_path)


def test_overrides_reach_the_datasets_of_a_resolved_config(data_root, tmp_path):
    assert main(["config", "recommended", "--data", str(data_root), "--out", str(tmp_path / "full.py")]) == 0
    write_split(tmp_path / "other", "train", {"b.jpg": [("ring", BOX)]})
    resolved = resolve(str(tmp_path / "full.py"), tmp_path / "other", **{"views.2.scale": 0.5})
    assert resolved.model.type == "ATSS"
    assert resolved.val_dataloader.dataset.data_root == str(tmp_path / "other")
    assert resolved.val_dataloader.dataset.views[2].scale == 0.5


def test_written_config_is_standalone_and_overwrites_nothing(tmp_path):
    command = ["config", "baselines/fcos", "--out", str(tmp_path / "own.py")]
    assert (main(command), main(command)) == (0, 1)
    assert Config.fromfile(tmp_path / "own.py").to_dict() == read_config("baselines/fcos").to_dict()


def test_inheriting_a_bundled_config_by_name_changes_nothing(tmp_path):
    (tmp_path / "own.py").write_text('_base_ = "mmtline::baselines/fcos.py"')
    assert read_config(str(tmp_path / "own.py")).to_dict() == read_config("baselines/fcos").to_dict()
    (tmp_path / "own.py").write_text('_base_ = "mmtline::fcos.py"')
    with pytest.raises(MmtlineError, match=r"inherits mmtline::fcos\.py, which does not exist"):
        read_config(str(tmp_path / "own.py"))
