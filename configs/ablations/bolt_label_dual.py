"""The bolt paper's Table 4, row 4: no experience library."""

_base_ = ["../bolt_dual_branch.py"]

model = dict(post_processor=None)
