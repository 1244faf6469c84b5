"""Means over many samples, and steps that each see only a few of them."""

from manifoldkit.minibatches.adam import Adam
from manifoldkit.minibatches.samples import from_samples

__all__ = ["Adam", "from_samples"]
