"""The recommended bolt classifier: a close-up and a wide view, a pin mask, and generated lost pins."""

_base_ = ["_base_/classification.py"]

crop_view = dict(size=96, context=1.7, wide_size=64, wide_context=8)

model = dict(
    backbone=dict(
        gap_before_final_norm=False,
        drop_path_rate=0.1,
        init_cfg=dict(checkpoint="hf://timm/convnext_tiny.fb_in22k"),
    ),
    neck=dict(type="StandardizedPooling", in_channels=384, center_sigma=0.45),
    head=dict(loss=dict(type="LabelSmoothLoss", label_smooth_val=0.05, mode="original")),
    mask_head=dict(type="PinMaskHead", in_channels=384),
    context_head=dict(type="PinContextHead", in_channels=384, num_classes=None, pin_labels=None),
)

augmentation = [
    dict(type="ViewCrop", shift=0.12, zoom=1.3, rotate=180, flip=True),
    dict(type="RandomExposure", brightness=(0.7, 1.4), tint=0.1, gamma=1.35, noise_variance=0, prob=0.9),
    dict(type="GaussianBlur", magnitude_range=(0.3, 1.5), magnitude_std="inf", prob=0.2),
    dict(type="PackInputs"),
]
train_dataloader = dict(
    batch_size=32,
    sampler=dict(type="ClassBalancedSampler", tower_balance=0.5),
    dataset=dict(pipeline=augmentation),
)
train_cfg = dict(max_epochs=10)
optim_wrapper = dict(
    optimizer=dict(lr=1.5e-4),
    paramwise_cfg=dict(custom_keys=dict(head=dict(lr_mult=8))),  # all three heads start untrained
    clip_grad=dict(max_norm=5),
)
auto_scale_lr = dict(base_batch_size=32)
