"""The bolt paper's Table 4, row 3: dual sampling, and a linear probe for the label module."""

_base_ = ["bolt_label_dual.py"]

model = dict(head=dict(label_module=False))
