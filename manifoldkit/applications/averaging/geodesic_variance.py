"""The spread of points about a centre, on any manifold with a logarithm."""

import attrs
import numpy as np

from manifoldkit._support.batching import (
    Datum,
    batch_of,
    batched,
    common_batch,
    nested,
)
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.applications.averaging.point_sets import (
    spread_scale,
    weighted_sum,
)
from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    ambient_norm,
    any_true,
    concatenate,
    epsilon,
    filled,
    finite,
    namespace,
    ratio,
    rows_where,
    scale,
    select,
    smaller,
    take,
    tree_map,
)
from manifoldkit.criteria.criterion import Evaluation
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds import Manifold, Power
from manifoldkit.manifolds.layout import expanded
from manifoldkit.manifolds.points import batch_shape
from manifoldkit.manifolds.traits import working_form

# A mean that may not be the only one is challenged from this many of the points.
FURTHER_STARTS = 8


@attrs.frozen(eq=False, init=False)
class GeodesicVariance(TunedCriterion):
    """Σ wᵢ ‖log(x, pᵢ)‖², whose Riemannian gradient is −2 Σ wᵢ log(x, pᵢ)."""

    weights: Array = batched(core_ndim=1)
    data: Tree = nested()
    power: Power = nested()
    riemannian: bool = True

    @np.errstate(all="ignore")
    def __init__(self, points: Array, weights: Array, manifold: Manifold) -> None:
        power = Power(working_form(manifold, False), weights.shape[-1])
        shapes = [tuple(weights.shape[:-1]), batch_of(manifold)]
        shape = *common_batch(shapes, "the points and the manifold"), power.k
        points, weights = expanded((points, weights), weights.ndim, shape)
        ndim = len(shape)
        nearest = power.nearest_point(points)
        # Points that are on the manifold stay as they are, even at its edge.
        sizes = ambient_norm(nearest, ndim)
        moved = tree_map(lambda a, b: a - b, nearest, points)
        there = ambient_norm(moved, ndim) <= epsilon(sizes) ** 0.5 * sizes
        points = select(there, points, nearest)
        usable = namespace(sizes).all(finite(sizes) | (weights == 0), axis=-1)
        require(usable, f"points holds one that cannot be brought onto {manifold}")
        weights = select(usable, weights, np.nan * weights)
        data = tree_map(lambda a: Datum(a, a.ndim - ndim + 1), points)
        self.__attrs_init__(weights, data, power)

    def evaluate(self, x: Array) -> Evaluation:
        logs, squares = self._logs(x)
        weights = namespace(x).broadcast_to(self.weights, squares.shape)
        value, pull = weighted_sum(weights, (squares, logs))
        return Evaluation(value, scale(-2.0, pull))

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return scale(0.5, v)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        # The wide spread of one factor of a product must not hide the others' errors.
        spread = smaller(value, filled(value, 1)) if isinstance(x, tuple) else value
        return spread_scale(spread, value + self.power.base.length_scale(x) ** 2)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return the better of the Euclidean mean and the heaviest point."""
        index = namespace(self.weights).argmax(self.weights, axis=-1)
        heaviest = manifold.nearest_point(self._pick(self._points, index))
        middle = manifold.nearest_point(weighted_sum(self.weights, self._points))
        return select(self.value(middle) <= self.value(heaviest), middle, heaviest)

    def further_starts(
        self, manifold: Manifold, maximize: bool, x: Array, value: Array
    ) -> tuple[Array, Array] | None:
        """Return points from far to near, where a second way may lead to some point."""
        xp, (logs, squares) = namespace(x), self._logs(x)
        squares = xp.where(self.weights > 0, squares, 0.0)
        # Any better mean is within twice the root of the value.
        length = xp.max(squares, axis=-1) ** 0.5
        reach = length + 2 * value**0.5
        farthest = self._pick(logs, xp.argmax(squares, axis=-1))
        try:
            beyond = manifold.exp(x, scale(ratio(reach, length), farthest))
            doubtful = manifold.distance(x, beyond) < 0.99 * reach
        except NotImplementedError:
            doubtful = finite(value)
        if not any_true(doubtful):
            return None
        rows = rows_where(xp.reshape(doubtful, (-1,)))
        count = min(FURTHER_STARTS, self.power.k)
        order, last = xp.argsort(-squares, axis=-1), xp.count_nonzero(squares, axis=-1)
        starts = []
        for i in range(count):
            index = xp.take_along_axis(order, (last * i // count)[..., None], axis=-1)
            point = manifold.nearest_point(self._pick(self._points, index[..., 0]))
            starts.append(
                take(point, rows)
                if value.ndim
                else tree_map(lambda a: a[None, ...], point)
            )
        return xp.tile(rows, (count,)), concatenate(starts)

    def faults(self, manifold: Manifold) -> Array | None:
        return data_faults(finite(self.weights[..., 0]))

    @property
    def _points(self) -> Array:
        return _arrays(self.data)

    def _pick(self, tree: Tree, index: Array) -> Array:
        """Return each problem's point or tangent at its `index`."""
        xp = namespace(index)
        chosen = xp.arange(self.power.k, device=index.device) == index[..., None]
        return weighted_sum(xp.astype(chosen, self.weights.dtype), tree)

    def _logs(self, x: Array) -> tuple[Array, Array]:
        """Return the tangent from `x` to each point, and its squared length."""
        xp, copies, points = namespace(x), self.power._copies, self._points
        batch = batch_shape(self.power.base, x)
        x = tree_map(lambda a: xp.expand_dims(a, axis=len(batch)), x)
        # A user's manifold need not broadcast.
        shape = (*batch, self.power.k)
        x = expanded(x, len(shape), shape)
        points = expanded(points, len(batch_shape(copies, points)), shape)
        try:
            logs = copies.log(x, points)
        except NotImplementedError as error:
            raise TypeError(
                f"a mean needs a manifold with `log`, but {error}"
            ) from None
        return logs, copies.inner(x, logs, logs)


def _arrays(data: Tree) -> Array:
    return data.array if isinstance(data, Datum) else Components(map(_arrays, data))
