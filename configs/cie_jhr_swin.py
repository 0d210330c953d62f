"""CIE-JHR as in the paper, at full size, for a GPU: whole photos at 1999 x 1200 for 48 epochs."""

_base_ = ["_base_/dynamic_atss_swin.py", "_base_/whole_photos.py"]

model = dict(backbone=dict(type="ConvSelfAttnSwin"), bbox_head=dict(type="DVRAtssHead"))
