"""The default backbone with cross-entropy."""

_base_ = ["../_base_/classification.py"]
