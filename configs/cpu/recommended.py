"""The recommended detector for two CPU cores and an hour: some frozen layers, and a quarter of the windows."""

_base_ = ["../_base_/narrow_atss.py", "../_base_/convnext_windows.py"]

model = dict(
    backbone=_base_.cpu_convnext,
    bbox_head=dict(type="DVRAtssHead", point_convs=1, num_keys=16, attention_heads=4),
)
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(windows_per_epoch=512))
train_cfg = dict(max_epochs=56)
auto_scale_lr = dict(base_batch_size=4)
