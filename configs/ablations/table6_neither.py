"""Table 6, row 1."""

_base_ = ["../baselines/dynamic_atss.py"]
