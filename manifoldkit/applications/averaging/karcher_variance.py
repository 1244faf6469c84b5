"""The spread of points on a hypersphere about a centre, which their mean minimises."""

import math
from typing import Any

import attrs
import numpy as np

from manifoldkit._support.batching import batched, replace, sliced
from manifoldkit._support.soundness import data_faults, require
from manifoldkit.applications.averaging.point_sets import (
    combine,
    flat_points,
    in_range,
    shares,
    spread_scale,
    squared_norms,
)
from manifoldkit.arrays import (
    Array,
    Shape,
    Tree,
    any_true,
    convert_like,
    epsilon,
    filled,
    finite,
    is_complex,
    larger,
    matvec,
    namespace,
    real_inner,
    rows_where,
    scale,
    select,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation, Restriction
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.hypersphere import Hypersphere
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import too_real

# A mean that is not proved global is challenged from the best few of many trial points.
TRIAL_POINTS, FURTHER_STARTS = 256, 8
TRIAL_ENTRIES = 16_000
# Above this Σ wθ cot θ, all curvatures are within a factor of two of their mean.
CLOSE = 0.5
# Each gains about two digits on a round cluster. On a long one, the solver's gain more.
FREE_STEPS = 3


@attrs.frozen(eq=False, init=False)
class KarcherVariance(TunedCriterion):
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

    points: Array = batched(core_ndim=2)
    # The points are not copied: these factors bring them to unit length.
    scales: Array = batched(core_ndim=1)
    weights: Array = batched(core_ndim=1)
    # The Euclidean mean of the unit points; NaN marks a set that cannot be used.
    centre: Array = batched(core_ndim=1)
    shape: Shape = ()

    @np.errstate(all="ignore")
    def __init__(self, points: Any, weights: Any = None, matrices: bool = False):
        points, shape = flat_points(points, 2 if matrices else 1)
        xp, (points, squares) = namespace(points), in_range(points)
        given, weights = weights is not None, shares(weights, squares)
        if given:
            padding = (weights == 0) & ~finite(squares / squares)
            if any_true(padding):
                points = xp.where(padding[..., None], 1.0, points)
                squares = xp.where(padding, float(points.shape[-1]), squares)
        scales = xp.sqrt(squares) / squares
        centre = combine(weights * scales, points)
        sound = finite(real_inner(centre, centre, 1))
        require(sound, "points holds a point that is zero, NaN or infinite")
        self.__attrs_init__(points, scales, weights, centre, shape)

    def evaluate(self, x: Array) -> Evaluation:
        """Return the value, the gradient, and as shared work Σ wᵢθᵢ cot θᵢ."""
        xp = namespace(x)
        radius, unit = self._polar(x)
        angles, sines = _arcs(self._cosines(unit))
        weighted = self.weights * angles
        variance = xp.vecdot(weighted, angles)
        weighted /= sines
        weighted *= self.scales
        pull = combine(weighted, self.points)
        convexity = real_inner(unit, pull, 1)
        if any_true(variance < 1e-3):
            # Cosines lose the digits of small angles, and chords keep them.
            gaps = self.points * self.scales[..., None] - unit[..., None, :]
            squares = squared_norms(gaps)
            angles = 2 * xp.atan2(xp.sqrt(squares), xp.sqrt(xp.abs(4 - squares)))
            variance = xp.vecdot(self.weights * angles, angles)
        gradient = scale(2 * radius, scale(variance + convexity, unit) - pull)
        return Evaluation(radius * radius * variance, self._shaped(gradient), convexity)

    def excess(self, x: Array) -> Array:
        """Bound how far the value at `x` lies above the global minimum.

        arccos² is convex, so the criterion lies above its tangent plane in the cosines.
        The bound is 0 at a stationary point with Σ wᵢθᵢ cot θᵢ ≥ 0, as when no point is
        over 90° away.
        """
        ndim = len(self.shape)
        value, gradient, convexity = self.evaluate(x)
        alpha = real_inner(x, x, ndim)
        normal = scale(2 * (value / alpha + convexity), x) - gradient
        return (alpha * real_inner(normal, normal, ndim)) ** 0.5 - 2 * alpha * convexity

    def restrict(self, x: Array, u: Array, shared: Tree = None) -> Restriction:
        xp = namespace(x)
        (radius, unit), (_, heading) = self._polar(x), self._polar(u)
        along, across = self._cosines(unit), self._cosines(heading)
        weights = (radius * radius)[..., None] * self.weights

        def restriction(angle: Array) -> tuple[Array, Array]:
            c, s = xp.cos(angle)[..., None], xp.sin(angle)[..., None]
            angles, sines = _arcs(c * along + s * across)
            rates = 2 * angles / sines * (s * along - c * across)
            return xp.vecdot(weights, angles * angles), xp.vecdot(weights, rates)

        return restriction

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        # Half the Hessian's mean eigenvalue: each point gives 1 once, θ cot θ otherwise.
        size = max(math.prod(self.shape) * (2 if is_complex(x) else 1) - 1, 1)
        curvature = (1 + (size - 1) * preconditioner) / size
        return scale(0.5 / larger(curvature, filled(curvature, 0.05)), v)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        return spread_scale(value, real_inner(x, x, len(self.shape)))

    def start(self, manifold: Any, maximize: bool) -> Array:
        """Return the direction of the Euclidean mean, after a few safe steps."""
        x, ndim = (
            self._shaped(-self.centre if maximize else self.centre),
            len(self.shape),
        )
        lost = real_inner(x, x, ndim) < epsilon(x)
        if any_true(lost):
            x = select(lost, convert_like(manifold.random_point(0), x) + 0 * x, x)
        x, going = scale(real_inner(x, x, ndim) ** -0.5, x), True
        # Where the points are close, the mean curvature gives steps without a search.
        for _ in range(0 if maximize else FREE_STEPS):
            variance, gradient, convexity = KarcherVariance.evaluate(self, x)
            slope, going = (
                gradient - scale(2 * variance, x),
                going & (convexity > CLOSE),
            )
            y = x - self.precondition(x, slope, convexity)
            x = select(going, scale(real_inner(y, y, ndim) ** -0.5, y), x)
            steep = real_inner(slope, slope, ndim) > epsilon(x) ** 0.6 * variance
            if not any_true(going := going & steep):
                break
        return manifold.radius * x

    def further_starts(
        self, manifold: Manifold, maximize: bool, x: Array, value: Array
    ) -> tuple[Array, Array] | None:
        """Return the best of many trial points, unless the mean is proved global."""
        xp = namespace(x)
        unproved = finite(value) if maximize else self._unproved(x, value)
        if not any_true(unproved):
            return None
        rows = rows_where(xp.reshape(unproved, (-1,)))
        trials = convert_like(manifold.random_point(1, (TRIAL_POINTS,)), x)
        values = sliced(self, rows)._screen(self._polar(trials)[1], rows.shape[0])
        best = xp.argsort(-values if maximize else values, axis=0)[:FURTHER_STARTS, :]
        starts = xp.take(trials, xp.reshape(best, (-1,)), axis=0)
        return xp.tile(rows, (FURTHER_STARTS,)), starts

    def repair_start(self, manifold: Manifold, x: Array) -> Array:
        """Step off the antipode of a point: a peak with a corner, which can look flat."""
        farthest = namespace(x).min(self._cosines(self._polar(x)[1]), axis=-1)
        nudge = convert_like(0.01 * manifold.random_point(0), x)
        return select(farthest < 64 * epsilon(x) - 1, manifold.retract(x, nudge), x)

    def faults(self, manifold: Manifold) -> Array | None:
        if self.centre.ndim == 1:
            return None
        return data_faults(finite(real_inner(self.centre, self.centre, 1)))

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
            raise too_real(manifold, "the points are")
        points, centre = convert_like((self.points, self.centre), self.centre, True)
        return replace(self, points=points, centre=centre), manifold

    def _polar(self, x: Array) -> tuple[Array, Array]:
        """Return the norm of each point, and its direction as a vector."""
        if len(self.shape) == 2:
            x = namespace(x).reshape(x, (*x.shape[:-2], math.prod(self.shape)))
        radius = real_inner(x, x, 1) ** 0.5
        return radius, scale(1 / radius, x)

    def _shaped(self, v: Array) -> Array:
        if len(self.shape) == 1:
            return v
        return namespace(v).reshape(v, (*v.shape[:-1], *self.shape))

    def _cosines(self, unit: Array) -> Array:
        xp = namespace(unit)
        return xp.real(matvec(self.points, xp.conj(unit))) * self.scales

    def _unproved(self, x: Array, value: Array) -> Array:
        """Tell for which stationary points `excess` is not 0."""
        radius, unit = self._polar(x)
        farthest = namespace(x).min(self._cosines(unit), axis=-1)
        if not any_true(far := farthest < 0):
            return far
        # θ cot θ is concave in θ², so it lies above its chord to the farthest point.
        angle, sine = _arcs(farthest)
        near = value * (1 - farthest * angle / sine) <= (radius * angle) ** 2
        if not any_true(unsure := far & ~near):
            return unsure
        return unsure & (self.evaluate(x).shared < 0)

    def _screen(self, units: Array, count: int) -> Array:
        """Return the variance about each trial point, for each of `count` problems."""
        xp, total = namespace(units), units.shape[0]
        step = max(1, TRIAL_ENTRIES // (count * self.scales.shape[-1]))
        scales, blocks = self.scales[..., None, :] * (1 - 1e-5), []
        for first in range(0, total, step):
            block = xp.conj(units[first : min(first + step, total), :])
            angles = xp.acos(xp.real(block @ self.points.mT) * scales)
            values = (angles * angles) @ self.weights[..., None]
            blocks.append(xp.reshape(values, (count, -1)).mT)
        return xp.concat(blocks, axis=0)


def _arcs(cosines: Array) -> tuple[Array, Array]:
    """Return the angles and their sines, which are kept above 0 at both ends."""
    xp, limit = namespace(cosines), 1 - epsilon(cosines)
    cosines = xp.clip(cosines, -limit, limit)
    angles, sines = xp.acos(cosines), 1 - cosines
    cosines += 1
    sines *= cosines
    sines **= 0.5
    return angles, sines
