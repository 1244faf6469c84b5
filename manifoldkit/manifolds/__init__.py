"""Where points live."""

from manifoldkit.manifolds.base import EmbeddedManifold, Manifold
from manifoldkit.manifolds.euclidean import ComplexEuclidean, Euclidean
from manifoldkit.manifolds.hypersphere import ComplexHypersphere, RealHypersphere

__all__ = [
    "ComplexEuclidean",
    "ComplexHypersphere",
    "EmbeddedManifold",
    "Euclidean",
    "Manifold",
    "RealHypersphere",
]
