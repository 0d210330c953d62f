"""MMDetection's Cascade R-CNN."""

_base_ = ["../../_base_/narrow_cascade_rcnn.py", "../../_base_/cpu_windows.py"]

model = dict(backbone=dict(_base_.swin, _delete_=True))
