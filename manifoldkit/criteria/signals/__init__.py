"""Blind separation and blind deconvolution: criteria of the outputs of whitened data."""

from manifoldkit.criteria.signals.bussgang import Bussgang
from manifoldkit.criteria.signals.deconvolution import ConstantModulus, ShalviWeinstein
from manifoldkit.criteria.signals.ica import NonGaussianity

__all__ = ["Bussgang", "ConstantModulus", "NonGaussianity", "ShalviWeinstein"]
