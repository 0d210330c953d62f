"""The bolt paper's Table 4, row 1: the contrastive loss alone, read by a linear probe."""

_base_ = ["bolt_label.py"]

model = dict(head=dict(label_module=False))
