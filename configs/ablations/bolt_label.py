"""The bolt paper's Table 4, row 2: the label module, with uniform sampling alone."""

_base_ = ["bolt_label_dual.py"]

train_dataloader = dict(dataset=dict(inverse=False))
