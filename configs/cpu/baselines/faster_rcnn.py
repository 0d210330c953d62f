"""MMDetection's Faster R-CNN."""

_base_ = ["mmdet::_base_/models/faster-rcnn_r50_fpn.py", "../../_base_/narrow_swin.py", "../../_base_/cpu_windows.py"]

model = dict(
    backbone=dict(_base_.swin, _delete_=True),
    neck=dict(_base_.pyramid, _delete_=True),
    rpn_head=_base_.rpn_head,
    roi_head=dict(bbox_roi_extractor=_base_.roi_extractor, bbox_head=_base_.box_head),
    train_cfg=dict(rpn_proposal=_base_.proposals, rcnn=dict(sampler=dict(num=128))),
    test_cfg=dict(rpn=_base_.proposals, rcnn=dict(max_per_img=1000)),
)
