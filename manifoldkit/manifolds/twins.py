"""The choice between a real manifold and its complex twin."""

from collections.abc import Callable

from manifoldkit.manifolds.euclidean import ComplexEuclidean, Euclidean
from manifoldkit.manifolds.generalized_stiefel import (
    ComplexGeneralizedStiefel,
    GeneralizedStiefel,
)
from manifoldkit.manifolds.grassmann import ComplexGrassmann, Grassmann
from manifoldkit.manifolds.groups import SpecialOrthogonal, Unitary
from manifoldkit.manifolds.hypersphere import ComplexHypersphere, RealHypersphere
from manifoldkit.manifolds.low_rank import ComplexFixedRank, FixedRank
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.oblique import ComplexOblique, Oblique
from manifoldkit.manifolds.positive import HermitianPositiveDefinite, PositiveDefinite
from manifoldkit.manifolds.stiefel import ComplexStiefel, Stiefel

_COMPLEX: dict[type, Callable[..., Manifold]] = {
    Euclidean: ComplexEuclidean,
    FixedRank: ComplexFixedRank,
    GeneralizedStiefel: ComplexGeneralizedStiefel,
    Grassmann: ComplexGrassmann,
    Oblique: ComplexOblique,
    PositiveDefinite: HermitianPositiveDefinite,
    RealHypersphere: ComplexHypersphere,
    SpecialOrthogonal: Unitary,
    Stiefel: ComplexStiefel,
}


def twin(real: type[Manifold], is_complex: bool) -> Callable[..., Manifold]:
    """Return the class `real`, or its complex twin if `is_complex`."""
    return _COMPLEX[real] if is_complex else real
