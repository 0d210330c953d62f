"""The paper's input: each photo resized whole, with the augmentations of its Table 2."""

_base_ = ["detection.py"]

views = [dict(fit=(1999, 1200))]  # for training and inference alike

train_dataloader = dict(
    batch_size=1,
    num_workers=2,
    persistent_workers=True,
    sampler=dict(type="DefaultSampler", shuffle=True),
    batch_sampler=dict(type="AspectRatioBatchSampler"),
    dataset=dict(
        type="PhotoDataset",
        pipeline=[
            dict(type="Rotate", prob=0.5, min_mag=0.0, max_mag=30.0),
            dict(type="RandomExposure", brightness=(0.1, 1.9), noise_variance=0.001),
            dict(type="RandomFlip", prob=0.5),
            # Rotation can move a box out of the image.
            dict(type="FilterAnnotations", min_gt_bbox_wh=(1, 1), keep_empty=False),
            dict(type="PackDetInputs"),
        ],
    ),
)
