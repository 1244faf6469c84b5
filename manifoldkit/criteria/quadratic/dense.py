"""Decomposing dense pencils Av = λBv, whatever the units of their rows."""

import numpy as np

from manifoldkit._support.linalg import (
    cholesky,
    diagonal,
    eigh,
    hermitian_part,
    inverse,
)
from manifoldkit.arrays import (
    Array,
    adjoint,
    any_true,
    convert_like,
    epsilon,
    namespace,
    to_numpy,
)
from manifoldkit.criteria.quadratic.arpack import Pairs

NOT_DEFINITE = (
    "metric is not positive definite: B is indefinite, or singular to rounding"
)
# From this size, LAPACK is quicker for a few eigenpairs than for all.
PARTIAL_FROM = 24
# An eigenvalue above ε^LEGIBLE times the largest keeps the rest of its digits: 60%.
LEGIBLE = 0.4


def definite_margin(metric: Array) -> float:
    """Return the share of its diagonal that B must be able to lose, and stay definite.

    Rounding leaves a singular B with eigenvalues of either sign. Beyond this margin, a
    fifth of the digits remain.
    """
    return epsilon(metric) ** 0.8


def decompose(matrix: Array, metric: Array | None) -> Pairs:
    """Return all eigenpairs, ascending, to the rounding of the largest. None is B = I."""
    if metric is None:
        return Pairs(*eigh(matrix))
    whitener = inverse(cholesky(metric))
    values, vectors = eigh(whitener @ matrix @ adjoint(whitener))
    return Pairs(values, adjoint(whitener) @ vectors)


def eigenpairs(
    matrix: Array, metric: Array | None, p: int | None = None, top: bool = False
) -> Pairs:
    """Return p eigenpairs from one end inwards, or all. Small ones keep their digits."""
    n = matrix.shape[-1]
    p = p or n
    wanted = slice(n - p, n) if top else slice(0, p)
    single = all(type(m) is np.ndarray and m.ndim == 2 for m in _given(matrix, metric))
    if partial := single and n >= max(PARTIAL_FROM, 6 * p):
        import scipy.linalg

        subset = wanted.start, wanted.stop - 1
        pairs = Pairs(
            *scipy.linalg.eigh(
                matrix, metric, subset_by_index=subset, check_finite=False
            )
        )
    # LAPACK's bisection can return too few of a cluster.
    if not (partial and len(pairs.values) == p):
        values, vectors = decompose(matrix, metric)
        pairs = Pairs(values[..., wanted], vectors[..., wanted])
    pairs = _mend_graded(matrix, metric, pairs, wanted)
    return reversed_pairs(pairs) if top else pairs


def reversed_pairs(pairs: Pairs) -> Pairs:
    """Return the eigenpairs in the opposite order."""
    xp = namespace(pairs.values)
    return Pairs(*(xp.flip(part, axis=-1) for part in pairs))


def _given(matrix: Array, metric: Array | None) -> list[Array]:
    return [matrix] if metric is None else [matrix, metric]


def _mend_graded(
    matrix: Array, metric: Array | None, pairs: Pairs, wanted: slice
) -> Pairs:
    """Redo the problems whose rows differ so in size that the large ones hid `pairs`."""
    xp, sizes = namespace(matrix), abs(diagonal(matrix))
    if metric is not None:
        sizes = sizes / diagonal(metric)
    hidden = epsilon(matrix) ** LEGIBLE * xp.max(sizes, axis=-1, keepdims=True)
    if not any_true(lost := abs(pairs.values) < hidden):
        return pairs
    graded = xp.any(lost, axis=-1) & xp.any((sizes < hidden) & (sizes > 0), axis=-1)
    if not any_true(graded):
        return pairs
    values, vectors = (np.array(to_numpy(part)) for part in pairs)
    parts = np.broadcast_arrays(*map(to_numpy, _given(matrix, metric)))
    for index in map(tuple, np.argwhere(to_numpy(graded))):
        found = _scale_by_scale(*(np.float64(1) * part[index] for part in parts))
        values[index], vectors[index] = (part[..., wanted] for part in found)
    return convert_like(Pairs(values, vectors), matrix)


def _scale_by_scale(matrix: np.ndarray, metric: np.ndarray | None = None) -> Pairs:
    """Decompose, then again within the span of the eigenvalues that were too small."""
    values, vectors = decompose(matrix, metric)
    small = np.ones(len(values), bool)
    while True:
        small &= abs(values) < epsilon(values) ** LEGIBLE * abs(values[small]).max()
        if not small.any():
            order = np.argsort(values)
            return Pairs(values[order], vectors[:, order])
        known, rest = vectors[:, ~small], vectors[:, small]
        # Even rounding's share of a large eigenvector would drown the small values.
        shares = adjoint(known) @ (matrix @ rest) / values[~small, None]
        vectors[:, ~small], rest = known + rest @ adjoint(shares), rest - known @ shares
        values[small], turn = eigh(hermitian_part(adjoint(rest) @ (matrix @ rest)))
        vectors[:, small] = rest @ turn
