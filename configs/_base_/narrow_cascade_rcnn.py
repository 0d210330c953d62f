"""MMDetection's Cascade R-CNN with a narrow pyramid and heads, for windows. The config replaces the backbone."""

_base_ = ["mmdet::_base_/models/cascade-rcnn_r50_fpn.py", "narrow_swin.py"]

model = dict(
    neck=dict(_base_.pyramid, _delete_=True),
    rpn_head=_base_.rpn_head,
    roi_head=dict(
        bbox_roi_extractor=_base_.roi_extractor,
        bbox_head=[dict(stage, **_base_.box_head) for stage in _base_.model.roi_head.bbox_head],
    ),
    train_cfg=dict(
        rpn=dict(allowed_border=-1),  # else few of the large anchors would fit in a window
        rpn_proposal=_base_.proposals,
        rcnn=[dict(stage, sampler=dict(stage.sampler, num=128)) for stage in _base_.model.train_cfg.rcnn],
    ),
    test_cfg=dict(rpn=_base_.proposals, rcnn=dict(max_per_img=1000)),
)
