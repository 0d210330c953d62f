augmentation = [
    dict(
        brightness=(
            0.7,
            1.4,
        ),
        noise_variance=0,
        prob=0.8,
        tint=0.08,
        type='RandomExposure'),
    dict(
        direction=[
            'horizontal',
            'vertical',
            'diagonal',
        ],
        prob=[
            0.35,
            0.15,
            0.15,
        ],
        type='RandomFlip'),
    dict(prob=0.25, type='RandomTranspose'),
    dict(type='PackDetInputs'),
]
auto_scale_lr = dict(base_batch_size=4, enable=False)
bolts = dict(merge=True)
convnext = dict(
    arch=dict(channels=(
        96,
        192,
        384,
    ), depths=(
        3,
        3,
        9,
    )),
    drop_path_rate=0.1,
    frozen=[
        'depthwise_conv',
        'downsample_layers.0',
        'stages.0',
    ],
    init_cfg=dict(
        checkpoint='hf://timm/convnext_tiny.fb_in22k', type='Pretrained'),
    out_indices=(
        1,
        2,
    ),
    type='ConvNeXtMaps')
custom_hooks = [
    dict(type='Int8Hook'),
]
custom_imports = dict(imports=[
    'mmtline.plugin',
])
data_root = 'data/detection'
default_hooks = dict(
    checkpoint=dict(interval=1, max_keep_ckpts=2, type='CheckpointHook'),
    logger=dict(interval=50, type='LoggerHook'))
default_scope = 'mmdet'
defect_classes = [
    'defect',
    'broken',
    'pollution-flashover',
]
env_cfg = dict(
    dist_cfg=dict(backend='nccl'),
    mp_cfg=dict(mp_start_method='fork', opencv_num_threads=0))
jittered_views = [
    dict(
        fit=(
            352,
            352,
        ), jitter=1.45, share=0.22, sizes=(
            26,
            1000000000.0,
        )),
    dict(
        mark=12,
        overlap=32,
        scale=0.26,
        share=0.3,
        sizes=(
            20,
            176,
        ),
        widest=1344,
        window=224),
    dict(
        jitter=1.2,
        overlap=24,
        scale=0.7,
        share=0.48,
        sizes=(
            0,
            128,
        ),
        window=224),
]
load_from = None
log_processor = dict(by_epoch=True, type='LogProcessor', window_size=50)
merge = dict(second_look_score=0.15)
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
        drop_path_rate=0.1,
        frozen=[
            'depthwise_conv',
            'downsample_layers.0',
            'stages.0',
        ],
        init_cfg=dict(
            checkpoint='hf://timm/convnext_tiny.fb_in22k', type='Pretrained'),
        out_indices=(
            1,
            2,
        ),
        type='ConvNeXtMaps'),
    bbox_head=dict(
        anchor_generator=dict(
            center_offset=0.5,
            octave_base_scale=4,
            ratios=[
                1.0,
            ],
            scales_per_octave=1,
            strides=[
                8,
                16,
                32,
                64,
            ],
            type='AnchorGenerator'),
        attention_heads=4,
        bbox_coder=dict(
            target_stds=[
                0.1,
                0.1,
                0.2,
                0.2,
            ], type='DeltaXYWHBBoxCoder'),
        feat_channels=96,
        in_channels=96,
        loss_bbox=dict(loss_weight=2.0, type='GIoULoss'),
        loss_cls=dict(beta=2.0, type='QualityFocalLoss', use_sigmoid=True),
        norm_cfg=dict(num_groups=8, type='GN'),
        num_classes=None,
        num_keys=16,
        point_convs=1,
        stacked_convs=2,
        type='DVRAtssHead'),
    data_preprocessor=dict(
        bgr_to_rgb=True,
        mean=[
            123.675,
            116.28,
            103.53,
        ],
        pad_size_divisor=32,
        std=[
            58.395,
            57.12,
            57.375,
        ],
        type='DetDataPreprocessor'),
    neck=dict(
        add_extra_convs='on_output',
        in_channels=[
            192,
            384,
        ],
        num_outs=4,
        out_channels=96,
        type='FPN'),
    test_cfg=dict(
        max_per_img=1000,
        nms=dict(iou_threshold=0.6, type='nms'),
        nms_pre=500,
        score_thr=0.07),
    train_cfg=dict(
        allowed_border=-1,
        assigner=dict(topk=9, type='DynamicATSSAssigner'),
        pos_weight=-1),
    type='ATSS')
optim_wrapper = dict(
    clip_grad=dict(max_norm=10),
    optimizer=dict(lr=0.0008, type='AdamW', weight_decay=0.05),
    paramwise_cfg=dict(
        bias_decay_mult=0,
        custom_keys=dict(
            backbone=dict(lr_mult=0.3),
            geometry=dict(decay_mult=0),
            qkv_conv=dict(lr_mult=1),
            relative_position_bias_table=dict(decay_mult=0)),
        norm_decay_mult=0),
    type='CpuAmpOptimWrapper')
param_scheduler = [
    dict(type='WarmCosineLR', warmup=0.04),
]
randomness = dict(seed=0)
resume = False
runner_type = 'LineRunner'
test_cfg = dict(type='PhotoTestLoop')
test_dataloader = dict(
    batch_size=1,
    dataset=dict(split='test', type='PhotoTestDataset'),
    num_workers=0,
    sampler=dict(shuffle=False, type='DefaultSampler'))
test_evaluator = dict(type='PhotoMetric')
time_limit_minutes = 56
train_cfg = dict(max_epochs=56, type='EpochBasedTrainLoop', val_interval=1000)
train_dataloader = dict(
    batch_sampler=dict(type='WindowBatchSampler'),
    batch_size=4,
    dataset=dict(
        pipeline=[
            dict(
                brightness=(
                    0.7,
                    1.4,
                ),
                noise_variance=0,
                prob=0.8,
                tint=0.08,
                type='RandomExposure'),
            dict(
                direction=[
                    'horizontal',
                    'vertical',
                    'diagonal',
                ],
                prob=[
                    0.35,
                    0.15,
                    0.15,
                ],
                type='RandomFlip'),
            dict(prob=0.25, type='RandomTranspose'),
            dict(type='PackDetInputs'),
        ],
        sampling=dict(balance=0.5),
        type='WindowDataset',
        windows_per_epoch=512),
    num_workers=0,
    sampler=dict(type='DefaultSampler'))
val_cfg = dict(type='PhotoValLoop')
val_dataloader = dict(
    batch_size=1,
    dataset=dict(split='val', type='PhotoTestDataset'),
    num_workers=0,
    sampler=dict(shuffle=False, type='DefaultSampler'))
val_evaluator = dict(type='PhotoMetric')
views = [
    dict(
        fit=(
            352,
            352,
        ), jitter=1.45, share=0.22, sizes=(
            26,
            1000000000.0,
        )),
    dict(
        mark=12,
        overlap=32,
        scale=0.26,
        share=0.3,
        sizes=(
            20,
            176,
        ),
        widest=1344,
        window=224),
    dict(
        jitter=1.2,
        overlap=24,
        scale=0.7,
        share=0.48,
        sizes=(
            0,
            128,
        ),
        window=224),
]
