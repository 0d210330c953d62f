"""Table 4: CIE-JHR at 1999 x 1200."""

_base_ = ["../cie_jhr_swin.py"]

views = [dict(fit=(1999, 1200))]
