"""CIE-JHR at full size, for a GPU, trained and run on windows so that bolts keep their pixels."""

_base_ = ["_base_/dynamic_atss_swin.py", "_base_/windows.py"]

model = dict(backbone=dict(type="ConvSelfAttnSwin"), bbox_head=dict(type="DVRAtssHead"))
