"""Importing this module registers every mmtline component with the OpenMMLab registries."""

from mmtline import compat
from mmtline.utils.config_files import register_base_prefix

compat.apply()
register_base_prefix()

import mmtline.checkpoints.pretrained
import mmtline.compat.ssd
import mmtline.datasets.crop_dataset
import mmtline.datasets.dual_dataset
import mmtline.datasets.photo_dataset
import mmtline.datasets.samplers.class_balanced_sampler
import mmtline.datasets.samplers.dual_sampler
import mmtline.datasets.samplers.window_batch_sampler
import mmtline.datasets.transforms.augmentations
import mmtline.datasets.transforms.view_crop
import mmtline.datasets.window_dataset
import mmtline.engine.hooks.calibration_hook
import mmtline.engine.hooks.check_hooks
import mmtline.engine.hooks.epoch_seed_hook
import mmtline.engine.hooks.int8_hook
import mmtline.engine.hooks.lost_pin_hook
import mmtline.engine.hooks.metadata_hook
import mmtline.engine.hooks.progress_hooks
import mmtline.engine.hooks.time_limit_hook
import mmtline.engine.loops
import mmtline.engine.optim_wrapper
import mmtline.engine.runner
import mmtline.engine.schedulers
import mmtline.engine.sliced_detector
import mmtline.evaluation.crop_metric
import mmtline.evaluation.photo_metric
import mmtline.models.backbones.conv_self_attn_swin
import mmtline.models.backbones.convnext
import mmtline.models.classifiers.bolt_classifier
import mmtline.models.classifiers.experience_library
import mmtline.models.dense_heads.dvr_atss_head
import mmtline.models.dense_heads.dynamic_atss_head
import mmtline.models.heads.cosine_head
import mmtline.models.heads.dual_branch_head
import mmtline.models.heads.pin_heads
import mmtline.models.losses.long_tail_losses
import mmtline.models.losses.supcon_label_loss
import mmtline.models.task_modules.dynamic_atss_assigner
