"""Where points live."""

from manifoldkit.manifolds.euclidean import ComplexEuclidean, Euclidean
from manifoldkit.manifolds.grassmann import ComplexGrassmann, Grassmann
from manifoldkit.manifolds.groups import SpecialOrthogonal, Unitary
from manifoldkit.manifolds.hypersphere import ComplexHypersphere, RealHypersphere
from manifoldkit.manifolds.manifold import EmbeddedManifold, Manifold
from manifoldkit.manifolds.oblique import ComplexCircle, ComplexOblique, Oblique
from manifoldkit.manifolds.positive import HermitianPositiveDefinite, PositiveDefinite
from manifoldkit.manifolds.power import Power
from manifoldkit.manifolds.product import Product
from manifoldkit.manifolds.stiefel import ComplexStiefel, Stiefel
from manifoldkit.manifolds.twins import twin

__all__ = [
    "ComplexCircle",
    "ComplexEuclidean",
    "ComplexGrassmann",
    "ComplexHypersphere",
    "ComplexOblique",
    "ComplexStiefel",
    "EmbeddedManifold",
    "Euclidean",
    "Grassmann",
    "HermitianPositiveDefinite",
    "Manifold",
    "Oblique",
    "PositiveDefinite",
    "Power",
    "Product",
    "RealHypersphere",
    "SpecialOrthogonal",
    "Stiefel",
    "Unitary",
    "twin",
]
