"""Windows and a schedule for two CPU cores and half an hour, for any detector."""

_base_ = ["windows.py"]

# 224 px is 8 x 8 of Swin's attention windows in stage 1 and 2 x 2 in stage 3, so no padding is needed.
views = [
    dict(fit=(448, 448), sizes=(32, 1e9), share=0.16),
    dict(scale=0.26, window=224, overlap=32, widest=1344, sizes=(20, 176), mark=12, share=0.33),
    dict(scale=0.7, window=224, overlap=24, sizes=(0, 128), share=0.51),
]
merge = dict(second_look_score=0.15)

train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(windows_per_epoch=512, sampling=dict(balance=0.5)))
train_cfg = dict(max_epochs=15, val_interval=1000)  # validates once, at the end

optim_wrapper = dict(
    type="CpuAmpOptimWrapper",
    optimizer=dict(lr=8e-4),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.3), qkv_conv=dict(lr_mult=1))),
    clip_grad=dict(max_norm=10),
)
param_scheduler = [dict(type="WarmCosineLR", warmup=0.04)]
auto_scale_lr = dict(base_batch_size=4)
