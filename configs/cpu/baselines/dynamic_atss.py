"""Dynamic ATSS: `cpu/cie_jhr_swin` without either of its modules, which is Table 6, row 1."""

_base_ = ["../../_base_/narrow_atss.py", "../../_base_/narrow_swin.py", "../../_base_/cpu_windows.py"]

model = dict(backbone=_base_.swin)
