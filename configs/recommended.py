"""The recommended detector for a GPU: the JHR head on the first three stages of ConvNeXt-T."""

_base_ = ["_base_/narrow_atss.py", "_base_/convnext_windows.py"]

model = dict(
    backbone=_base_.convnext,
    bbox_head=dict(type="DVRAtssHead", point_convs=1, num_keys=16, attention_heads=4),
)
train_dataloader = dict(batch_size=16, num_workers=6, dataset=dict(windows_per_epoch=4096))
train_cfg = dict(max_epochs=28)
auto_scale_lr = dict(base_batch_size=16)
