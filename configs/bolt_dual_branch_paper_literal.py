"""The bolt paper's settings to the letter. It names no pretraining or rate: this is Adam at 1e-3 from scratch."""

_base_ = ["bolt_dual_branch.py"]

crop_view = dict(size=64, context=1.5)
model = dict(
    backbone=dict(_delete_=True, type="ResNet", depth=18),
    neck=dict(type="GlobalAveragePooling"),
    frozen=[],
    head=dict(in_channels=512, loss=dict(temperature=5.0, normalize=False, alpha=1.0, literal=True)),
    post_processor=dict(centres=100, sigma=0.5, gamma=0.35, flag_rate=0.0),
)
custom_hooks = [dict(type="CalibrationHook", adjust_prior=False)]
train_dataloader = dict(batch_size=24, sampler=dict(max_repeats=1e9), dataset=dict(pipeline=_base_.no_augmentation))
train_cfg = dict(max_epochs=200)
auto_scale_lr = dict(base_batch_size=24)
optim_wrapper = dict(_delete_=True, type="OptimWrapper", optimizer=dict(type="Adam", lr=1e-3))
param_scheduler = None
