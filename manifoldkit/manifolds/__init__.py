"""Where points live."""

from manifoldkit.manifolds.euclidean import ComplexEuclidean, Euclidean
from manifoldkit.manifolds.generalized_stiefel import (
    ComplexGeneralizedStiefel,
    GeneralizedStiefel,
)
from manifoldkit.manifolds.grassmann import ComplexGrassmann, Grassmann
from manifoldkit.manifolds.groups import SpecialOrthogonal, Unitary
from manifoldkit.manifolds.hypersphere import ComplexHypersphere, RealHypersphere
from manifoldkit.manifolds.low_rank import ComplexFixedRank, FixedRank
from manifoldkit.manifolds.manifold import EmbeddedManifold, Manifold
from manifoldkit.manifolds.oblique import ComplexCircle, ComplexOblique, Oblique
from manifoldkit.manifolds.poincare import PoincareBall
from manifoldkit.manifolds.positive import HermitianPositiveDefinite, PositiveDefinite
from manifoldkit.manifolds.power import Power
from manifoldkit.manifolds.probabilities import DoublyStochastic, Simplex
from manifoldkit.manifolds.product import Product
from manifoldkit.manifolds.stiefel import ComplexStiefel, Stiefel
from manifoldkit.manifolds.symmetric_unitary import SymmetricUnitary
from manifoldkit.manifolds.twins import twin

__all__ = [
    "ComplexCircle",
    "ComplexEuclidean",
    "ComplexFixedRank",
    "ComplexGeneralizedStiefel",
    "ComplexGrassmann",
    "ComplexHypersphere",
    "ComplexOblique",
    "ComplexStiefel",
    "DoublyStochastic",
    "EmbeddedManifold",
    "Euclidean",
    "FixedRank",
    "GeneralizedStiefel",
    "Grassmann",
    "HermitianPositiveDefinite",
    "Manifold",
    "Oblique",
    "PoincareBall",
    "PositiveDefinite",
    "Power",
    "Product",
    "RealHypersphere",
    "Simplex",
    "SpecialOrthogonal",
    "Stiefel",
    "SymmetricUnitary",
    "Unitary",
    "twin",
]
