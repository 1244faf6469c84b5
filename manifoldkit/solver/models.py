"""The quadratic models of an attempt: a dense one, and one made of Hessian products.

Each gives its best step within a radius. That is a share of the point's own size, and
for the dense model in a flat space of each entry's.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from manifoldkit.arrays import (
    Array,
    any_true,
    constant,
    convert_like,
    filled,
    finite,
    matvec,
    namespace,
    ratio,
    scale,
    select,
    smaller,
)
from manifoldkit.manifolds.matrix_functions import svd
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.problem import Point, Problem
from manifoldkit.solver.curvature import measure_curvature
from manifoldkit.steppers.packing import Packing, inner_products, packing_for
from manifoldkit.steppers.preconditioning import refresh
from manifoldkit.steppers.truncated_cg import Quadratic, minimize_quadratic

# More directions without curvature are mostly those along which a criterion is constant.
MOST_FLAT = 3
# Below this share of its length, a Krylov step is solved for anew instead of cut.
DEEPEST_CUT = 0.1
# The well beside a saddle may be far narrower or wider than the point's size.
WELLS = 1, 1e-4, 1e3
_LADDER_OF_MU = (0.0, *(3.0**k for k in range(-1, 80)))


class Step(NamedTuple):
    """A tangent, its share of the point's size, and the gain that a model promises."""

    v: Array
    share: Array
    promise: Array


class DenseModel:
    """The whole Hessian, with each eigenvalue replaced by its magnitude."""

    def __init__(self, problem: Problem, point: Point, noise: Array) -> None:
        self.problem, self.point, self.noise = problem, point, noise
        self._curvature = measure_curvature(problem, point, noise)
        self._packing, directions, eigenvalues, shares, *_ = self._curvature
        self._xp = xp = namespace(noise)
        # The value's change over the point's size is at least its rounding.
        cost = abs(eigenvalues) + noise[..., None] * xp.vecdot(shares, shares)
        units = xp.where(cost > 0, cost**-0.5, 1.0)[..., None]
        # Along these axes the curvature is 1, and a unit step has the given share.
        turn, self._shares, _ = svd(units * shares)
        self._axes = turn.mT @ (units * directions)
        self._slopes = self._slopes_at(point.gradient)

    def step(self, radius: Array) -> Step:
        """Return Newton's step, damped to stay within the radius."""
        xp, z = self._xp, -self._slopes * self._damping(radius)
        share = xp.max(abs(z) * self._shares, axis=-1)
        return Step(self._tangent(z), share, -xp.vecdot(z, self._slopes + z / 2))

    def step_from(self, end: Point) -> Step:
        """Return Newton's step from another point, as a tangent there."""
        xp, z = self._xp, -self._slopes_from(end)
        v = self.problem.manifold.transport(self.point.x, end.x, self._tangent(z))
        return Step(v, xp.max(abs(z) * self._shares, axis=-1), xp.vecdot(z, z) / 2)

    def rises_everywhere(self, negligible: Array) -> Array:
        """Tell where there are no `unsure_directions`."""
        convex = self._xp.all(self._curvature.concave == 0, axis=-1)
        return convex & (1e3 * negligible * self._shares[..., 0] ** 2 < 1)

    def steepest(self) -> Array:
        """Return the step of the point's size that is steepest for that size."""
        xp, shares = self._xp, self._shares
        moves = xp.where(shares > 0, -self._slopes / shares, 0.0)
        z = xp.where(shares > 0, moves / shares, 0.0)
        return self._tangent(z / xp.max(abs(moves), axis=-1, keepdims=True))

    def correction(self, end: Point, radius: Array) -> Array:
        """Return the way back to the floor of a curved valley, from the end of a step."""
        damping = self._damping(radius)
        surprise = self._slopes_from(end) - self._slopes * (1 - damping)
        short = abs(surprise) * self._shares < radius[..., None] / 2
        return self._tangent(self._xp.where(short & (damping > 0.9), -surprise, 0.0))

    def much_flatter(self, end: Point) -> Array:
        """Tell where Newton's step from `end` promises far less than that from here."""
        xp, slopes = self._xp, self._slopes_from(end)
        return xp.vecdot(slopes, slopes) < 0.25 * xp.vecdot(self._slopes, self._slopes)

    def unsure_directions(
        self, negligible: Array, asked: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield steps of the point's size along which the model shows no clear rise."""
        for k in range(min(MOST_FLAT, self._shares.shape[-1])):
            share = self._shares[..., k]
            if any_true(flat := asked & (1e3 * negligible * share**2 >= 1)):
                yield (
                    self._packing.unpack(self._axes[..., k, :] / share[..., None]),
                    flat,
                )
        concave = self._curvature.concave
        if any_true(falls := asked & self._xp.any(concave != 0, axis=-1)):
            yield from ((self._packing.unpack(k * concave), falls) for k in WELLS)

    def idle_part(self, v: Array) -> Array:
        """Keep the entries of a tangent of a flat space that the value does not feel."""
        row = self._xp.where(self._curvature.idle, self._packing.pack(v), 0.0)
        return self._packing.unpack(row)

    def _damping(self, radius: Array) -> Array:
        """Return the least damping 1/(1 + μ·share²) that keeps the step in the radius."""
        xp, shares = self._xp, self._shares[..., None, :]
        if not any_true(abs(self._slopes) * self._shares > radius[..., None]):
            return xp.ones_like(self._slopes)
        weights = xp.where(shares > 0, shares / shares[..., :1], 0.0) ** 2
        dampings = 1 / (1 + constant(_LADDER_OF_MU, radius)[:, None] * weights)
        lengths = xp.max(dampings * shares * abs(self._slopes[..., None, :]), axis=-1)
        longer = lengths > radius[..., None]
        first = xp.concat(
            [~longer[..., :1], longer[..., :-1] & ~longer[..., 1:]], axis=-1
        )
        return xp.sum(xp.where(first[..., None], dampings, 0.0), axis=-2)

    def _tangent(self, z: Array) -> Array:
        return self._packing.unpack(matvec(self._axes.mT, z))

    def _slopes_from(self, end: Point) -> Array:
        transport = self.problem.manifold.transport
        return self._slopes_at(transport(end.x, self.point.x, end.gradient))

    def _slopes_at(self, gradient: Array) -> Array:
        given = self._packing, self._axes, self._packing.pack(gradient)
        return inner_products(self.problem, self.point.x, *given)


class KrylovModel:
    """The Hessian as far as truncated conjugate gradients explore it."""

    def __init__(
        self, problem: Problem, point: Point, noise: Array, negligible: Array
    ) -> None:
        self.problem, self.point, self.noise = problem, point, noise
        self._packing = packing_for(point.gradient, noise.ndim)
        preconditioner = refresh(problem, point, None)
        units = None
        if problem.traits.flat and not preconditioner:
            units = self._packing, entry_units(problem, point, self._packing) ** 2
        unscaled = problem._replace(gradient_scale=problem.length)
        self._quadratic = Quadratic(unscaled, point, preconditioner, units)
        self._most = min(2 * dimension_of(problem.manifold), 1000)
        self._step = self._solve(point.gradient, 1e-3, self._most)
        # What is left of a gradient along stiff directions may hide a gentle slope.
        left, finer = (
            1e-3 * point.gradient_norm * problem.length,
            30 * problem.epsilon**0.5,
        )
        hidden = (self._step.promise <= negligible) & (left > negligible)
        if finer < 1e-3 and not problem.hooks.gradient_scale and any_true(hidden):
            closer = self._solve(point.gradient, finer, self._most)
            self._step = select(hidden, closer, self._step)

    def step(self, radius: Array) -> Step:
        """Return Newton's step, cut to the radius."""
        # A step that is long for its flat part would lose all the rest in a deep cut.
        if any_true(deep := radius < DEEPEST_CUT * self._step.share):
            shorter = self._solve(self.point.gradient, 1e-3, self._most, radius)
            self._step = select(deep, shorter, self._step)
        v, share, promise = self._step
        t = smaller(radius / share, filled(radius, 1))
        return Step(scale(t, v), t * share, t * (2 - t) * promise)

    def steepest(self) -> Array:
        """Return the step of the point's size down the preconditioned gradient."""
        v = -self._quadratic.precondition(self.point.gradient)
        length = self.problem.manifold.norm(self.point.x, v)
        return scale(ratio(self.problem.length, length), v)

    def much_flatter(self, end: Point) -> Array:
        """Tell where the gradient at `end` is far smaller than here."""
        return end.gradient_norm < 0.5 * self.point.gradient_norm

    def unsure_directions(
        self, negligible: Array, asked: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield a step of the point's size along negative curvature, if any is found."""
        problem, point, manifold = self.problem, self.point, self.problem.manifold
        signs = _signs(np.random.default_rng(1), self._packing.pack(point.gradient))
        v = manifold.project(point.x, self._packing.unpack(signs))
        v = scale(1e-6 * problem.length / manifold.norm(point.x, v), v)
        # With this for a gradient, only negative curvature leads far.
        share = 30 * problem.epsilon**0.5
        v, share, _ = self._solve(
            problem.hessian(point, v), share, min(self._most, 300)
        )
        if any_true(unsure := asked & (share > 1e-3)):
            yield from (
                (scale(ratio(filled(share, k), share), v), unsure) for k in WELLS
            )

    def _solve(
        self, gradient: Array, share: float, steps: int, radius: Array = 1.0
    ) -> Step:
        manifold, x = self.problem.manifold, self.point.x
        gradient = manifold.project(x, gradient)
        uphill = self._quadratic.precondition(gradient)
        stretch = ratio(radius * self.problem.length, manifold.norm(x, uphill))
        limit = manifold.inner(x, gradient, uphill) * stretch**2
        given = gradient, uphill, limit, filled(limit, share), steps
        v, _, decrease = minimize_quadratic(self._quadratic, *given)
        return Step(v, manifold.norm(x, v) / self.problem.length, decrease)


def entry_units(problem: Problem, point: Point, packing: Packing) -> Array:
    """Return a unit for each entry in which the Hessian's rows are about as long.

    Each round measures the rows by a few random products, and halves the orders of
    magnitude between them (Bradley and Murray, 2011).
    """
    xp, rng = namespace(point.value), np.random.default_rng(0)
    units = xp.ones_like(packing.pack(point.gradient))
    for _ in range(10):
        probes = (packing.unpack(units * _signs(rng, units)) for _ in range(4))
        rows = sum(
            (units * packing.pack(problem.hessian(point, v))) ** 2 for v in probes
        )
        rows = rows / xp.max(rows, axis=-1, keepdims=True)
        rows = xp.where(finite(rows) & (rows > 0), rows, 1.0)
        # Four products tell a row's length only to within a factor of some tens.
        uneven = xp.min(rows, axis=-1, keepdims=True) < 1e-5
        if not any_true(uneven):
            break
        units = xp.where(uneven, units * rows**-0.25, units)
    return units


def _signs(rng: np.random.Generator, model: Array) -> Array:
    signs = convert_like(rng.choice([-1.0, 1.0], model.shape[-1]), model)
    return signs + namespace(model).zeros_like(model)


LocalModel: TypeAlias = DenseModel | KrylovModel
