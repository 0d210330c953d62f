"""MMDetection's SSD. On this backbone it takes windows of any size."""

_base_ = ["mmdet::_base_/models/ssd300.py", "../../_base_/narrow_swin.py", "../../_base_/cpu_windows.py"]

channels = (192, 384, 256, 256)

model = dict(
    data_preprocessor=dict(std=[58.395, 57.12, 57.375], pad_size_divisor=32),
    backbone=dict(_base_.swin, _delete_=True),
    neck=dict(
        in_channels=channels[:2],
        out_channels=channels,
        level_strides=(2, 2),
        level_paddings=(1, 1),
        l2_norm_scale=None,  # Swin normalizes its outputs
    ),
    bbox_head=dict(
        in_channels=channels,
        anchor_generator=dict(
            basesize_ratio_range=None,
            min_sizes=[20, 44, 96, 200],
            max_sizes=[44, 96, 200, 400],
            strides=_base_.strides,
            ratios=[[2], [2, 3], [2, 3], [2, 3]],
        ),
    ),
    test_cfg=dict(max_per_img=1000, score_thr=0.05),
)
