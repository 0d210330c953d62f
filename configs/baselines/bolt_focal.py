"""The default backbone with focal loss."""

_base_ = ["../_base_/classification.py"]

model = dict(head=dict(loss=dict(type="FocalLoss")))
