"""Table 6, row 3."""

_base_ = ["../baselines/dynamic_atss.py"]

model = dict(bbox_head=dict(type="DVRAtssHead"))
