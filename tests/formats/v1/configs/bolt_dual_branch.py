augmentation = [
    dict(flip=True, rotate=180, shift=0.1, type='ViewCrop', zoom=1.2),
    dict(
        brightness=(
            0.7,
            1.4,
        ),
        noise_variance=0,
        prob=0.8,
        tint=0.1,
        type='RandomExposure'),
    dict(type='PackInputs'),
]
auto_scale_lr = dict(base_batch_size=16, enable=False)
bolts = dict()
crop_view = dict(context=1.7, size=96)
custom_hooks = [
    dict(type='CalibrationHook'),
]
custom_imports = dict(imports=[
    'mmtline.plugin',
])
data_root = 'data/crops'
default_hooks = dict(
    checkpoint=dict(interval=1, max_keep_ckpts=2, type='CheckpointHook'),
    logger=dict(interval=50, type='LoggerHook'))
default_scope = 'mmpretrain'
env_cfg = dict(
    dist_cfg=dict(backend='nccl'),
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0))
load_from = None
log_processor = dict(by_epoch=True, type='LogProcessor', window_size=50)
model = dict(
    backbone=dict(
        arch=dict(channels=(
            96,
            192,
            384,
        ), depths=(
            3,
            3,
            9,
        )),
        init_cfg=dict(
            checkpoint='hf://timm/convnext_tiny.fb_in1k', type='Pretrained'),
        out_indices=2,
        type='ConvNeXt'),
    data_preprocessor=dict(
        mean=[
            123.675,
            116.28,
            103.53,
        ],
        std=[
            58.395,
            57.12,
            57.375,
        ],
        to_rgb=True),
    defect_labels=None,
    frozen=[
        'depthwise_conv',
        'downsample_layers.0',
        'stages.0',
    ],
    head=dict(
        in_channels=384,
        loss=dict(alpha=1.0, temperature=0.1, type='SupConLabelLoss'),
        num_classes=None,
        type='DualBranchHead'),
    post_processor=dict(type='ExperienceLibraryPostProcessor'),
    type='BoltClassifier')
no_augmentation = [
    dict(type='ViewCrop'),
    dict(type='PackInputs'),
]
optim_wrapper = dict(
    optimizer=dict(lr=0.0004, type='AdamW', weight_decay=0.05),
    type='CpuAmpOptimWrapper')
param_scheduler = [
    dict(type='WarmCosineLR', warmup=0.05),
]
randomness = dict(seed=0)
resume = False
runner_type = 'LineRunner'
test_cfg = dict()
test_dataloader = dict(
    batch_size=48,
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        pipeline=[
            dict(type='ViewCrop'),
            dict(type='PackInputs'),
        ],
        split='test',
        type='CropDataset'),
    num_workers=0,
    sampler=dict(shuffle=False, type='DefaultSampler'))
test_evaluator = dict(
    defect_labels=None, false_alarm_rate=0.01, picture=None, type='CropMetric')
time_limit_minutes = 18
train_cfg = dict(max_epochs=5, type='EpochBasedTrainLoop', val_interval=1000)
train_dataloader = dict(
    batch_size=16,
    collate_fn=dict(type='dual_collate'),
    dataset=dict(
        dataset=dict(type='CropDataset'),
        type='DualDataset',
        view_pipeline=[
            dict(flip=True, rotate=180, shift=0.1, type='ViewCrop', zoom=1.2),
            dict(
                brightness=(
                    0.7,
                    1.4,
                ),
                noise_variance=0,
                prob=0.8,
                tint=0.1,
                type='RandomExposure'),
            dict(type='PackInputs'),
        ]),
    num_workers=0,
    sampler=dict(shuffle=True, type='DualSampler'))
val_cfg = dict()
val_dataloader = dict(
    batch_size=48,
    collate_fn=dict(type='default_collate'),
    dataset=dict(
        pipeline=[
            dict(type='ViewCrop'),
            dict(type='PackInputs'),
        ],
        split='val',
        type='CropDataset'),
    num_workers=0,
    sampler=dict(shuffle=False, type='DefaultSampler'))
val_evaluator = dict(
    defect_labels=None, false_alarm_rate=0.01, picture=None, type='CropMetric')
