"""The default backbone with LDAM and deferred reweighting."""

_base_ = ["../_base_/classification.py"]

model = dict(head=dict(type="CosineClsHead", loss=dict(type="LDAMLoss", class_counts=None)))
