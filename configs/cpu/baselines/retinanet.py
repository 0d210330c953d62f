"""MMDetection's RetinaNet, with anchors as small as the windows' bolts."""

_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "../../_base_/narrow_swin.py", "../../_base_/cpu_windows.py"]

model = dict(
    backbone=dict(_base_.swin, _delete_=True),
    neck=dict(_base_.pyramid, _delete_=True),
    bbox_head=dict(
        _base_.dense_head, anchor_generator=dict(octave_base_scale=2.5, strides=_base_.strides, center_offset=0.5)
    ),
    test_cfg=dict(max_per_img=1000),
)
