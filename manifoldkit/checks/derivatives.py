"""Checks of a criterion's gradient, Hessian, restriction and preconditioner."""

import math

import numpy as np

from manifoldkit.arrays import (
    Array,
    Tree,
    convert_like,
    epsilon,
    scale,
    spread,
)
from manifoldkit.checks.case import Case
from manifoldkit.checks.diagnosis import judge
from manifoldkit.checks.numerics import (
    differentiate,
    relative,
    size,
    with_length,
)
from manifoldkit.checks.report import DERIVATIVE, Checklist, Measurement
from manifoldkit.manifolds.traits import traits_of

DERIVATIVES = Checklist()


@DERIVATIVES.add(
    "gradient",
    "the gradient is not the g with f(x + y) ≈ f(x) + Re tr(gᴴy): a term, a transpose "
    "or a conjugate may be missing",
    DERIVATIVE,
)
def _gradient(case: Case) -> Measurement:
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


@DERIVATIVES.add(
    "Hessian",
    "the Hessian product is not the derivative of the gradient along v: a "
    "term or a conjugate may be missing",
    DERIVATIVE,
)
def _hessian(case: Case) -> Measurement:
    case.require("hessian")
    (criterion, manifold, *_), point, v = case.problem, case.point, case.tangent()
    product = criterion.hessian(point.x, v, point.shared)
    if case.gap(criterion.hessian(point.x, v), product) > epsilon(v) ** DERIVATIVE:
        return Measurement(math.inf, "the Hessian differs without the shared work")

    # Only geodesics tell how a metric of its own compares gradients at two points.
    intrinsic = case.problem.hooks.riemannian and not case.problem.traits.embedded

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


@DERIVATIVES.add("restriction", "the restriction must take θ of shape (*grid, *batch)")
def _restriction(case: Case) -> Measurement:
    case.require("restrict")
    (criterion, manifold, *_), point, x = case.problem, case.point, case.point.x
    if not traits_of(manifold).great_circles:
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
        shares = relative(
            missed, abs(wanted) + (case.reach(there) + abs(wanted[:, 0]))[:, None]
        )
        errors.append(np.where(np.isfinite(wanted), shares, 0).max(axis=0))
    of_value, of_slope = np.max(errors, axis=0)
    wrong = "slope is not the θ-derivative of" if of_value < 1e-3 else "value is not"
    cause = f"the restriction's {wrong} f(x cos θ + u sin θ)"
    return Measurement(max(of_value, of_slope), cause)


@DERIVATIVES.add(
    "preconditioner", "the preconditioner is not linear and self-adjoint on tangents"
)
def _preconditioner(case: Case) -> float | Measurement:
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
