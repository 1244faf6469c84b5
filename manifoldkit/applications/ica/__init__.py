"""Independent component analysis."""

from manifoldkit.applications.ica.non_gaussianity import NonGaussianity
from manifoldkit.applications.ica.separation import Separation, independent_components

__all__ = ["NonGaussianity", "Separation", "independent_components"]
