"""What every crop classifier shares: data, augmentation, backbone, optimiser and calibration."""

_base_ = ["runtime.py"]

default_scope = "mmpretrain"
data_root = "data/crops"
bolts = dict()  # name your own states here, such as lost=["缺销"], pinned=["正常"]
crop_view = dict(size=96, context=1.7)

augmentation = [
    dict(type="ViewCrop", shift=0.1, zoom=1.2, rotate=180, flip=True),
    dict(type="RandomExposure", brightness=(0.7, 1.4), tint=0.1, noise_variance=0, prob=0.8),
    dict(type="PackInputs"),
]
no_augmentation = [dict(type="ViewCrop"), dict(type="PackInputs")]

model = dict(
    type="BoltClassifier",
    defect_labels=None,  # from the data, as are num_classes and class_counts
    data_preprocessor=dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], to_rgb=True),
    # ConvNeXt-T's first three stages: on bolts they beat all of ResNet-18 by far.
    backbone=dict(
        type="ConvNeXt",
        arch=dict(depths=(3, 3, 9), channels=(96, 192, 384)),
        out_indices=2,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/convnext_tiny.fb_in1k"),
    ),
    frozen=["depthwise_conv", "downsample_layers.0", "stages.0"],  # nearly halves a step on a CPU
    head=dict(type="LinearClsHead", num_classes=None, in_channels=384),
)

train_dataloader = dict(
    batch_size=48,
    num_workers=0,
    sampler=dict(type="DefaultSampler", shuffle=True),
    collate_fn=dict(type="default_collate"),
    dataset=dict(type="CropDataset", pipeline=augmentation),
)
val_dataloader = dict(
    train_dataloader,
    sampler=dict(type="DefaultSampler", shuffle=False),
    dataset=dict(type="CropDataset", split="val", pipeline=no_augmentation),
)
test_dataloader = dict(val_dataloader, dataset=dict(val_dataloader["dataset"], split="test"))
val_evaluator = dict(type="CropMetric", defect_labels=None, false_alarm_rate=0.01, picture=None)
test_evaluator = dict(val_evaluator)
val_cfg = dict()
test_cfg = dict()

train_cfg = dict(type="EpochBasedTrainLoop", max_epochs=15, val_interval=1000)  # validates once, at the end
custom_hooks = [dict(type="CalibrationHook")]
optim_wrapper = dict(type="CpuAmpOptimWrapper", optimizer=dict(type="AdamW", lr=4e-4, weight_decay=0.05))
param_scheduler = [dict(type="WarmCosineLR", warmup=0.05)]
auto_scale_lr = dict(enable=False, base_batch_size=48)
