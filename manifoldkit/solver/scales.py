"""The scales of a problem, measured at its start, which free a solve from units."""

from functools import cache, reduce
from typing import Any

from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    all_true,
    epsilon,
    filled,
    finite,
    larger,
    namespace,
    ratio,
    scale,
    select,
)
from manifoldkit.manifolds.balanced import BalancedProduct
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.product import Product
from manifoldkit.manifolds.traits import traits_of
from manifoldkit.problem import Point, Problem, follow, gradient_change


def evaluate_start(problem: Problem, x: Array) -> tuple[Problem, Point]:
    """Return the problem with its scales, and the evaluated starts."""
    problem, point = _in_range(problem, problem.evaluate(x))
    hooks = problem.hooks
    # Such a criterion speaks of tangents in the user's units.
    has_units = hooks.riemannian or hooks.precondition or hooks.gradient_scale
    if isinstance(problem.manifold, Product) and len(x) > 1 and not has_units:
        problem, point = _balanced(problem, problem.manifold, point)
    return calibrated(problem, point), point


def calibrated(problem: Problem, point: Point) -> Problem:
    """Return the problem with its scales taken at `point`."""
    length = _length(problem.manifold, point.x)
    problem = problem._replace(length=length, epsilon=epsilon(point.value))
    known = stated_scale(problem, point)
    if known is None:
        # The gradient alone would be too small a measure at a start that is good.
        change = _bend(problem, point, -point.gradient, length)
        measured = length * problem.manifold.norm(point.x, change)
        usable = finite(measured) & (measured > point.gradient_norm)
        known = select(usable, measured, point.gradient_norm)
    return problem._replace(gradient_scale=known)


def stated_scale(problem: Problem, point: Point) -> Array | None:
    """Return the gradient scale that the criterion states at `point`, if it does."""
    if not problem.hooks.gradient_scale:
        return None
    known = problem.criterion.gradient_scale(point.x, point.value / problem.factor)
    return None if known is None else abs(problem.factor) * known


def reported_norm(problem: Problem, point: Point) -> Array:
    """Return the gradient's length in the user's units."""
    manifold, norm = problem.manifold, point.gradient_norm
    if isinstance(manifold, BalancedProduct):
        norm = manifold.norm(point.x, manifold.over_units(point.gradient))
    return norm / abs(problem.factor)


def _length(manifold: Manifold, x: Array) -> Array:
    length = manifold.length_scale(x)
    return select(length > 0, length, filled(length, 1))


def _bend(problem: Problem, point: Point, v: Array, length: Array) -> Array:
    """Return the gradient's change along `v`, for each unit of distance."""
    step = epsilon(length) ** 0.25 * length
    end, _ = follow(problem, point, v, ratio(step, problem.manifold.norm(point.x, v)))
    return scale(1 / step, gradient_change(problem, point, end))


def _balanced(
    problem: Problem, product: Product, point: Point
) -> tuple[Problem, Point]:
    """Give each factor the unit in which the criterion's curvature on it is the same."""
    x, xp = point.x, namespace(point.value)
    lengths, curvatures = [], []
    for i, factor in enumerate(product.factors):
        v = Components(-g if j == i else 0 * g for j, g in enumerate(point.gradient))
        lengths.append(_length(factor, x[i]))
        change = _bend(problem._replace(length=lengths[i]), point, v, lengths[i])
        curvatures.append(factor.norm(x[i], change[i]))
    length, curvature = xp.stack(lengths, axis=-1), xp.stack(curvatures, axis=-1)
    # The change of value over a factor's length. Where none shows, lengths decide.
    reach = curvature * length**2
    reach = xp.where(finite(reach), reach, 0.0)
    most = xp.max(reach, axis=-1, keepdims=True)
    units = length * xp.sqrt(xp.where(reach > 0, most / reach, 1.0))
    manifold = BalancedProduct(product, units)
    gradient = manifold.times_units(point.gradient)
    point = point._replace(gradient=gradient, gradient_norm=manifold.norm(x, gradient))
    return problem._replace(manifold=manifold, traits=traits_of(manifold)), point


def _in_range(problem: Problem, point: Point) -> tuple[Problem, Point]:
    """Rescale the problems whose squared gradients would underflow or overflow."""
    norm = point.gradient_norm
    xp = namespace(norm)
    limit = _safe_limit(xp, norm.dtype)
    safe = (norm < limit) & (norm > 1 / limit)
    if all_true(safe):
        return problem, point
    peak = _peak(point.euclidean_gradient, norm.ndim)
    safe = safe | ~finite(peak) | (peak == 0) | ((peak < limit) & (peak > 1 / limit))
    if all_true(safe):
        return problem, point
    # A power of two changes no digit. A large gradient goes only as far down as it must,
    # since it has yet to fall.
    unit = 2.0 ** xp.round(xp.log2(select(peak > 1, peak / limit, peak * limit**0.5)))
    factor = problem.factor / select(safe, filled(unit, 1), unit)
    problem = problem._replace(factor=factor)
    return problem, problem.evaluate(point.x)


@cache
def _safe_limit(xp: Any, dtype: Any) -> float:
    return float(xp.finfo(dtype).max) ** 0.25


def _peak(tree: Tree, batch_ndim: int) -> Array:
    if isinstance(tree, tuple):
        return reduce(larger, (_peak(part, batch_ndim) for part in tree))
    return namespace(tree).max(abs(tree), axis=tuple(range(batch_ndim, tree.ndim)))
