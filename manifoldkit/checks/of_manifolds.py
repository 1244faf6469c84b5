"""The check of a manifold's operations against each other."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manifoldkit._support import validators
from manifoldkit.arrays import (
    Seed,
    Shape,
    Tree,
    convert_like,
    copied,
    epsilon,
    tree_map,
)
from manifoldkit.checks.curves import CURVES
from manifoldkit.checks.numerics import (
    gap,
    leaves,
)
from manifoldkit.checks.report import Checklist, Measurement, Report
from manifoldkit.checks.tangents import TANGENTS, Site
from manifoldkit.manifolds.manifold import Manifold

_POINTS, _ARRAYS = Checklist(), Checklist()


def check_manifold(manifold: Manifold, *, rng: Seed = 0, dtype: Any = float) -> Report:
    """Check that a manifold's operations agree with each other, alone and in batches.

    Operations that raise `NotImplementedError` are left out. With a batch of data, the
    first problem gets every check, and the others are compared with themselves alone.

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
    "`rng` alone; per-problem data must be declared with `batched`",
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


# Each operation, as a function of points x, y, tangents u, v, an ambient g and a time t.
_OPERATIONS: dict[str, Callable[..., Tree]] = {
    "inner": lambda m, x, y, u, v, g, t: m.inner(x, u, u + 0.5 * v),
    "norm": lambda m, x, y, u, v, g, t: m.norm(x, v),
    "project": lambda m, x, y, u, v, g, t: m.project(x, g),
    "retract": lambda m, x, y, u, v, g, t: m.retract(x, v),
    "nearest_point": lambda m, x, y, u, v, g, t: m.nearest_point(y),
    "length_scale": lambda m, x, y, u, v, g, t: m.length_scale(x),
    "transport": lambda m, x, y, u, v, g, t: m.transport(x, y, u),
    "convert_gradient": lambda m, x, y, u, v, g, t: m.convert_gradient(x, g),
    "convert_hessian": lambda m, x, y, u, v, g, t: m.convert_hessian(x, g, g, v),
    "geodesic": lambda m, x, y, u, v, g, t: m.geodesic(x, v, t),
    "period": lambda m, x, y, u, v, g, t: 1 / m.period(x, v),
    "exp": lambda m, x, y, u, v, g, t: m.exp(x, v),
    "log": lambda m, x, y, u, v, g, t: m.log(x, y),
    "distance": lambda m, x, y, u, v, g, t: m.distance(x, y),
}


def _offered(site: Site, inputs: tuple) -> Iterator[tuple[str, Callable[..., Tree]]]:
    for name, operation in _OPERATIONS.items():
        try:
            operation(site.manifold, *copied(inputs))
        except NotImplementedError:
            continue
        yield name, operation


def _draw_inputs(site: Site) -> tuple:
    t = convert_like(np.float64(site.rng.uniform(0.5, 1)), site.x)[()]
    return site.x, site.y, site.u, site.v, site.ambient(), t


@_ARRAYS.add("inputs and precision", "an operation fails on a single point")
def _inputs_and_precision(site: Site) -> Measurement:
    inputs = _draw_inputs(site)
    for name, operation in _offered(site, inputs):
        copies = copied(inputs)
        answer = operation(site.manifold, *copies)
        if gap(copies, inputs) > 0:
            return Measurement(math.inf, f"{name} changes its arguments")
        if any(epsilon(leaf) != site.epsilon for leaf in leaves(answer)):
            return Measurement(math.inf, f"{name} does not keep the precision")
    return Measurement(0.0)


@_ARRAYS.add("batch", "an operation fails on a single point")
def _batch(site: Site) -> Measurement:
    # A batch as long as a point's first axis lets mixed axes pass unnoticed.
    first_axis = min(leaves(site.x)[0].shape[:1] or (1,), (8,))
    sites = [Site(site.whole, site.rng, site.model, index) for index in range(8)]
    singles = list(map(_draw_inputs, sites))
    worst = Measurement(0.0)
    for name, operation in _offered(site, singles[0]):
        pairs = zip(sites, singles, strict=True)
        alone = [operation(each.manifold, *inputs) for each, inputs in pairs]
        cause = (
            f"{name} mixes batch axes: index from the right, and reduce over a point's "
            "own axes only"
        )
        for batch in (first_axis, (2, 3)):
            manifold = site.problems(np.arange(math.prod(batch)).reshape(batch))
            try:
                together = operation(manifold, *_stack(singles, batch))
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
