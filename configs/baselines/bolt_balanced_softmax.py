"""The default backbone with balanced softmax."""

_base_ = ["../_base_/classification.py"]

model = dict(head=dict(loss=dict(type="BalancedSoftmaxLoss", class_counts=None)))
