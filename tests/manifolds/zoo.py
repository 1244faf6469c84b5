"""One of each manifold, and a criterion whose minimum is known on all of them."""

import pytest

import manifoldkit as mk
from manifoldkit._support.batching import Datum, replace
from manifoldkit.arrays import (
    Components,
    ambient_norm,
    convert_like,
    namespace,
    tree_map,
)
from manifoldkit.manifolds.points import batch_shape

MANIFOLDS = [
    mk.RealHypersphere(4),
    mk.ComplexHypersphere(4, 2, alpha=3),
    mk.Stiefel(4, 2),
    mk.ComplexStiefel(4, 3),
    mk.Stiefel(4, 3, diagonal=[2, 0, 0.5]),
    mk.ComplexStiefel(3, 4, diagonal=[0, 3, 3, 0]),
    mk.Grassmann(4, 2),
    mk.ComplexGrassmann(5, 3),
    mk.Oblique(4, 3),
    mk.ComplexOblique(2, 4),
    mk.ComplexCircle(4),
    mk.Unitary(3),
    mk.SpecialOrthogonal(4),
    mk.PositiveDefinite(4),
    mk.HermitianPositiveDefinite(3),
    mk.Euclidean(4),
    mk.ComplexEuclidean(4, 2),
    mk.Product(mk.ComplexHypersphere(4), mk.SpecialOrthogonal(3), mk.Euclidean(2)),
    mk.Product(
        mk.PositiveDefinite(2), mk.Product(mk.ComplexCircle(2), mk.Oblique(3, 2))
    ),
]

# Those whose geodesics all close.
PERIODIC = [
    mk.RealHypersphere(3, 2),
    mk.ComplexHypersphere(4, alpha=2),
    mk.ComplexStiefel(4, 1),
    mk.Stiefel(4, 2, diagonal=[0, 5]),
    mk.Grassmann(4, 3),
    mk.ComplexGrassmann(3, 1),
    mk.Oblique(3, 1),
    mk.ComplexCircle(1),
    mk.Unitary(1),
    mk.SpecialOrthogonal(2),
    mk.SpecialOrthogonal(3),
    mk.Product(mk.RealHypersphere(3)),
]


def each(manifolds=MANIFOLDS):
    """Run a test once for each manifold."""
    return pytest.mark.parametrize("manifold", manifolds, ids=repr)


def offering(method):
    """Return the manifolds that have `method`, which is "exp" or "log"."""

    def withheld(self):
        return () if self.with_hessian else ("hessian",)

    @property
    def target(self):
        return _arrays(self.data)

    def aimed_at(self, target):
        ndim = len(batch_shape(self.manifold, target))
        return replace(self, data=tree_map(lambda a: Datum(a, a.ndim - ndim), target))

    def error(self, x):
        """Return the greatest distance from the minimum, in the ambient norm."""
        residual = x - self.target
        if isinstance(self.manifold, mk.Grassmann | mk.ComplexGrassmann):
            residual = self.manifold.project(self.target, residual)
        return flat(ambient_norm(residual, len(batch_shape(self.manifold, x)))).max()


def misfit(manifold, batch=(), model=None, away=0.9, **options):
    """Return a `Misfit` and a start in its basin, like the array `model` if given."""
    target = manifold.random_point(1, batch)
    x0 = manifold.retract(target, tangent(manifold, target, length=away))
    if model is not None:
        target, x0 = convert_like((target, x0), model)
    return Misfit(manifold, (), **options).aimed_at(target), x0


def _arrays(data):
    return data.array if isinstance(data, Datum) else Components(map(_arrays, data))


def _weigh(a):
    xp = namespace(a)
    return a * (1 + 0.7 * xp.astype(xp.arange(a.shape[-1], device=a.device), a.dtype))


def _dot(u, v, batch_ndim):
    if isinstance(u, Components):
        return sum(_dot(*pair, batch_ndim) for pair in zip(u, v, strict=True))
    return mk.real_inner(u, v, u.ndim - batch_ndim)
