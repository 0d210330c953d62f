"""The dual-branch contrastive bolt classifier, with its experience library."""

_base_ = ["_base_/classification.py"]

model = dict(
    head=dict(type="DualBranchHead", loss=dict(type="SupConLabelLoss", temperature=0.1, alpha=1.0)),
    post_processor=dict(type="ExperienceLibraryPostProcessor"),
)

train_dataloader = dict(
    batch_size=16,
    sampler=dict(type="DualSampler"),
    collate_fn=dict(type="dual_collate"),
    dataset=dict(
        _delete_=True, type="DualDataset", dataset=dict(type="CropDataset"), view_pipeline=_base_.augmentation
    ),
)
train_cfg = dict(max_epochs=5)  # each shows the network three times as many images as a plain epoch
auto_scale_lr = dict(base_batch_size=16)
