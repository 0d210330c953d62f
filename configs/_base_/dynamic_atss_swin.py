"""The paper's baseline model: Dynamic ATSS on Swin-T with a P3 to P7 pyramid."""

model = dict(
    type="ATSS",
    data_preprocessor=dict(
        type="DetDataPreprocessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        pad_size_divisor=32,
    ),
    backbone=dict(
        type="SwinTransformer",
        out_indices=(1, 2, 3),
        drop_path_rate=0.1,
        init_cfg=dict(type="Pretrained", checkpoint="hf://timm/swin_tiny_patch4_window7_224.ms_in1k"),
    ),
    neck=dict(type="FPN", in_channels=[192, 384, 768], out_channels=256, add_extra_convs="on_output", num_outs=5),
    bbox_head=dict(
        type="DynamicATSSHead",
        num_classes=None,  # from the data
        in_channels=256,
        feat_channels=256,
        stacked_convs=4,
        anchor_generator=dict(
            type="AnchorGenerator",
            ratios=[1.0],
            octave_base_scale=8,
            scales_per_octave=1,
            strides=[8, 16, 32, 64, 128],
        ),
        bbox_coder=dict(type="DeltaXYWHBBoxCoder", target_stds=[0.1, 0.1, 0.2, 0.2]),
        loss_cls=dict(type="FocalLoss", use_sigmoid=True),
        loss_bbox=dict(type="GIoULoss", loss_weight=2.0),
    ),
    train_cfg=dict(assigner=dict(type="DynamicATSSAssigner", topk=9), allowed_border=-1, pos_weight=-1),
    test_cfg=dict(nms_pre=2000, score_thr=0.05, nms=dict(type="nms", iou_threshold=0.6), max_per_img=1000),
)
