"""Table 6, row 3."""

_base_ = ["../cie_jhr_swin.py"]

model = dict(backbone=dict(conv_stages=()))
