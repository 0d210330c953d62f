"""Reading and writing checkpoints, and loading pretrained weights."""

from mmtline import compat

compat.apply()
