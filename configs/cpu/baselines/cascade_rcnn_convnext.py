"""Cascade R-CNN with the backbone, views and augmentation of `cpu/recommended`, and about its training time."""

_base_ = ["../../_base_/narrow_cascade_rcnn.py", "../../_base_/convnext_windows.py"]

model = dict(backbone=dict(_base_.cpu_convnext, _delete_=True))
train_dataloader = dict(batch_size=4, num_workers=0, dataset=dict(windows_per_epoch=512))
train_cfg = dict(max_epochs=34)
auto_scale_lr = dict(base_batch_size=4)
