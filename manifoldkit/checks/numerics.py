"""Distances between trees of arrays, and derivatives by differences."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from manifoldkit.arrays import (
    Array,
    Components,
    Tree,
    ambient_norm,
    convert_like,
    is_array,
    is_complex,
    ratio,
    scale,
    select,
    to_numpy,
    tree_map,
)
from manifoldkit.checks.report import Measurement
from manifoldkit.manifolds.factors import Factors, as_pair
from manifoldkit.manifolds.manifold import Manifold, gaussian
from manifoldkit.manifolds.points import batch_shape
from manifoldkit.manifolds.stand_in import as_components


def leaves(tree: Tree) -> list[np.ndarray]:
    """Return the arrays and numbers of a tree, in NumPy."""
    if isinstance(tree, tuple | list):
        return [leaf for part in tree for leaf in leaves(part)]
    return [to_numpy(tree) if is_array(tree) else np.asarray(tree)]


def coordinates(tree: Tree, batch_ndim: int = 0) -> np.ndarray:
    """Return a copy of a tree in double precision, with one row for each problem."""
    rows = [a.reshape(math.prod(a.shape[:batch_ndim]), -1) for a in leaves(tree)]
    joined = np.concatenate(rows, axis=1)
    return joined.astype(np.result_type(joined, float))


def size(rows: np.ndarray) -> np.ndarray:
    """Return the length of each row, whatever its magnitude."""
    return np.hypot.reduce(np.abs(rows), axis=-1, initial=0.0)


@np.errstate(all="ignore")
def relative(error: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Divide, with 0/0 = 0, and infinity in place of NaN."""
    share = np.where(error == 0, 0.0, error / reference)
    return np.where(np.isnan(share), np.inf, share)


def gap(found: Tree, expected: Tree, floor: Tree = 0.0, batch_ndim: int = 0) -> float:
    """Return the worst problem's distance between two trees, relative to the second.

    The size of `floor` counts too, for where the second may be mere rounding.
    """
    if [a.shape for a in leaves(found)] != [a.shape for a in leaves(expected)]:
        return math.inf
    a, b = coordinates(found, batch_ndim), coordinates(expected, batch_ndim)
    least = size(coordinates(floor, min(batch_ndim, leaves(floor)[0].ndim)))
    return float(np.max(relative(size(a - b), size(b) + least)))


def dense(x: Tree, v: Tree = None) -> Tree:
    """Return the ambient arrays that the point `x` stands for, or its tangent `v`."""
    if isinstance(x, Factors):
        return x.toarray() if v is None else np.matmul(*as_pair(x, v))
    if isinstance(x, tuple):
        return Components(map(dense, x, v or [None] * len(x)))
    return x if v is None else v


def random_ambient(x: Tree, rng: np.random.Generator) -> Tree:
    """Draw Gaussian arrays shaped and typed like `x`."""
    drawn = tree_map(lambda a: gaussian(rng, tuple(a.shape), is_complex(a)), x)
    return as_components(convert_like(drawn, x))


def with_length(manifold: Manifold, x: Array, v: Array, share: float = 1.0) -> Array:
    """Scale a tangent to that share of a step that changes `x` entirely."""
    length = manifold.length_scale(x)
    # Adding the comparison gives the origin of a flat space the length 1.
    length = length + convert_like(to_numpy(length == 0), x)
    return scale(ratio(share * length, manifold.norm(x, v)), v)


def random_tangent(
    manifold: Manifold, x: Array, rng: np.random.Generator, share: float = 1.0
) -> Array:
    """Draw a tangent, with the length that `with_length` gives."""
    # As a gradient, the noise is spread evenly in the manifold's own metric.
    v = manifold.convert_gradient(x, random_ambient(x, rng))
    tangent, ndim = manifold.project(x, v), len(batch_shape(manifold, x))
    # On a manifold of isolated points only rounding is left, which must not be scaled up.
    genuine = ambient_norm(tangent, ndim) > 0.01 * ambient_norm(v, ndim)
    return with_length(manifold, x, select(genuine, tangent, 0 * tangent), share)


class Derivative(NamedTuple):
    """Estimates of a derivative at 0, since no one step suits every function.

    Attributes:
        steps: The step of each estimate.
        estimates: Differences of fourth order, with the axes step, problem and entry.
        variation: For each problem, the function's change over a short step, divided
            by that step. Unlike the derivative, it does not vanish at an optimum.
        rounding: For each step and problem, the error that rounding must cause.
    """

    steps: np.ndarray
    estimates: np.ndarray
    variation: np.ndarray
    rounding: np.ndarray

    def errors(self, claimed: np.ndarray, floor: np.ndarray) -> np.ndarray:
        """Return each estimate's relative distance from `claimed`, for each problem."""
        return relative(size(self.estimates - claimed), self.variation + floor)

    def compare(self, claimed: np.ndarray, floor: np.ndarray) -> Measurement:
        """Measure the worst problem at its best step."""
        errors = self.errors(claimed, floor)
        curve = errors[:, np.argmax(errors.min(axis=0))]
        return Measurement(curve.min(), curve=(self.steps, curve))

    def steadiest(self, problem: int) -> tuple[np.ndarray, float]:
        """Return a problem's most trustworthy estimate, and its relative uncertainty."""
        estimates = self.estimates[:, problem]
        doubts = size(np.diff(estimates, axis=0)) + self.rounding[1:, problem]
        doubts = relative(doubts, self.variation[problem])
        return estimates[1 + np.argmin(doubts)], float(doubts.min())


def differentiate(
    function: Callable[[float], np.ndarray], epsilon: float
) -> Derivative:
    """Differentiate at 0 a function that returns one row for each problem."""
    count = round(math.log(epsilon) / math.log(1 / 3) * 2 / 3)
    steps = 0.2 / 3.0 ** np.arange(count)
    middle = function(0.0)
    ahead = np.stack([function(float(step)) for step in steps])
    behind = np.stack([function(float(-step)) for step in steps])
    central = (ahead - behind) / (2 * steps[:, None, None])
    secants = np.maximum(size(ahead - middle), size(behind - middle)) / steps[:, None]
    # The longest step of about a thousandth that stays inside the domain.
    usable = np.isfinite(secants) & (steps[:, None] < 3e-3)
    variation = np.take_along_axis(secants, usable.argmax(axis=0)[None], axis=0)[0]
    extrapolated = central[1:] + (central[1:] - central[:-1]) / 8
    rounding = epsilon * size(middle) / steps[1:, None]
    return Derivative(steps[1:], extrapolated, variation, rounding)
