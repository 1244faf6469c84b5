"""The quadratic models of an attempt: a dense one, and one made of Hessian products.

Each gives its best step within a radius. That is a share of the point's own size, and
in a flat space of each entry's.
"""

from collections.abc import Iterator

import numpy as np

from manifoldkit.arrays import (
    Array,
    any_true,
    constant,
    convert_like,
    filled,
    matvec,
    namespace,
    ratio,
    scale,
    smaller,
)
from manifoldkit.manifolds.matrix_functions import svd
from manifoldkit.manifolds.points import dimension_of
from manifoldkit.problem import Point, Problem
from manifoldkit.solver.curvature import measure_curvature
from manifoldkit.steppers.packing import inner_products, packing_for
from manifoldkit.steppers.preconditioning import refresh
from manifoldkit.steppers.truncated_cg import Quadratic, minimize_quadratic

# More directions without curvature are mostly those along which a criterion is constant.
MOST_UNSURE = 4
_DAMPINGS = (0.0, *(2.0**k for k in range(-20, 120)))


class DenseModel:
    """The whole Hessian, with each eigenvalue replaced by its magnitude."""

    def __init__(self, problem: Problem, point: Point, noise: Array) -> None:
        self.problem, self.point, self.noise = problem, point, noise
        self._curvature = measure_curvature(problem, point, noise)
        _, directions, eigenvalues, shares = self._curvature
        xp = namespace(noise)
        self._spans = xp.linalg.vector_norm(shares, axis=-1)
        # The value's change over the point's size, which is at least its rounding.
        cost = abs(eigenvalues) + noise[..., None] * self._spans**2
        units = xp.where(cost > 0, cost**-0.5, 0.0)[..., None]
        # Along these axes the curvature is 1, and a unit step has the given share.
        turn, self._shares, _ = svd(units * shares)
        self._axes = turn.mT @ (units * directions)
        self._slopes = self._slopes_at(point.gradient)

    def step(self, radius: Array) -> tuple[Array, Array, Array]:
        """Return the damped Newton step, its share, and the gain that it promises."""
        xp, shares = namespace(radius), self._shares[..., None, :]
        weights = xp.where(shares > 0, shares / shares[..., :1], 0.0) ** 2
        dampings = constant(_DAMPINGS, radius)[:, None]
        steps = -self._slopes[..., None, :] / (1 + dampings * weights)
        lengths = xp.linalg.vector_norm(steps * shares, axis=-1)
        longer = lengths > radius[..., None]
        first = xp.concat(
            [~longer[..., :1], longer[..., :-1] & ~longer[..., 1:]], axis=-1
        )
        z = xp.sum(xp.where(first[..., None], steps, 0.0), axis=-2)
        v = self._curvature.packing.unpack(matvec(self._axes.mT, z))
        share = xp.linalg.vector_norm(z * self._shares, axis=-1)
        return v, share, -xp.vecdot(z, self._slopes + z / 2)

    def much_flatter(self, end: Point) -> Array:
        """Tell where Newton's step from `end` promises far less than that from here."""
        gradient = self.problem.manifold.transport(end.x, self.point.x, end.gradient)
        xp, slopes = namespace(self.noise), self._slopes_at(gradient)
        return xp.vecdot(slopes, slopes) < 0.25 * xp.vecdot(self._slopes, self._slopes)

    def unsure_directions(
        self, negligible: Array, asked: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield steps of the point's size along which the model shows no clear rise."""
        packing, directions, eigenvalues, _ = self._curvature
        xp = namespace(negligible)
        rise = xp.where(self._spans > 0, eigenvalues / self._spans**2, xp.inf)
        order = xp.argsort(rise, axis=-1)
        places = xp.arange(rise.shape[-1], device=order.device)
        for rank in range(min(MOST_UNSURE, rise.shape[-1])):
            chosen = places == order[..., rank : rank + 1]
            least = xp.sum(xp.where(chosen, rise, 0.0), axis=-1)
            if not any_true(unsure := asked & (least <= 1e3 * negligible)):
                return
            weights = xp.where(chosen, 1 / self._spans, 0.0)
            yield packing.unpack(matvec(directions.mT, weights)), unsure

    def _slopes_at(self, gradient: Array) -> Array:
        packing = self._curvature.packing
        given = packing, self._axes, packing.pack(gradient)
        return inner_products(self.problem, self.point.x, *given)


class KrylovModel:
    """The Hessian as far as truncated conjugate gradients explore it."""

    def __init__(self, problem: Problem, point: Point, noise: Array) -> None:
        self.problem, self.point, self.noise = problem, point, noise
        self._quadratic = Quadratic(problem, point, refresh(problem, point, None))
        self._most = min(2 * dimension_of(problem.manifold), 1000)
        self._newton, self._promise = self._solve(point.gradient, self._most)
        self._share = problem.manifold.norm(point.x, self._newton) / problem.length

    def step(self, radius: Array) -> tuple[Array, Array, Array]:
        """Return Newton's step cut to the radius, its share, and the promised gain."""
        t = smaller(radius / self._share, filled(radius, 1))
        return scale(t, self._newton), t * self._share, t * (2 - t) * self._promise

    def much_flatter(self, end: Point) -> Array:
        """Tell where the gradient at `end` is far smaller than here."""
        return end.gradient_norm < 0.5 * self.point.gradient_norm

    def unsure_directions(
        self, negligible: Array, asked: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Yield a step of the point's size along negative curvature, if any is found."""
        problem, point, manifold = self.problem, self.point, self.problem.manifold
        packing = packing_for(point.gradient, asked.ndim)
        row = np.random.default_rng(0).standard_normal(packing.size)
        row = convert_like(row, self.noise) + 0 * self.noise[..., None]
        v = manifold.project(point.x, packing.unpack(row))
        v = scale(1e-6 * problem.length / manifold.norm(point.x, v), v)
        # With this for a gradient, only negative curvature leads far.
        v, _ = self._solve(problem.hessian(point, v), min(self._most, 100))
        share = manifold.norm(point.x, v) / problem.length
        if any_true(unsure := asked & (share > 1e-3)):
            yield scale(ratio(filled(share, 1), share), v), unsure

    def _solve(self, gradient: Array, steps: int) -> tuple[Array, Array]:
        manifold, x = self.problem.manifold, self.point.x
        gradient = manifold.project(x, gradient)
        uphill = self._quadratic.precondition(gradient)
        stretch = ratio(self.problem.length, manifold.norm(x, uphill))
        limit = manifold.inner(x, gradient, uphill) * stretch**2
        found = minimize_quadratic(
            self._quadratic, gradient, uphill, limit, filled(limit, 1e-3), steps
        )
        return found.step, found.decrease
