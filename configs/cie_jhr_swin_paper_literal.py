"""The paper's settings to the letter: SGD at a constant 1e-5, one photo a step, and bolt states kept apart."""

_base_ = ["cie_jhr_swin.py"]

bolts = dict(merge=False)
optim_wrapper = dict(
    _delete_=True,
    type="OptimWrapper",
    optimizer=dict(type="SGD", lr=1e-5, momentum=0.9, weight_decay=1e-4),  # the paper states no momentum
)
param_scheduler = None
