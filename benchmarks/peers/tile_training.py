"""Overrides of a stock config for slicing-aided fine-tuning: 640 px tiles and whole photos, resized to 448 px."""

custom_imports = dict(imports=["mmtline"])  # only for hf:// and the ops that mmcv-lite lacks
classes = ("bolt", "damper", "grading_ring", "insulator", "yoke_plate")

loading = [dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")]
common = dict(type="CocoDataset", data_root="coco", metainfo=dict(classes=classes))
training = dict(
    common,
    filter_cfg=dict(filter_empty_gt=True),
    pipeline=[
        *loading,
        dict(type="RandomResize", scale=(448, 448), ratio_range=(0.5, 1.2), keep_ratio=True),
        dict(type="RandomCrop", crop_size=(224, 224)),  # a quarter of the arithmetic for each sample
        dict(type="RandomFlip", prob=0.5),
        dict(type="PackDetInputs"),
    ],
)
tiles = dict(training, ann_file="tiles/tiles_coco.json", data_prefix=dict(img="tiles/"))
photos = dict(training, ann_file="annotations/train.json", data_prefix=dict(img="photos/"))
train_dataloader = dict(
    batch_size=4,
    num_workers=0,
    persistent_workers=False,
    dataset=dict(_delete_=True, type="ConcatDataset", datasets=[tiles, photos, photos]),
)
test_dataloader = dict(
    dataset=dict(
        common,
        ann_file="annotations/val.json",
        data_prefix=dict(img="photos/"),
        pipeline=[loading[0], dict(type="Resize", scale=(448, 448), keep_ratio=True), dict(type="PackDetInputs")],
    )
)
val_cfg = val_dataloader = val_evaluator = None

train_cfg = dict(max_epochs=3)
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=3e-4, weight_decay=0.05), clip_grad=dict(max_norm=10)
)
param_scheduler = [
    dict(type="LinearLR", start_factor=0.02, by_epoch=False, end=50),
    dict(type="CosineAnnealingLR", convert_to_iter_based=True),
]
randomness = dict(seed=0)

# ResNet-18 and narrow heads train on a CPU.
model = dict(
    backbone=dict(depth=18, init_cfg=dict(checkpoint="hf://timm/resnet18.tv_in1k")),
    neck=dict(in_channels=[64, 128, 256, 512], out_channels=64),
)
