"""Table 4: CIE-JHR at 1666 x 1000."""

_base_ = ["../cie_jhr_swin.py"]

views = [dict(fit=(1666, 1000))]
