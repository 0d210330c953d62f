"""Table 4: CIE-JHR at 1333 x 800."""

_base_ = ["../cie_jhr_swin.py"]

views = [dict(fit=(1333, 800))]
