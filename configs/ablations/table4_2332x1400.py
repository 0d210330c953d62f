"""Table 4: CIE-JHR at 2332 x 1400."""

_base_ = ["../cie_jhr_swin.py"]

views = [dict(fit=(2332, 1400))]
