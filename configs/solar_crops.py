"""The dual-branch classifier on another field's crops: 24 x 40 thermal pictures of solar modules."""

_base_ = ["bolt_dual_branch.py"]

crop_view = dict(size=64)
# A module fills its picture, and its brightness is its temperature, so only mirroring keeps the class.
train_dataloader = dict(dataset=dict(view_pipeline=[dict(type="ViewCrop", flip=True), dict(type="PackInputs")]))
train_cfg = dict(max_epochs=6)
