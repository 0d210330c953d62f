"""`cie_jhr_swin` for photos of about 640 x 360, such as `insulator-defects`: an overview, and enlarged windows."""

_base_ = ["cie_jhr_swin.py"]

views = [
    dict(fit=(384, 384), sizes=(32, 1e9), share=0.3),
    dict(scale=1.25, window=224, overlap=32, widest=896, sizes=(0, 128), share=0.7),
]
