"""The paper's backbone, ResNet-18, with cross-entropy."""

_base_ = ["../_base_/classification.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="ResNet",
        depth=18,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/resnet18.tv_in1k"),
    ),
    neck=dict(type="GlobalAveragePooling"),
    frozen=[],
    head=dict(in_channels=512),
)
