"""The check of a criterion against differences of its own values."""

import math
from typing import Any

import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import (
    batch_of,
    common_batch,
    flatten_batch,
    flattened,
)
from manifoldkit.arrays import (
    Array,
    Seed,
    all_true,
    convert_like,
    copied,
    epsilon,
    finite,
    first_array,
    namespace,
    select,
    take,
    tree_map,
)
from manifoldkit.checks.case import Case, random_points
from manifoldkit.checks.derivatives import DERIVATIVES
from manifoldkit.checks.numerics import (
    gap,
    random_tangent,
)
from manifoldkit.checks.report import Checklist, Measurement, Report
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.hooks import bind, decode, encode, prototype_of
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import as_ambient, batch_shape
from manifoldkit.manifolds.traits import working_form
from manifoldkit.problem import Problem, pose, problems_at

_BASIC, _FURTHER = Checklist(), Checklist()


@np.errstate(all="ignore")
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
    shapes, model = [batch_of(criterion), batch_of(manifold)], prototype_of(criterion)
    batch = common_batch(shapes, "the criterion and the manifold")
    if given:
        x = as_ambient(manifold, x)
        own = batch_shape(manifold, x)
        batch = common_batch([batch, own], "the criterion and x")
    if 0 in batch:
        raise ValueError("the batch is empty, so there is nothing to check")
    if batch:
        criterion, manifold = flattened(criterion, batch), flattened(manifold, batch)
    if not given:
        x = random_points(manifold, generator, (math.prod(batch),) if batch else ())
    elif batch:
        x = tree_map(lambda a: flatten_batch(a, a.ndim - len(own), batch), x)
    model = prototype_of(manifold) if model is None else model
    x = manifold.nearest_point(convert_like(x, x if model is None else model))
    bound, inner = bind(criterion, manifold)
    inner = working_form(inner, faster=False)
    case = Case(pose(bound, inner), encode(bound, x), generator, search=not given)
    findings = list(_BASIC.run(case, epsilon(x)))
    if all(finding.ok for finding in findings):
        for checks in (_FURTHER, DERIVATIVES):
            findings += checks.run(case, epsilon(x))
        if type(bound) is not type(criterion) and inner.shape == manifold.shape:
            # The solver works in other coordinates, but users may call either. Points
            # that `bind` reshapes, such as vectors for columns, exist only when bound.
            x = decode(bound, case.point.x)
            unbound = Case(pose(criterion, manifold), x, generator, twin=case)
            for checks in (_BASIC, _FURTHER, DERIVATIVES):
                found = checks.run(unbound, epsilon(x))
                findings += [f._replace(name=f"{f.name}, unbound") for f in found]
    return Report(type(criterion).__name__, tuple(findings))


@_BASIC.add(
    "evaluation",
    "the value must be one real number for each problem, and the gradient shaped like "
    "the point; a sum may mix batch axes, or per-problem data be undeclared",
)
def _evaluation(case: Case) -> Measurement:
    point = case.point
    case.problem.criterion.evaluate(given := copied(point.x))
    if not np.array_equal(case.rows(given), case.rows(point.x), equal_nan=True):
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
def _batch(case: Case) -> float:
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
            alone = _answers(problems_at(problem, rows), *inputs)
        errors.append(case.gap(part[0], alone[0], case.reach(case.point).max()))
        errors += [case.gap(*pair) for pair in zip(part[1:], alone[1:], strict=True)]
    return max(errors)


def _answers(problem: Problem, x: Array, v: Array) -> tuple:
    """Return the value, the gradient, and each optional product with `v`."""
    criterion, point = problem.criterion, problem.evaluate(x)
    answers = [point.value, 1 * point.euclidean_gradient]
    if problem.hooks.hessian:
        answers.append(criterion.hessian(x, v, point.shared))
    if problem.hooks.precondition:
        arrays = criterion.preconditioner(x, point.shared)
        answers.append(criterion.precondition(x, v, arrays))
    return tuple(answers)


@_FURTHER.add("value alone", "`value` and `evaluate` give different values")
def _value(case: Case) -> float:
    case.require("value")
    value = case.rows(case.problem.criterion.value(case.point.x))
    return gap(value, case.rows(case.point.value), case.reach(case.point), 1)


@_FURTHER.add("upper bound", "the value exceeds the criterion's upper bound")
def _upper_bound(case: Case) -> float:
    bound = case.problem.criterion.upper_bound(case.problem.manifold)
    if bound is None:
        raise NotImplementedError
    value = case.point.value
    return case.gap(select(value > bound, bound + 0 * value, value), value)


@_FURTHER.add(
    "coordinates", "`bind` changes the criterion, or `decode` does not undo `encode`"
)
def _coordinates(case: Case) -> float:
    if case.twin is None:
        raise NotImplementedError
    here, there = case.point, case.twin.point
    return max(
        case.gap(there.value, here.value, case.reach(here)),
        case.gap(there.gradient_norm, here.gradient_norm, here.euclidean_gradient),
        case.gap(encode(case.twin.problem.criterion, here.x), there.x),
    )
