"""The largest eigenpairs of a linear map by SciPy's `eigsh`, repeated ones included."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from manifoldkit._support.linalg import cholesky, inverse
from manifoldkit._support.operators import probes
from manifoldkit.arrays import Array, adjoint

LinearMap: TypeAlias = Callable[[np.ndarray], np.ndarray]

# Residuals beside their eigenvalues. The error of a value goes with its square.
TOLERANCE = 1e-9
# The chance that a random vector is too nearly orthogonal to a missed one to show it.
OVERSIGHT = 1e-4


class Pairs(NamedTuple):
    """Eigenvalues, and eigenvectors as columns with VᴴBV = I."""

    values: Array
    vectors: Array


class _OverBudgetError(Exception):
    pass


def images_under(metric: Any, vectors: np.ndarray) -> np.ndarray:
    """Return B times `vectors`, where None is B = I."""
    return vectors if metric is None else metric @ vectors


def largest_pairs(
    apply: LinearMap, metric: Any, n: int, p: int, dtype: np.dtype, budget: float
) -> Pairs | None:
    """Return the p largest eigenpairs of v ↦ apply(Bv), or None if a search runs long.

    `apply` is Hermitian and of a size near 1, and a search may call it `budget` times.
    One search can miss copies of a repeated eigenvalue, and any that are lost in the
    rounding of the largest. Those are sought with the others projected out.
    """
    from scipy.sparse.linalg import ArpackError

    eps = float(np.finfo(dtype).eps)
    tolerance = max(TOLERANCE, 10 * eps)
    found, count = Pairs(np.zeros(0), np.zeros((n, 0), dtype)), p
    for attempt in range(2 * p):
        first, second = probes(n, 2, attempt).T.astype(dtype)
        try:
            new = _search(apply, metric, found, first, count, tolerance, budget)
        except (_OverBudgetError, ArpackError):
            break
        legible = abs(new.values) >= eps**0.6 * new.values.max()
        values = np.concatenate([found.values, new.values[legible]])
        order = np.argsort(-values)[:p]
        values = values[order]
        vectors = np.hstack([found.vectors, new.vectors[:, legible]])[:, order]
        if len(values) < p:
            # A step of the power method rids them of the small eigenvalues' vectors.
            images = images_under(metric, vectors).T
            vectors = np.array([apply(v) for v in images]).T / values.astype(dtype)
        if attempt or len(values) < p or vectors.dtype.kind == "c":
            # Those of separate searches are skewed, and so are SciPy's complex ones.
            gram = adjoint(vectors) @ images_under(metric, vectors)
            vectors = vectors @ adjoint(inverse(cholesky(gram)))
        found, count = Pairs(values, np.asfortranarray(vectors)), p - len(values)
        if not count:
            # A further copy of the last eigenvalue would change nothing.
            above = values[values > values[-1] + 10 * tolerance * abs(values[-1])]
            if not len(above):
                return found
            level = 0.9 * above[-1] + 0.1 * values[-1]
            if _rest_is_below(apply, metric, found, second, level):
                return found
            count = (p + 1) // 2
    return None


def _search(
    apply: LinearMap,
    metric: Any,
    found: Pairs,
    start: np.ndarray,
    count: int,
    tolerance: float,
    budget: float,
) -> Pairs:
    """Return the `count` largest pairs among those that are orthogonal to `found`."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    known, images = found.vectors, images_under(metric, found.vectors)
    aside, products = 2 * float(found.values.min(initial=0)), itertools.count()

    def deflated(u: np.ndarray) -> np.ndarray:
        if next(products) > budget:
            raise _OverBudgetError
        if not len(found.values):
            return apply(u)
        shares = (u.conj() @ known).conj()
        u = u - images @ shares
        # Even what rounding left of a huge eigenvalue's vector would drown the rest.
        v = apply(u - images @ (u.conj() @ known).conj())
        return v - known @ ((v.conj() @ images).conj() - aside * shares)

    operator = LinearOperator((len(start),) * 2, deflated, dtype=start.dtype)
    mode = {}
    if metric is not None:
        # This mode iterates on v ↦ deflated(Bv), and returns reciprocals.
        mode = {"M": metric.astype(start.dtype), "sigma": 0, "OPinv": operator}
    values, vectors = eigsh(
        operator, count, which="LA", v0=deflated(start), tol=tolerance, **mode
    )
    return Pairs(values if metric is None else 1 / values, vectors)


def _rest_is_below(
    apply: LinearMap, metric: Any, found: Pairs, rest: np.ndarray, level: float
) -> bool:
    """Tell whether `level` is above all eigenvalues but those that are `found`.

    Only then do conjugate gradients on level − apply(B·) converge, and meet no negative
    curvature on the way.
    """
    known, left = found.vectors, adjoint(images_under(metric, found.vectors))
    passes = 1 if found.values[0] < abs(level) / TOLERANCE else 2
    heading, size, aim = 0 * rest, np.inf, None
    while True:
        for _ in range(passes):
            rest = rest - known @ (left @ rest)
        last, size = size, float(np.vdot(rest, images_under(metric, rest)).real)
        aim = aim or size * OVERSIGHT**2 / len(rest)
        if size <= aim:
            return True
        heading = rest + (size / last) * heading
        image = images_under(metric, heading)
        change = float(level) * heading - apply(image)
        curvature = float(np.vdot(image, change).real)
        if not curvature > 0:
            return False
        rest -= (size / curvature) * change
