"""Table 6, row 2."""

_base_ = ["../baselines/dynamic_atss.py"]

model = dict(backbone=dict(type="ConvSelfAttnSwin"))
