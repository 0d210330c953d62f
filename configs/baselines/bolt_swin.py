"""Swin-T with cross-entropy."""

_base_ = ["../_base_/classification.py"]

model = dict(
    backbone=dict(
        _delete_=True,
        type="SwinTransformer",
        pad_small_map=True,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/swin_tiny_patch4_window7_224.ms_in1k"),
    ),
    neck=dict(type="GlobalAveragePooling"),
    frozen=[],
    head=dict(in_channels=768),
)
optim_wrapper = dict(optimizer=dict(lr=2e-4))
