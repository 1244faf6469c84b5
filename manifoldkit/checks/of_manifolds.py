"""The check of a manifold's operations against each other."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from manifoldkit._support import validators
from manifoldkit.arrays import Seed, Shape, Tree, convert_like, epsilon, tree_map
from manifoldkit.checks.curves import CURVES
from manifoldkit.checks.numerics import (
    gap,
    leaves,
    random_ambient,
    random_tangent,
)
from manifoldkit.checks.report import Checklist, Measurement, Report
from manifoldkit.checks.tangents import TANGENTS, Site
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.traits import retraction_curve

_POINTS, _ARRAYS = Checklist(), Checklist()


def check_manifold(manifold: Manifold, *, rng: Seed = 0, dtype: Any = float) -> Report:
    """Check that a manifold's operations agree with each other, alone and in batches.

    Operations that raise `NotImplementedError` are left out.

    Args:
        manifold: What to check.
        rng: The seed or generator of the points and tangents.
        dtype: A NumPy type, such as `np.float32`, that gives the precision.
    """
    validators.check_part("manifold", manifold, Manifold)
    model = np.zeros((), dtype=np.finfo(dtype).dtype)
    site = Site(manifold, np.random.default_rng(rng), model)
    findings = list(_POINTS.run(site, epsilon(model)))
    if all(finding.ok for finding in findings):
        for checks in (TANGENTS, CURVES, _ARRAYS):
            findings += checks.run(site, epsilon(model))
    return Report(type(manifold).__name__, tuple(findings))


@_POINTS.add(
    "random points",
    "random_point(rng, batch) must draw finite points of shape (*batch, *shape) from "
    "`rng` alone",
)
def _random_points(site: Site) -> float | Measurement:
    first, second = (
        site.manifold.random_point(np.random.default_rng(1), (2, 3)) for _ in range(2)
    )
    shapes = [(2, 3, *leaf.shape) for leaf in leaves(site.x)]
    if [leaf.shape for leaf in leaves(first)] != shapes:
        return math.inf
    if not all(np.isfinite(leaf).all() for leaf in leaves((first, site.x))):
        cause = "random points are not finite; a norm may lack its conjugate"
        return Measurement(math.inf, cause)
    return gap(first, second)


def _operations(manifold: Manifold) -> dict[str, Callable[..., Tree]]:
    """Return each operation, as a function of points x, y, tangents u, v, and g, t."""
    return {
        "inner": lambda x, y, u, v, g, t: manifold.inner(x, u, u + 0.5 * v),
        "norm": lambda x, y, u, v, g, t: manifold.norm(x, v),
        "project": lambda x, y, u, v, g, t: manifold.project(x, g),
        "retract": lambda x, y, u, v, g, t: manifold.retract(x, v),
        "nearest_point": lambda x, y, u, v, g, t: manifold.nearest_point(y),
        "length_scale": lambda x, y, u, v, g, t: manifold.length_scale(x),
        "transport": lambda x, y, u, v, g, t: manifold.transport(x, y, u),
        "convert_gradient": lambda x, y, u, v, g, t: manifold.convert_gradient(x, g),
        "convert_hessian": lambda x, y, u, v, g, t: manifold.convert_hessian(
            x, g, g, v
        ),
        "retraction_curve": lambda x, y, u, v, g, t: retraction_curve(manifold)(
            x, v, t
        ),
        "geodesic": lambda x, y, u, v, g, t: manifold.geodesic(x, v, t),
        "period": lambda x, y, u, v, g, t: 1 / manifold.period(x, v),
        "exp": lambda x, y, u, v, g, t: manifold.exp(x, v),
        "log": lambda x, y, u, v, g, t: manifold.log(x, y),
        "distance": lambda x, y, u, v, g, t: manifold.distance(x, y),
    }


def _offered(site: Site, inputs: tuple) -> dict[str, Callable[..., Tree]]:
    offered = {}
    for name, operation in _operations(site.manifold).items():
        try:
            operation(*tree_map(lambda a: 1 * a, inputs))
        except NotImplementedError:
            continue
        offered[name] = operation
    return offered


def _draw_inputs(site: Site) -> tuple:
    manifold, rng = site.manifold, site.rng
    x = site.draw()
    u, v = (random_tangent(manifold, x, rng, site.short) for _ in range(2))
    t = convert_like(np.float64(rng.uniform(0.5, 1)), x)[()]
    return x, manifold.retract(x, v), u, v, random_ambient(x, rng), t


@_ARRAYS.add("inputs and precision", "an operation fails on a single point")
def _inputs_and_precision(site: Site) -> Measurement:
    inputs = _draw_inputs(site)
    for name, operation in _offered(site, inputs).items():
        copies = tree_map(lambda a: 1 * a, inputs)
        answer = operation(*copies)
        if gap(copies, inputs) > 0:
            return Measurement(math.inf, f"{name} changes its arguments")
        if any(epsilon(leaf) != site.epsilon for leaf in leaves(answer)):
            return Measurement(math.inf, f"{name} does not keep the precision")
    return Measurement(0.0)


@_ARRAYS.add("batch", "an operation fails on a single point")
def _batch(site: Site) -> Measurement:
    # A batch as long as a point's first axis lets mixed axes pass unnoticed.
    first_axis = min(leaves(site.x)[0].shape[:1] or (1,), (8,))
    singles = [_draw_inputs(site) for _ in range(8)]
    worst = Measurement(0.0)
    for name, operation in _offered(site, singles[0]).items():
        alone = [operation(*inputs) for inputs in singles]
        cause = (
            f"{name} mixes batch axes: index from the right, and reduce over a point's "
            "own axes only"
        )
        for batch in (first_axis, (2, 3)):
            try:
                together = operation(*_stack(singles, batch))
            except (ValueError, TypeError, IndexError) as error:
                return Measurement(math.inf, f"{cause} ({error})")
            error_size = gap(together, _stack(alone, batch), site.epsilon**0.25)
            if not error_size <= site.epsilon**0.5:
                return Measurement(error_size, cause)
            worst = max(worst, Measurement(error_size))
    return worst


def _stack(trees: list[Tree], batch: Shape) -> Tree:
    def stack(*parts: np.ndarray) -> np.ndarray:
        return np.stack(parts).reshape(*batch, *parts[0].shape)

    return tree_map(stack, *trees[: math.prod(batch)])
