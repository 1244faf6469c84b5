"""The check of a criterion against differences of its own values."""

import contextlib
import math
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from manifoldkit import validators
from manifoldkit.arrays import (
    Array,
    Seed,
    Tree,
    all_true,
    convert_like,
    epsilon,
    finite,
    first_array,
    namespace,
    scale,
    select,
    spread,
    take,
    tree_map,
)
from manifoldkit.checks.diagnosis import judge
from manifoldkit.checks.numerics import (
    coordinates,
    differentiate,
    gap,
    random_tangent,
    relative,
    size,
    with_length,
)
from manifoldkit.checks.report import DERIVATIVE, Checklist, Measurement, Report
from manifoldkit.criteria.base import Criterion, common_batch, flatten_batch
from manifoldkit.manifolds.base import Manifold
from manifoldkit.problem import Point, Problem

_BASIC, _FURTHER = Checklist(), Checklist()


def check_criterion(
    criterion: Criterion, manifold: Manifold, x: Any = None, *, rng: Seed = 0
) -> Report:
    """Check a criterion's derivatives, and all else that it offers, on a manifold.

    The gradient, Hessian and restriction are compared with differences along the
    manifold, and a batch with its problems alone. Each problem is checked at one point.

    Args:
        criterion: What to check.
        manifold: Where its points live.
        x: The points at which to check; by default random ones in its domain.
        rng: The seed or generator of the points and directions.

    Raises:
        ValueError: The criterion, the manifold and `x` do not fit together.
    """
    validators.check_part("criterion", criterion, Criterion)
    validators.check_part("manifold", manifold, Manifold)
    generator, given = np.random.default_rng(rng), x is not None
    batch, model = criterion.batch_shape, criterion.prototype
    x = manifold.as_ambient(x) if given else manifold.random_point(generator, batch)
    own = manifold.batch_shape(x)
    batch = common_batch([batch, own], "the criterion and x")
    if 0 in batch:
        raise ValueError("the batch is empty, so there is nothing to check")
    if batch:
        criterion = criterion.flatten(batch)
        x = tree_map(lambda a: flatten_batch(a, a.ndim - len(own), batch), x)
    x = manifold.nearest_point(convert_like(x, x if model is None else model))
    bound, inner = criterion.bind(manifold)
    case = _Case(Problem(bound, inner), bound.encode(x), generator, search=not given)
    findings = list(_BASIC.run(case, epsilon(x)))
    if all(finding.ok for finding in findings):
        findings += _FURTHER.run(case, epsilon(x))
        if bound.offers("encode") and inner.shape == manifold.shape:
            # The solver works in other coordinates, but users may call either. Points
            # that `bind` reshapes, such as vectors for columns, exist only when bound.
            x = bound.decode(case.point.x)
            unbound = _Case(Problem(criterion, manifold), x, generator, twin=case)
            for checks in (_BASIC, _FURTHER):
                found = checks.run(unbound, epsilon(x))
                findings += [f._replace(name=f"{f.name}, unbound") for f in found]
    return Report(type(criterion).__name__, tuple(findings))


@attrs.define(slots=False)
class _Case:
    """A problem with one batch axis or none, and where to check it."""

    problem: Problem
    start: Array
    rng: np.random.Generator
    search: bool = False
    twin: "_Case | None" = None

    @cached_property
    def point(self) -> Point:
        if self.search:
            # A criterion may refuse a first point that is outside its domain.
            with contextlib.suppress(ValueError):
                self.problem.evaluate(1 * self.start)
        point, manifold = self.problem.evaluate(self.start), self.problem.manifold
        for _ in range(30 * self.search):
            inside = finite(point.value + point.gradient_norm)
            if all_true(inside):
                break
            other = manifold.random_point(self.rng, tuple(inside.shape))
            x = select(inside, point.x, convert_like(other, point.x))
            point = self.problem.evaluate(x)
        # Copies, since a user's function may fill the same buffer at each call.
        return Point(*tree_map(lambda a: 1 * a, point[:-1]), point.shared)

    @cached_property
    def ndim(self) -> int:
        return len(self.problem.manifold.batch_shape(self.start))

    def rows(self, tree: Tree) -> np.ndarray:
        return coordinates(tree, self.ndim)

    def gap(self, found: Tree, expected: Tree, floor: Tree = 0.0) -> float:
        return gap(found, expected, floor, self.ndim)

    def tangent(self) -> Array:
        return random_tangent(self.problem.manifold, self.point.x, self.rng)

    def along(self, v: Array, t: float) -> Point:
        return self.problem.evaluate(self.problem.manifold.retract(self.point.x, t * v))

    def convert(self, gradient: Tree) -> Array:
        """Return one of the criterion's gradients as a tangent at the point."""
        if self.problem.criterion.riemannian:
            return self.problem.manifold.project(self.point.x, gradient)
        return self.problem.manifold.convert_gradient(self.point.x, gradient)

    def reach(self, point: Point) -> np.ndarray:
        """Return the size of the terms that make up each value."""
        gradient, x = self.rows(point.euclidean_gradient), self.rows(point.x)
        return size(gradient) * size(x)

    def require(self, method: str) -> None:
        if not self.problem.criterion.offers(method):
            raise NotImplementedError


@_BASIC.add(
    "evaluation",
    "the value must be one real number for each problem, and the gradient shaped like "
    "the point; a sum may mix batch axes, or per-problem data be undeclared",
)
def _evaluation(case: _Case) -> Measurement:
    before = case.rows(case.start)
    point = case.point
    if not np.array_equal(before, case.rows(case.start), equal_nan=True):
        return Measurement(math.inf, "the criterion changes the point that it is given")
    if not all_true(finite(point.value + point.gradient_norm)):
        cause = "the value or gradient is not finite; give a point x in the domain"
        return Measurement(math.inf, cause)
    again = case.problem.evaluate(point.x)
    error = max(
        case.gap(again.value, point.value, case.reach(point)),
        case.gap(again.euclidean_gradient, point.euclidean_gradient),
    )
    return Measurement(error, "two evaluations at the same point differ")


@_FURTHER.add(
    "batch",
    "problems give other answers in a batch than alone: a sum or product mixes batch "
    "axes, or per-problem data is not declared",
)
def _batch(case: _Case) -> float:
    problem, manifold, x = case.problem, case.problem.manifold, case.point.x
    xp, device = namespace(x), first_array(x).device
    if case.ndim:
        count = first_array(x).shape[0]
        picks = [xp.arange(count - 1, -1, -2, device=device), slice(0, 1)]
    else:
        # A batch as long as a point's first axis lets mixed axes pass unnoticed.
        count = min(max(first_array(x).shape[0], 2), 8)
        near = [manifold.retract(x, 1e-3 * case.tangent()) for _ in range(count)]
        x = tree_map(lambda *parts: xp.stack(parts), *near)
        picks = [0, count - 1]
    v = random_tangent(manifold, x, case.rng)
    whole, errors = _answers(problem, x, v), []
    for rows in picks:
        if isinstance(rows, int):
            part, *inputs = tree_map(lambda a, i=rows: a[i, ...], (whole, x, v))
            alone = _answers(problem, *inputs)
        else:
            part, *inputs = take((whole, x, v), rows)
            alone = _answers(problem.take(rows), *inputs)
        errors.append(case.gap(part[0], alone[0], case.reach(case.point).max()))
        errors += [case.gap(*pair) for pair in zip(part[1:], alone[1:], strict=True)]
    return max(errors)


def _answers(problem: Problem, x: Array, v: Array) -> tuple:
    """Return the value, the gradient, and each optional product with `v`."""
    criterion, point = problem.criterion, problem.evaluate(x)
    answers = [point.value, 1 * point.euclidean_gradient]
    if criterion.offers("hessian"):
        answers.append(criterion.hessian(x, v, point.shared))
    if criterion.offers("precondition"):
        arrays = criterion.preconditioner(x, point.shared)
        answers.append(criterion.precondition(x, v, arrays))
    return tuple(answers)


@_FURTHER.add(
    "gradient",
    "the gradient is not the g with f(x + y) ≈ f(x) + Re tr(gᴴy): a term, a transpose "
    "or a conjugate may be missing",
    DERIVATIVE,
)
def _gradient(case: _Case) -> Measurement:
    manifold, point, x = case.problem.manifold, case.point, case.point.x
    tangents = [case.tangent() for _ in range(3)]
    # Random directions alone are nearly flat in many dimensions. This one is steep, but
    # no more than would drown out the others.
    steep = manifold.project(x, with_length(manifold, x, point.gradient))
    tangents[0] = tangents[0] + min(1, 10 / case.rows(x).shape[1] ** 0.5) * steep

    def slopes(gradient: Tree) -> np.ndarray:
        converted = case.convert(gradient)
        return case.rows([manifold.inner(x, converted, v) for v in tangents])

    derivative = differentiate(
        lambda t: case.rows([case.along(v, t).value for v in tangents]), epsilon(x)
    )
    floor = epsilon(x) ** 0.2 * case.reach(point)
    claimed = point.euclidean_gradient
    return judge("gradient", derivative, claimed, slopes, floor, epsilon(x))


@_FURTHER.add("value alone", "`value` and `evaluate` give different values")
def _value(case: _Case) -> float:
    case.require("value")
    value = case.rows(case.problem.criterion.value(case.point.x))
    return gap(value, case.rows(case.point.value), case.reach(case.point), 1)


@_FURTHER.add(
    "Hessian",
    "the Hessian product is not the derivative of the gradient along v: a "
    "term or a conjugate may be missing",
    DERIVATIVE,
)
def _hessian(case: _Case) -> Measurement:
    case.require("hessian")
    (criterion, manifold, *_), point, v = case.problem, case.point, case.tangent()
    product = criterion.hessian(point.x, v, point.shared)
    if case.gap(criterion.hessian(point.x, v), product) > epsilon(v) ** DERIVATIVE:
        return Measurement(math.inf, "the Hessian differs without the shared work")

    # Only geodesics tell how a metric of its own compares gradients at two points.
    intrinsic = criterion.riemannian and not manifold.embedded

    def predict(image: Tree) -> np.ndarray:
        if intrinsic:
            return case.rows(manifold.inner(point.x, case.convert(image), v))
        return case.rows(case.convert(image))

    def measure(t: float) -> np.ndarray:
        if not intrinsic:
            return predict(case.along(v, t).euclidean_gradient)
        y, velocity = manifold.geodesic(point.x, v, t)
        return case.rows(manifold.inner(y, case.problem.evaluate(y).gradient, velocity))

    derivative = differentiate(measure, epsilon(v))
    floor = epsilon(v) ** 0.2 * size(case.rows((point.euclidean_gradient, product)))
    return judge("Hessian", derivative, product, predict, floor, epsilon(v))


@_FURTHER.add("restriction", "the restriction must take θ of shape (*grid, *batch)")
def _restriction(case: _Case) -> Measurement:
    case.require("restrict")
    (criterion, manifold, *_), point, x = case.problem, case.point, case.point.x
    if not manifold.great_circles:
        raise NotImplementedError
    u, angles = case.tangent(), np.array([0.0, 1e-3, 0.1, 0.8, 2.5, 4.0])
    u = scale(manifold.norm(x, x) / manifold.norm(x, u), u)
    grid = spread(convert_like(angles, x), point.value[None, ...]) + 0 * point.value
    values, slopes = criterion.restrict(x, u, point.shared)(grid)
    errors = []
    for i, (c, s) in enumerate(zip(np.cos(angles), np.sin(angles), strict=True)):
        there = case.problem.evaluate(float(c) * x + float(s) * u)
        slope = manifold.inner(there.x, there.gradient, float(c) * u - float(s) * x)
        wanted = case.rows((there.value, slope))
        missed = abs(case.rows((values[i, ...], slopes[i, ...])) - wanted)
        shares = relative(missed, abs(wanted) + case.reach(there)[:, None])
        errors.append(np.where(np.isfinite(wanted), shares, 0).max(axis=0))
    of_value, of_slope = np.max(errors, axis=0)
    wrong = "slope is not the θ-derivative of" if of_value < 1e-3 else "value is not"
    cause = f"the restriction's {wrong} f(x cos θ + u sin θ)"
    return Measurement(max(of_value, of_slope), cause)


@_FURTHER.add(
    "preconditioner", "the preconditioner is not linear and self-adjoint on tangents"
)
def _preconditioner(case: _Case) -> float | Measurement:
    case.require("precondition")
    (criterion, manifold, *_), point, x = case.problem, case.point, case.point.x
    arrays = criterion.preconditioner(x, point.shared)

    def product(a: Array, b: Array) -> Array:
        image = manifold.project(x, criterion.precondition(x, b, arrays))
        return manifold.inner(x, a, image)

    u, v = case.tangent(), case.tangent()
    energies = product(u, u), product(v, v)
    if np.any(case.rows(energies) <= 0) and np.all(size(case.rows(u)) > 0):
        cause = "the preconditioner is not positive definite, as it must be even for a "
        return Measurement(math.inf, cause + "maximum; its sign may be wrong")
    return max(
        case.gap(product(u, v), product(v, u), energies),
        case.gap(product(u, u + 2 * v), energies[0] + 2 * product(u, v), energies),
    )


@_FURTHER.add("upper bound", "the value exceeds the criterion's upper bound")
def _upper_bound(case: _Case) -> float:
    bound = case.problem.criterion.upper_bound(case.problem.manifold)
    if bound is None:
        raise NotImplementedError
    value = case.point.value
    return case.gap(select(value > bound, bound + 0 * value, value), value)


@_FURTHER.add(
    "coordinates", "`bind` changes the criterion, or `decode` does not undo `encode`"
)
def _coordinates(case: _Case) -> float:
    if case.twin is None:
        raise NotImplementedError
    here, there = case.point, case.twin.point
    return max(
        case.gap(there.value, here.value, case.reach(here)),
        case.gap(there.gradient_norm, here.gradient_norm, here.euclidean_gradient),
        case.gap(case.twin.problem.criterion.encode(here.x), there.x),
    )
