"""Blind deconvolution."""

from manifoldkit.applications.deconvolution.bussgang import Bussgang
from manifoldkit.applications.deconvolution.equalization import (
    Deconvolution,
    deconvolve,
    intersymbol_interference,
)
from manifoldkit.applications.deconvolution.equalizers import (
    ConstantModulus,
    ShalviWeinstein,
)

__all__ = [
    "Bussgang",
    "ConstantModulus",
    "Deconvolution",
    "ShalviWeinstein",
    "deconvolve",
    "intersymbol_interference",
]
