"""MMDetection's ATSS on ResNet-18, from stock parts only, with the windows and head size of `cpu/cie_jhr_swin`."""

_base_ = ["../_base_/narrow_atss.py", "../_base_/cpu_windows.py"]

model = dict(
    backbone=dict(
        type="ResNet",
        depth=18,
        out_indices=(1, 2, 3),
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.tv_in1k"),
    ),
    neck=dict(in_channels=[128, 256, 512]),
    bbox_head=dict(
        type="ATSSHead",
        anchor_generator=dict(center_offset=0.0),
        loss_cls=dict(_delete_=True, type="FocalLoss", use_sigmoid=True),
    ),
    train_cfg=dict(assigner=dict(type="ATSSAssigner")),
    test_cfg=dict(score_thr=0.05),
)
train_cfg = dict(max_epochs=30)
