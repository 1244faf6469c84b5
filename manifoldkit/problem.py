"""A criterion bound to a manifold and a sign. All other parts only minimise."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifoldkit._support.batching import sliced
from manifoldkit._support.isolation import isolate, outside_domain
from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    all_true,
    any_true,
    copied,
    detached,
    filled,
    finite,
    is_complex,
    larger,
    namespace,
    put,
    ratio,
    rows_where,
    scale,
    stretch,
    take,
    tree_map,
)
from manifoldkit.criteria import answers
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.hooks import Hooks, hooks_of
from manifoldkit.manifolds.manifold import Manifold, Traits
from manifoldkit.manifolds.traits import (
    embed,
    geodesic_curve,
    retraction_curve,
    traits_of,
)


class Point(NamedTuple):
    """An evaluated point.

    Attributes:
        x: The point itself.
        value: The value to minimise: the criterion's, times the problem's `factor`.
        gradient: The Riemannian gradient of that value.
        gradient_norm: Its length.
        euclidean_gradient: The criterion's own gradient, without the factor.
        shared: The criterion's shared work.
    """

    x: Array
    value: Array
    gradient: Array
    gradient_norm: Array
    euclidean_gradient: Array
    shared: Tree


class Tally(NamedTuple):
    """The positions of a problem's rows, and a list to which each evaluation adds them."""

    rows: Array
    evaluated: list[Array]


class Problem(NamedTuple):
    """What steppers work on.

    Attributes:
        criterion: The criterion, as returned by its `bind`.
        manifold: The manifold, whose tangents may be in coordinates of its own.
        factor: What the criterion is multiplied by: −1 to maximise it, times a power
            of two if its squared gradients would underflow or overflow.
        hooks: What may be used of the criterion.
        traits: The short cuts that the manifold allows.
        length: For each problem, the length of a step that changes the point entirely.
        gradient_scale: For each problem, the size of a gradient far from an optimum.
            With `length`, it frees tolerances and first steps from units.
        epsilon: The machine epsilon of the points.
        tally: Where evaluations are counted, if they are.
    """

    criterion: Criterion
    manifold: Manifold
    factor: Array
    hooks: Hooks
    traits: Traits
    length: Array = None
    gradient_scale: Array = None
    epsilon: float = 0.0
    tally: Tally | None = None

    def evaluate(self, x: Array) -> Point:
        """Evaluate the criterion, and convert its gradient."""
        manifold, hooks = self.manifold, self.hooks
        evaluation = self.criterion.evaluate(copied(x) if hooks.foreign else x)
        if type(evaluation) is not Evaluation:
            evaluation = Evaluation(*evaluation)
        value, euclidean, shared = evaluation
        if hooks.foreign and type(value) is not np.float64:
            value, euclidean = tree_map(detached, (value, euclidean))
        if self.tally:
            self.tally.evaluated.append(self.tally.rows)
        if not answers.alike(euclidean, x):
            euclidean = _conformed(self, euclidean, x, "gradient")
        if hooks.riemannian:
            gradient = manifold.project(x, euclidean)
        else:
            gradient = manifold.convert_gradient(x, euclidean)
        gradient = stretch(self.factor, gradient)
        norm = manifold.norm(x, gradient)
        if not (type(value) is np.float64 is type(norm) or answers.alike(value, norm)):
            value = answers.conformed_value(value, norm)
            # Only a start is checked: near an optimum all terms may be mere rounding.
            if is_complex(value) and self.length is None:
                answers.require_real(value, x, euclidean)
            value = namespace(value).real(value)
        return Point(x, self.factor * value, gradient, norm, euclidean, shared)

    def hessian(self, point: Point, v: Array) -> Array:
        """Apply the Riemannian Hessian, by gradient differences if there is no other."""
        manifold, x = self.manifold, point.x
        if self.hooks.hessian:
            at, along = x, embed(manifold, x, v)
            if self.hooks.foreign:
                at, along = copied((at, along))
            product = self.criterion.hessian(at, along, point.shared)
            if not answers.alike(product, x):
                product = _conformed(self, product, x, "Hessian product")
            if self.hooks.riemannian:
                return stretch(self.factor, manifold.project(x, product))
            try:
                product = manifold.convert_hessian(
                    x, point.euclidean_gradient, product, v
                )
                return stretch(self.factor, product)
            except NotImplementedError:
                pass
        length = self.length
        if self.traits.flat:
            # A step that fits the start would be lost in a point that has grown.
            length = larger(self.epsilon**0.25 * manifold.length_scale(x), length)
        step, norm = self.epsilon**0.5 * length, manifold.norm(x, v)
        end, _ = follow(self, point, v, ratio(step, norm))
        return scale(norm / step, gradient_change(self, point, end))

    def noise(self, point: Point) -> Array:
        """Return the change of value that rounding alone can cause near `point`."""
        magnitude = abs(point.value) + 8 * self.gradient_scale * self.length
        noise = 32 * self.epsilon * magnitude
        return (
            noise + 4 * stated_rounding(self, point) if self.hooks.rounding else noise
        )


def as_estimate(point: Point) -> Point:
    """Mark a point whose value and gradient are not exact, so that it is not judged."""
    return point._replace(gradient_norm=filled(point.value, math.nan))


def pose(criterion: Criterion, manifold: Manifold, maximize: bool = False) -> Problem:
    """Return the problem of a bound pair, as yet without its scales."""
    hooks, traits = hooks_of(criterion), traits_of(manifold)
    if not (traits.ambient_tangents or hooks.riemannian):
        hooks = hooks._replace(hessian=False)
    return Problem(criterion, manifold, -1.0 if maximize else 1.0, hooks, traits)


def problems_at(problem: Problem, rows: Array) -> Problem:
    """Return the problems of a flat batch at `rows`, an index array or a slice."""
    criterion, manifold, factor, hooks, traits, *rest = problem
    parts = sliced(criterion, rows), sliced(manifold, rows), take(factor, rows)
    return Problem(*parts, hooks, traits, *take(tuple(rest), rows))


def on_rows(
    mask: Array,
    function: Callable[..., Tree],
    others: Tree,
    problem: Problem,
    *given: Tree,
) -> Tree:
    """Return `function(problem, *given)` where `mask` holds, and `others` elsewhere."""
    if all_true(mask):
        return function(problem, *given)
    if not any_true(mask):
        return others
    rows = rows_where(mask)
    return put(others, mask, function(problems_at(problem, rows), *take(given, rows)))


def follow(
    problem: Problem, start: Point, v: Array, t: Array, geodesic: bool = False
) -> tuple[Point, Array]:
    """Return the evaluated point and the velocity after the step `t` along `v`.

    Where a part raises because the step leaves its domain, the value is NaN.
    """
    try:
        return _follow(problem, start, v, t, geodesic)
    except Exception as error:
        if not outside_domain(error):
            raise
    if not t.ndim:
        return _nowhere(problem, start.x, v)
    return isolate(
        lambda rows, at, v, t: _follow(problems_at(problem, rows), at, v, t, geodesic),
        lambda rows, start, v, t: _nowhere(problems_at(problem, rows), start.x, v),
        namespace(t).arange(t.shape[0], device=t.device),
        start,
        v,
        t,
    )


def _follow(
    problem: Problem, start: Point, v: Array, t: Array, geodesic: bool
) -> tuple[Point, Array]:
    manifold = problem.manifold
    curve = (geodesic_curve if geodesic else retraction_curve)(manifold)
    y, velocity = curve(start.x, v, t)
    return problem.evaluate(y), velocity


def _nowhere(problem: Problem, x: Array, v: Array) -> tuple[Point, Array]:
    start = problem.evaluate(x)  # Only this shows the form of the shared work.
    blank = filled(start.value, math.nan)
    gradient = scale(blank, start.gradient)
    return start._replace(value=blank, gradient=gradient, gradient_norm=blank), v


def is_sound(point: Point) -> Array:
    """Tell where a point is inside the criterion's domain."""
    return finite(point.value + point.gradient_norm)


def gradient_change(problem: Problem, start: Point, end: Point) -> Array:
    """Return the gradient at `end` less that at `start`, as a tangent at `start`."""
    return problem.manifold.transport(end.x, start.x, end.gradient) - start.gradient


def stated_rounding(problem: Problem, point: Point) -> Array:
    """Return the error of the value to minimise, for a criterion that states it."""
    return abs(problem.factor) * problem.criterion.rounding(point.x, point.shared)


def _conformed(problem: Problem, answer: Tree, x: Array, name: str) -> Array:
    if problem.hooks.riemannian and isinstance(answer, Components):
        return answer  # Tangents need not be shaped like their points.
    return answers.conformed_gradient(answer, x, problem.manifold, name)
