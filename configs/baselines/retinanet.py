"""MMDetection's RetinaNet on ResNet-50."""

_base_ = ["mmdet::_base_/models/retinanet_r50_fpn.py", "../_base_/whole_photos.py"]

model = dict(
    backbone=dict(init_cfg=dict(checkpoint="hf://timm/resnet50.tv_in1k")),
    test_cfg=dict(max_per_img=1000),
)
