"""Any manifold of Pymanopt's, with our interface."""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from pymanopt import manifolds
from pymanopt.manifolds.manifold import Manifold as PymanoptManifold
from pymanopt.manifolds.manifold import RetrAsExpMixin

from manifoldkit._support.batching import flatten_batch
from manifoldkit._support.isolation import outside_domain
from manifoldkit.adapters.conventions import as_tree, packed_like, seeded, stock_class
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    Tree,
    ratio,
    real_inner,
    scale,
    take,
    tree_map,
)
from manifoldkit.criteria.calling import blank, one_by_one, stack
from manifoldkit.manifolds.manifold import EMBEDDED, Manifold, Traits

_SHORT_ARC = 1e-5
_IN_A_SUBSPACE = (
    manifolds.Symmetric,
    manifolds.SkewSymmetric,
    manifolds.SphereSubspaceIntersection,
    manifolds.SphereSubspaceComplementIntersection,
)
_DEFINITE = (
    manifolds.SymmetricPositiveDefinite,
    manifolds.HermitianPositiveDefinite,
    manifolds.SpecialHermitianPositiveDefinite,
)


class ImportedManifold(Manifold):
    """Runs the operations of `original`, a Pymanopt manifold, problem by problem.

    Points and tangents keep Pymanopt's arrays, with `Components` for its containers.
    """

    def __init__(self, original: PymanoptManifold, embedded: bool = False) -> None:
        self.original = original
        ambient = has_ambient_tangents(original)
        self._traits = EMBEDDED if embedded else Traits(ambient_tangents=ambient)
        with seeded(0):
            self._point = original.random_point()
        self._zero = original.zero_vector(self._point)
        self._project, self._transport = original.projection, original.transport
        if not ambient:
            self._project = original.to_tangent_space
        if stock_class(original) is manifolds.Elliptope:
            # Its own projection changes tangents, which would ruin L-BFGS's memory.
            self._project = original.euclidean_to_riemannian_gradient
            self._transport = lambda x, y, v: self._project(y, v)

    def __repr__(self) -> str:
        return f"from_pymanopt({self.original})"

    def __reduce__(self) -> tuple:
        return type(self), (self.original, self._traits.embedded)

    @property
    def dimension(self) -> int:
        return int(self.original.dim)

    def _as_ambient(self, x: Any, name: str = "x") -> Array:
        """Convert to NumPy and double precision, in which Pymanopt works."""
        x = tree_map(np.asarray, super()._as_ambient(x, name))
        return tree_map(lambda a: a.astype(np.result_type(a, float), copy=False), x)

    def random_point(self, rng: Seed, batch: Shape = ()) -> Array:
        count = math.prod(batch)
        with seeded(rng):
            points = [as_tree(self.original.random_point()) for _ in range(count or 1)]
        return _unflatten(take(stack(points), slice(count)), batch)

    def inner(self, x: Array, u: Array, v: Array) -> Array:
        if self._traits.embedded:
            return real_inner(u, v, len(self.shape))
        return self._each(self.original.inner_product, None, [x], [u, v])

    def norm(self, x: Array, v: Array) -> Array:
        # An inherited norm would ignore a subclass's own inner product.
        if str(getattr(self.original.norm, "__module__", "")).startswith("pymanopt."):
            return super().norm(x, v)
        return self._each(self.original.norm, None, [x], [v])

    def project(self, x: Array, v: Array) -> Array:
        return self._each(self._project, self._zero, [x], [v])

    def retract(self, x: Array, v: Array) -> Array:
        # At a fixed rank, any normal part would leave the factors skewed for good.
        v = v if self._traits.ambient_tangents else self.project(x, v)
        return self._each(self.original.retraction, self._point, [x], [v])

    def nearest_point(self, x: Array) -> Array:
        return self._each(partial(_settle, self.original), self._point, [x], [])

    def transport(self, x: Array, y: Array, v: Array) -> Array:
        with contextlib.suppress(NotImplementedError):
            return self._each(self._transport, self._zero, [x, y], [v])
        # The factor undoes a change of the metric's scale, as on the Poincaré ball.
        v = self.project(y, v)
        return scale(ratio(self.norm(x, v), self.norm(y, v)), v)

    def convert_gradient(self, x: Array, gradient: Array) -> Array:
        convert = self.original.euclidean_to_riemannian_gradient
        return self._each(convert, self._zero, [x, gradient], [])

    def convert_hessian(
        self, x: Array, gradient: Array, product: Array, v: Array
    ) -> Array:
        if not self._traits.ambient_tangents:
            return super().convert_hessian(x, gradient, product, v)
        convert = self.original.euclidean_to_riemannian_hessian
        return self._each(convert, self._zero, [x, gradient, product], [v])

    def exp(self, x: Array, v: Array) -> Array:
        if getattr(self.original.exp, "__func__", None) is RetrAsExpMixin.exp:
            raise self._lacks("geodesics; use RetractionStepper")
        return self._each(self.original.exp, self._point, [x], [v])

    def geodesic(self, x: Array, v: Array, t: Array) -> tuple[Array, Array]:
        y = self.exp(x, scale(t, v))
        if not self._traits.ambient_tangents:
            return y, self.transport(x, y, v)
        # Pymanopt gives no velocity, and its transports are not parallel.
        speed = self.norm(x, v)
        h = ratio(_SHORT_ARC + 0 * speed, speed)
        chord = self.exp(x, scale(t + h, v)) - self.exp(x, scale(t - h, v))
        return y, self.project(y, scale(speed / (2 * _SHORT_ARC), chord))

    def log(self, x: Array, y: Array) -> Array:
        return self._each(self.original.log, self._zero, [x, y], [])

    def distance(self, x: Array, y: Array) -> Array:
        return self._each(self.original.dist, None, [x, y], [])

    def _each(
        self, operation: Callable[..., Any], model: Any, points: list, tangents: list
    ) -> Tree:
        """Apply an operation to each problem; where it fails, give NaN.

        Its answer is like `model`, or a real number if that is None.
        """
        models = [self._point] * len(points) + [self._zero] * len(tangents)

        def single(*trees: Tree) -> Tree:
            answer = operation(*map(packed_like, models, trees))
            return np.float64(answer.real) if model is None else as_tree(answer)

        def failed(*_: Tree) -> Tree:
            return np.float64(math.nan) if model is None else blank(as_tree(model))

        batch = self._batch_shape(points[0])
        if batch:
            flat = tree_map(
                lambda a: flatten_batch(a, a.ndim - len(batch), batch),
                (*points, *tangents),
            )
            return _unflatten(one_by_one(single, failed, *flat), batch)
        try:
            return single(*points, *tangents)
        except Exception as error:
            if not outside_domain(error):
                raise
            return failed()


def has_ambient_tangents(manifold: PymanoptManifold) -> bool:
    """Tell whether a tangent is the velocity of the point's own arrays."""
    return getattr(manifold.embedding, "__func__", None) is PymanoptManifold.embedding


def _settle(manifold: PymanoptManifold, x: Any) -> Any:
    """Bring a start onto the manifold, for which Pymanopt has no operation."""
    if isinstance(manifold, _IN_A_SUBSPACE):
        x = manifold.projection(0 * x, x)
    x = manifold.retraction(x, manifold.zero_vector(x))
    if isinstance(manifold, _DEFINITE):
        inside = np.linalg.eigvalsh(x) > 0
    elif isinstance(manifold, manifolds.PoincareBall):
        inside = np.linalg.norm(x, axis=-1) < 1
    elif isinstance(manifold, manifolds.Positive):
        inside = x > 0
    else:
        return x
    return x if inside.all() else blank(x)


def _unflatten(tree: Tree, batch: Shape) -> Tree:
    return tree_map(lambda a: a.reshape(*batch, *a.shape[1:]), tree)
