"""The backbone, views, augmentation and optimizer of the recommended detectors, for any head."""

_base_ = ["windows.py"]

convnext = dict(
    type="ConvNeXtMaps",
    arch=dict(depths=(3, 3, 9), channels=(96, 192, 384)),
    out_indices=(1, 2),
    frozen=[],
    drop_path_rate=0.2,
    init_cfg=dict(type="Pretrained", checkpoint="hf://timm/convnext_tiny.fb_in22k"),
)
# The frozen layers have few weights, and the slowest gradients on a CPU.
cpu_convnext = dict(convnext, frozen=["depthwise_conv", "downsample_layers.0", "stages.0"], drop_path_rate=0.1)

views = [
    dict(fit=(352, 352), sizes=(26, 1e9), share=0.22, jitter=1.45),
    dict(scale=0.26, window=224, overlap=32, widest=1344, sizes=(20, 176), mark=12, share=0.3),
    # Labels have a minimum size, which a large jitter would blur.
    dict(scale=0.7, window=224, overlap=24, sizes=(0, 128), share=0.48, jitter=1.2),
]
merge = dict(second_look_score=0.15)

train_dataloader = dict(
    dataset=dict(
        sampling=dict(balance=0.5),
        pipeline=[
            dict(type="RandomExposure", brightness=(0.7, 1.4), tint=0.08, noise_variance=0, prob=0.8),
            dict(type="RandomFlip", prob=[0.35, 0.15, 0.15], direction=["horizontal", "vertical", "diagonal"]),
            dict(type="RandomTranspose", prob=0.25),
            dict(type="PackDetInputs"),
        ],
    )
)
train_cfg = dict(val_interval=1000)  # validates once, at the end

optim_wrapper = dict(
    type="CpuAmpOptimWrapper",  # float32 on a GPU
    optimizer=dict(lr=8e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3))),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [dict(type="WarmCosineLR", warmup=0.04)]
