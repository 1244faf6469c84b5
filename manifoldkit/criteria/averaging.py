"""The spread of points on a hypersphere about a centre, which their mean minimises."""

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    all_true,
    any_true,
    as_floating,
    convert_like,
    epsilon,
    filled,
    finite,
    is_complex,
    larger,
    namespace,
    real_inner,
    rows_where,
    scale,
    select,
)
from manifoldkit.criteria.base import (
    Criterion,
    Evaluation,
    Restriction,
    batched,
    common_batch,
)
from manifoldkit.manifolds.base import Manifold
from manifoldkit.manifolds.hypersphere import Hypersphere
from manifoldkit.status import Status

# A mean that is not proved global is challenged from the best few of many trial points.
TRIAL_POINTS, FURTHER_STARTS = 256, 8
TRIAL_ENTRIES = 100_000


class _Terms(NamedTuple):
    """Sums over the points, at the angles θᵢ from a unit vector."""

    variance: Array  # Σ wᵢθᵢ²
    pull: Array  # Σ wᵢ log(pᵢ), a tangent
    convexity: Array  # Σ wᵢθᵢ cot θᵢ


@attrs.frozen(eq=False, init=False)
class KarcherVariance(Criterion):
    """The mean squared geodesic distance Σ wᵢ d(x, pᵢ)² on a hypersphere, with Σ wᵢ = 1.

    Its minimiser is the Karcher (or Fréchet) mean. Only the points' directions count.

    Args:
        points: Real or complex vectors `(..., m, n)`, or matrices `(..., m, n, p)`.
        weights: Numbers of at least 0, `(..., m)`; equal by default. A point of weight
            0 is ignored even if it is NaN, so that sets of any sizes can share a batch.
        matrices: Whether each point is a matrix.

    Raises:
        ValueError: A shape is wrong, or a single set holds a zero or non-finite point
            or has unusable weights. In a batch, that set gets a status instead.
    """

    # The unit points less their Euclidean mean. Chords taken from these keep their
    # relative accuracy however close the points are, which cosines do not.
    offsets: Array = batched(core_ndim=2)
    squares: Array = batched(core_ndim=1)
    centre: Array = batched(core_ndim=1)
    weights: Array = batched(core_ndim=1)
    shape: Shape = ()

    @np.errstate(all="ignore")
    def __init__(self, points: Any, weights: Any = None, matrices: bool = False):
        points, shape = _flat_points(points, 2 if matrices else 1)
        xp = namespace(points)
        lengths = real_inner(points, points, 1) ** 0.5
        if weights is None:
            weights = xp.full_like(lengths, 1 / lengths.shape[-1])
        else:
            weights = _shares(weights, lengths)
            ignored = weights == 0
            if any_true(ignored):
                points = xp.where(ignored[..., None], 1.0, points)
                lengths = xp.where(ignored, points.shape[-1] ** 0.5, lengths)
        units = points * (lengths / (lengths * lengths))[..., None]
        centre = _combine(weights, units)
        if centre.ndim == 1 and not finite(real_inner(centre, centre, 1)):
            raise ValueError("points holds a point that is zero, NaN or infinite")
        offsets = units - centre[..., None, :]
        squares = real_inner(offsets, offsets, 1)
        self.__attrs_init__(offsets, squares, centre, weights, shape)

    def evaluate(self, x: Array) -> Evaluation:
        radius, unit = self._polar(x)
        terms = self._terms(unit)
        gradient = scale(2 * radius, scale(terms.variance, unit) - terms.pull)
        gradient = namespace(x).reshape(gradient, (*gradient.shape[:-1], *self.shape))
        return Evaluation(radius * radius * terms.variance, gradient, terms.convexity)

    def excess(self, x: Array) -> Array:
        """Bound how far the value at `x` lies above the global minimum.

        arccos² is convex, so the criterion lies above its tangent plane in the cosines.
        The bound is 0 at a stationary point with Σ wᵢθᵢ cot θᵢ ≥ 0, as when no point is
        over 90° away.
        """
        radius, unit = self._polar(x)
        _, pull, convexity = self._terms(unit)
        reach = (real_inner(pull, pull, 1) + convexity * convexity) ** 0.5
        return 2 * radius * radius * (reach - convexity)

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        xp = namespace(x)
        (radius, unit), (_, heading) = self._polar(x), self._polar(u)
        near = self._squared_chords(unit)
        across = (
            self._overlaps(heading) + real_inner(self.centre, heading, 1)[..., None]
        )
        along = 1 - near / 2

        def restriction(angle: Array) -> tuple[Array, Array]:
            sine, fall = xp.sin(angle)[..., None], 2 * xp.sin(angle / 2)[..., None] ** 2
            angles, stretch = _arcs(near + 2 * (fall * along - sine * across))
            rates = 2 * stretch * (sine * along - (1 - fall) * across)
            weights = scale(radius * radius, self.weights + 0 * near)
            return xp.vecdot(weights, angles * angles), xp.vecdot(weights, rates)

        return restriction

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        # Half the Hessian's mean eigenvalue: each point gives 1 once, θ cot θ otherwise.
        size = max(math.prod(self.shape) * (2 if is_complex(x) else 1) - 1, 1)
        curvature = (1 + (size - 1) * preconditioner) / size
        return scale(0.5 / larger(curvature, filled(curvature, 0.05)), v)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        # Accuracy is relative to the spread of the points, down to rounding.
        radius = real_inner(x, x, len(self.shape)) ** 0.5
        return 2 * (value**0.5 + 8 * epsilon(x) ** 0.5 * radius)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        centre = -self.centre if maximize else self.centre
        lost = real_inner(centre, centre, 1) < epsilon(centre)
        x = namespace(centre).reshape(centre, (*centre.shape[:-1], *self.shape))
        if any_true(lost):
            x = select(lost, convert_like(manifold.random_point(0), x) + 0 * x, x)
        return manifold.retract(x, 0.0)

    def further_starts(
        self, manifold: Manifold, maximize: bool, x: Array, value: Array
    ) -> tuple[Array, Array] | None:
        # No point can be far away if the weighted chords are all short.
        unproved = self._terms(self._polar(x)[1]).convexity < 0
        if maximize:
            unproved = finite(value)
        if not any_true(unproved):
            return None
        xp = namespace(x)
        rows = rows_where(xp.reshape(unproved, (-1,)))
        trials = convert_like(manifold.random_point(1, (TRIAL_POINTS,)), x)
        values = self.take(rows)._screen(self._polar(trials)[1], rows.shape[0])
        best = xp.argsort(-values if maximize else values, axis=0)[:FURTHER_STARTS, :]
        starts = xp.take(trials, xp.reshape(best, (-1,)), axis=0)
        return xp.tile(rows, (FURTHER_STARTS,)), starts

    def faults(self, manifold: Manifold) -> Array:
        xp = namespace(self.centre)
        sound = finite(real_inner(self.centre, self.centre, 1))
        return xp.astype(~sound, xp.int64) * int(Status.BAD_DATA)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        if not isinstance(manifold, Hypersphere):
            raise TypeError(f"KarcherVariance needs a hypersphere, not {manifold}")
        if manifold.shape != self.shape:
            raise ValueError(
                f"each point has the shape {self.shape}, but those of {manifold} have "
                f"the shape {manifold.shape}; matrices need matrices=True"
            )
        if is_complex(self.centre) == manifold.is_complex:
            return self, manifold
        if not manifold.is_complex:
            raise manifold.too_real("the points are")
        offsets, centre = convert_like((self.offsets, self.centre), self.centre, True)
        return self.replace(offsets=offsets, centre=centre), manifold

    def _polar(self, x: Array) -> tuple[Array, Array]:
        """Return the norm of each point, and its direction as a vector."""
        if len(self.shape) == 2:
            x = namespace(x).reshape(x, (*x.shape[:-2], math.prod(self.shape)))
        radius = real_inner(x, x, 1) ** 0.5
        return radius, scale(1 / radius, x)

    def _overlaps(self, v: Array) -> Array:
        xp = namespace(v)
        return xp.real(self.offsets @ xp.conj(v)[..., None])[..., 0]

    def _squared_chords(self, unit: Array) -> Array:
        shift = unit - self.centre
        own = real_inner(shift, shift, 1)[..., None]
        return self.squares + own - self._overlaps(2 * shift)

    def _terms(self, unit: Array) -> _Terms:
        xp = namespace(unit)
        chords = self._squared_chords(unit)
        angles, stretch = _arcs(chords)
        gains = self.weights * stretch
        total, sag = xp.sum(gains, axis=-1), xp.vecdot(gains, chords) / 2
        pull = _combine(gains, self.offsets) + scale(total, self.centre - unit)
        variance = xp.vecdot(self.weights, angles * angles)
        return _Terms(variance, pull + scale(sag, unit), total - sag)

    def _screen(self, units: Array, count: int) -> Array:
        """Return the variance about each trial point, for each of `count` problems."""
        xp = namespace(units)
        step = max(1, TRIAL_ENTRIES // (count * self.squares.shape[-1]))
        centre, blocks = xp.conj(self.centre)[..., None], []
        for first in range(0, units.shape[0], step):
            block = units[first : min(first + step, units.shape[0]), :]
            cosines = xp.real(block @ xp.conj(self.offsets).mT + block @ centre)
            angles = xp.acos(cosines * (1 - 64 * epsilon(units)))
            values = (angles * angles) @ self.weights[..., None]
            blocks.append(xp.reshape(values, (count, -1)).mT)
        return xp.concat(blocks, axis=0)


def _arcs(squared_chords: Array) -> tuple[Array, Array]:
    """Return the angles θ between unit vectors, and θ / sin θ."""
    xp, tiny = namespace(squared_chords), epsilon(squared_chords)
    # Rounding may push a square below 0 or above 4; at either end sin θ would vanish.
    rise = xp.sqrt(xp.abs(squared_chords) + tiny**4)
    run = xp.sqrt(xp.abs(4 - squared_chords) + tiny)
    angles = 2 * xp.atan(rise / run)
    return angles, 2 * angles / (rise * run)


def _combine(weights: Array, vectors: Array) -> Array:
    """Return Σ wᵢvᵢ for weights `(..., m)` and vectors `(..., m, n)`."""
    if weights.dtype != vectors.dtype:
        weights = namespace(weights).astype(weights, vectors.dtype)
    return (weights[..., None, :] @ vectors)[..., 0, :]


def _flat_points(points: Any, ndim: int) -> tuple[Array, Shape]:
    """Return the points as vectors `(..., m, size)`, and the shape of each."""
    points = as_floating(points, "points")
    if points.ndim <= ndim or 0 in points.shape[-ndim - 1 :]:
        raise ValueError(
            f"points must have the shape (..., m, {'n, p' if ndim == 2 else 'n'}), "
            f"with at least one point, not {tuple(points.shape)}"
        )
    shape = tuple(points.shape[-ndim:])
    flat = (*points.shape[:-ndim], math.prod(shape))
    return namespace(points).reshape(points, flat), shape


def _shares(weights: Any, lengths: Array) -> Array:
    """Return weights that add up to 1, or NaN for the unusable sets of a batch."""
    weights = as_floating(weights, "weights")
    if is_complex(weights):
        raise TypeError("weights must be real")
    if weights.shape[-1:] != lengths.shape[-1:]:
        raise ValueError(
            f"weights has the shape {tuple(weights.shape)}, but there must be one for "
            f"each of the {lengths.shape[-1]} points"
        )
    shapes = [tuple(lengths.shape[:-1]), tuple(weights.shape[:-1])]
    batch = common_batch(shapes, "the points and the weights")
    weights = convert_like(weights, lengths)
    xp = namespace(weights)
    total = xp.sum(weights, axis=-1)
    usable = (xp.min(weights, axis=-1) >= 0) & (total > 0) & finite(total)
    if not (batch or all_true(usable)):
        raise ValueError("weights must be finite, at least 0, and not all 0")
    return scale(select(usable, 1 / total, filled(total, math.nan)), weights)
