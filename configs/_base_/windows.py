"""Training on windows at three scales, for any detector: an overview, fittings, and bolts."""

_base_ = ["detection.py"]

views = [
    dict(fit=(896, 896), sizes=(48, 1e9), share=0.2),
    dict(scale=0.4, window=448, overlap=64, sizes=(28, 352), mark=16, share=0.3),
    dict(scale=1.0, window=448, overlap=64, sizes=(0, 256), share=0.5),
]

train_dataloader = dict(
    batch_size=8,
    num_workers=4,
    sampler=dict(type="DefaultSampler"),
    batch_sampler=dict(type="WindowBatchSampler"),
    dataset=dict(
        type="WindowDataset",
        windows_per_epoch=4096,
        pipeline=[
            dict(type="RandomExposure", brightness=(0.7, 1.4), tint=0.08, noise_variance=0, prob=0.8),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackDetInputs"),
        ],
    ),
)
train_cfg = dict(max_epochs=24)
auto_scale_lr = dict(base_batch_size=8)
