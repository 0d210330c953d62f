"""MMDetection's FCOS, with centre sampling and GIoU."""

_base_ = ["retinanet.py"]

model = dict(
    type="FCOS",
    bbox_head=dict(
        _base_.dense_head,
        _delete_=True,
        type="FCOSHead",
        num_classes=None,
        strides=_base_.strides,
        regress_ranges=((-1, 32), (32, 64), (64, 128), (128, 1e8)),
        center_sampling=True,
        norm_on_bbox=True,
        centerness_on_reg=True,
        loss_bbox=dict(type="GIoULoss"),
    ),
    train_cfg=None,
    test_cfg=dict(nms=dict(iou_threshold=0.6)),
)
