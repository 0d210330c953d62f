"""Table 4: CIE-JHR at 2166 x 1300."""

_base_ = ["../cie_jhr_swin.py"]

views = [dict(fit=(2166, 1300))]
