"""Dynamic ATSS with all that `cpu/recommended` has but JHR: its backbone, views, augmentation and budget."""

_base_ = ["../recommended.py"]

model = dict(bbox_head=dict(type="DynamicATSSHead"))
_base_.model.bbox_head.pop("point_convs")
_base_.model.bbox_head.pop("num_keys")
_base_.model.bbox_head.pop("attention_heads")
