"""CIE-JHR for two CPU cores and half an hour: Swin-T's first three stages, a narrow head and small windows."""

_base_ = ["../_base_/narrow_atss.py", "../_base_/cpu_windows.py"]

model = dict(
    backbone=dict(
        type="ConvSelfAttnSwin",
        depths=(2, 2, 6),
        out_indices=(1, 2),
        drop_path_rate=0.0,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/swin_tiny_patch4_window7_224.ms_in1k"),
    ),
    bbox_head=dict(type="DVRAtssHead", point_convs=1, num_keys=16, attention_heads=4),
)
