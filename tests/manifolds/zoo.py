"""One of each manifold, and a criterion whose minimum is known on all of them."""

import attrs
import numpy as np
import pytest

import manifoldkit as mk
from manifoldkit._support.batching import Datum, nested, replace
from manifoldkit.arrays import (
    Components,
    adjoint,
    ambient_norm,
    convert_like,
    namespace,
    scale,
    to_numpy,
    tree_map,
)
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.manifold import gaussian
from manifoldkit.manifolds.points import batch_shape

# Positive definite, with entries like those of the points of the other manifolds.
METRIC = np.array([[2, 0.5j, 0], [-0.5j, 1, 0.3], [0, 0.3, 1]])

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
    mk.ComplexCircle(2, 3),
    mk.GeneralizedStiefel(METRIC.real, 2),
    mk.ComplexGeneralizedStiefel(METRIC, 2),
    mk.SymmetricUnitary(3),
    mk.PoincareBall(3),
    mk.Simplex(4),
    mk.DoublyStochastic(3),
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
    mk.Power(mk.SpecialOrthogonal(3), 2),
    mk.Power(mk.Product(mk.PositiveDefinite(2), mk.ComplexHypersphere(2)), 3),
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

    def offers(manifold):
        x = manifold.random_point(0)
        try:
            getattr(manifold, method)(x, x if method == "log" else 0.0 * x)
        except NotImplementedError:
            return False
        return True

    return list(filter(offers, MANIFOLDS))


def flat(tree):
    """Return all the numbers of a point, or of a batch, as one NumPy vector."""
    if isinstance(tree, tuple):
        return np.concatenate([flat(part) for part in tree])
    return to_numpy(tree).ravel()


def tangent(manifold, x, seed=99, length=1.0):
    """Return a random tangent of a given length at each of the NumPy points `x`."""
    rng = np.random.default_rng(seed)
    noise = tree_map(lambda a: gaussian(rng, a.shape, np.iscomplexobj(a)), x)
    v = manifold.project(x, noise)
    return scale(length / manifold.norm(x, v), v)


def violation(manifold, x):
    """Return the largest error in the equations that define the manifold."""
    if isinstance(manifold, mk.Product):
        return max(map(violation, manifold.factors, x))
    if isinstance(manifold, mk.Power):
        return violation(manifold.base, x)
    x = to_numpy(x).astype(complex)
    if isinstance(manifold, mk.Euclidean | mk.ComplexEuclidean):
        error = 0 * x
    elif isinstance(manifold, mk.RealHypersphere | mk.ComplexHypersphere):
        axes = tuple(range(-len(manifold.shape), 0))
        error = np.sum(abs(x) ** 2, axis=axes) - manifold.alpha
    elif isinstance(manifold, mk.ComplexCircle):
        error = abs(x) - 1
    elif isinstance(manifold, mk.GeneralizedStiefel | mk.ComplexGeneralizedStiefel):
        error = adjoint(x) @ manifold.B @ x - np.eye(manifold.p)
    elif isinstance(manifold, mk.SymmetricUnitary):
        error = abs(x - x.mT) + abs(adjoint(x) @ x - np.eye(manifold.n))
    elif isinstance(manifold, mk.PoincareBall):
        error = ~(np.linalg.norm(x, axis=-1) < 1)
    elif isinstance(manifold, mk.Simplex | mk.DoublyStochastic):
        sums = [x.sum(axis=-1 - i) for i in range(len(manifold.shape))]
        error = abs(np.array(sums) - 1) + (x.real <= 0).any()
    elif isinstance(manifold, mk.Oblique | mk.ComplexOblique):
        error = np.linalg.norm(x, axis=-2) - 1
    elif isinstance(manifold, mk.PositiveDefinite | mk.HermitianPositiveDefinite):
        error = abs(x - adjoint(x)) + (np.linalg.eigvalsh(x)[..., :1, None] <= 0)
    else:
        diagonal = getattr(manifold, "diagonal", None) or np.ones(x.shape[-1])
        error = abs(adjoint(x) @ x - np.diag(diagonal))
        if isinstance(manifold, mk.SpecialOrthogonal):
            error = error + abs(np.linalg.det(x) - 1)[..., None, None]
    return np.max(abs(error))


@attrs.frozen(eq=False)
class Misfit(TunedCriterion):
    """offset + factor·‖W(x − target)‖², in any array library; W weighs the last axis.

    On a Grassmann manifold, the residual is the part of x outside the target's span.
    """

    manifold: mk.Manifold
    data: object = nested()
    factor: float = 1.0
    offset: float = 0.0
    with_hessian: bool = False

    def evaluate(self, x):
        residual = x - self.target
        gradient = self.hessian(x, residual)
        value = 0.5 * _dot(residual, gradient, len(batch_shape(self.manifold, x)))
        return mk.Evaluation(value + self.offset, gradient)

    def hessian(self, x, v, shared=None):
        if isinstance(self.manifold, mk.Grassmann | mk.ComplexGrassmann):
            outside = self.manifold.project(self.target, v)
            weighed = self.manifold.project(self.target, _weigh(outside.mT).mT)
        else:
            weighed = tree_map(_weigh, v)
        return 2 * self.factor * weighed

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
