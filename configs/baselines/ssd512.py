"""MMDetection's SSD512 on VGG-16, with the normalisation that torchvision's weights expect."""

_base_ = ["mmdet::_base_/models/ssd300.py", "../_base_/whole_photos.py"]

views = [dict(fit=(512, 512), stretch=True)]
channels = (512, 1024, 512, 256, 256, 256, 256)

model = dict(
    data_preprocessor=dict(std=[58.395, 57.12, 57.375]),
    backbone=dict(init_cfg=dict(checkpoint="hf://timm/vgg16.tv_in1k")),
    neck=dict(out_channels=channels, level_strides=(2, 2, 2, 2, 1), level_paddings=(1,) * 5, last_kernel_size=4),
    bbox_head=dict(
        in_channels=channels,
        anchor_generator=dict(
            input_size=512,
            basesize_ratio_range=(0.1, 0.9),
            strides=[8, 16, 32, 64, 128, 256, 512],
            ratios=[[2], [2, 3], [2, 3], [2, 3], [2, 3], [2], [2]],
        ),
    ),
    test_cfg=dict(max_per_img=1000),
)
