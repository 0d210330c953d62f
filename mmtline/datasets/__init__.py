"""Datasets, samplers and transforms. `mmtline.plugin` imports and registers them."""

from mmtline import compat

compat.apply()
