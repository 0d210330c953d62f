"""Table 6, row 4."""

_base_ = ["../cie_jhr_swin.py"]
