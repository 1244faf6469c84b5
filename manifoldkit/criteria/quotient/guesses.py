"""Starts for the dense quotient, in A's eigenbasis.

Further starts go to the problems whose first maximum may be a local one. The least
slack and defect that call for them were read off measured channels and nearly commuting
pairs: they let through nearly every miss there, and few problems with a single maximum.
"""

import math
from collections.abc import Iterator

from manifoldkit._support.linalg import (
    definite_inverse,
    diagonal,
    eigh,
    orthonormal_basis,
)
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    any_true,
    constant,
    matmul,
    namespace,
    rows_where,
    take,
    tree_map,
)
from manifoldkit.criteria.quotient.spectra import Spectra, pencil

SWAPS = 5
# A swap lowers the bound, but its start may climb somewhat past its own.
SWAP_ALLOWANCE = 2


def sharpened(a: Array, b: Array, beta: float, x: Array, many: bool) -> Array:
    """Improve orthonormal columns by three steps of inverse iteration.

    They solve βBx(xᴴBx)⁻¹ = Ax(xᴴAx)⁻¹ + (β − 1)x for the x on the right. That damps
    the parts along A's large eigenvalues, at a fraction of a solver step's cost.
    """
    xp = namespace(x)
    x, a = _iterate(a, b, beta, x, many), xp.real(a)
    ones = constant(((1.0,) * x.shape[-2],), a)
    for _ in range(2):
        # The columns stay nearly orthogonal, so the diagonals stand for the Gram matrices.
        power = xp.real(x * xp.conj(x))
        w, norms = matmul(a.mT, power), matmul(ones, power)
        # Going half as far again makes up for the iteration's caution.
        x = 1.5 * beta / (a / w + (beta - 1) / norms) * _pull(b, x, many) - 0.5 * x
    return orthonormal_basis(x)


def iterated(a: Array, b: Array, beta: float, x: Array) -> Array:
    """Take one step of that iteration, with none of its short cuts."""
    return orthonormal_basis(_iterate(a, b, beta, x))


def _iterate(a: Array, b: Array, beta: float, x: Array, many: bool = False) -> Array:
    w, turn = eigh(matmul(adjoint(x), a * x))
    factors = beta / (namespace(x).real(a) / w[..., None, :] + (beta - 1))
    return factors * _pull(b, matmul(x, turn), many)


def _pull(b: Array, x: Array, many: bool) -> Array:
    bx = matmul(b, x)
    return matmul(bx, definite_inverse(matmul(adjoint(x), bx), many))


def other_guesses(
    spectra: Spectra, beta: float, p: int, x: Array, slack: Array
) -> tuple[Array, Array] | None:
    """Return the rows whose maximum `x` is in doubt, and other starts for them.

    The first start is a compromise between A's small eigenvalues and B's large ones.
    Where the bound leaves much `slack`, each side gets a start of its own: Bx, and the
    maximum for β = 1. Where the ranking of directions is unsure, so do other rankings.
    """
    xp, unsure = namespace(slack), _ranking_is_unsure(spectra, beta, p, slack)
    # Even where there is a single maximum, the slack grows with the size.
    usual = min(beta - 1, 1.5) * math.sqrt(max(1, x.shape[-2] / 8))
    doubtful = unsure | (slack > usual)
    if p == x.shape[-2] or not any_true(doubtful):
        return None
    rows, (a, b, x) = _rows(doubtful, (spectra.a, spectra.b, x))
    places, starts = [rows, rows], [b @ x, pencil(a, b, 1.0)[1][..., :p]]
    if any_true(unsure):
        rows, (spectra, slack) = _rows(unsure, (spectra, slack))
        for share, swapped in _swaps(spectra, p):
            hopeful = rows_where(-beta * xp.log(abs(share)) < SWAP_ALLOWANCE * slack)
            places.append(take(rows, hopeful))
            starts.append(take(swapped, hopeful))
        places.append(rows)
        starts.append(_best_axes(spectra, beta, p))
    return xp.concat(places), xp.concat(starts)


def _ranking_is_unsure(spectra: Spectra, beta: float, p: int, slack: Array) -> Array:
    """Tell where a later direction may be better than one of the first p.

    A direction v is ranked by β ln λ, which overstates its own ln F by a *defect*. A
    large defect marks a v that straddles two separate maxima.
    """
    xp, ratios = namespace(slack), spectra.ratios
    if p == ratios.shape[-1]:
        return slack < -math.inf
    cheapest = beta * xp.log(ratios[..., p - 1] / abs(ratios[..., p]))
    close = cheapest < SWAP_ALLOWANCE * slack
    if not any_true(close):
        return close
    power = abs(spectra.directions[..., : p + 1]) ** 2
    defects = xp.log(xp.sum(spectra.a[..., None] * power, axis=-2))
    defects = defects + (beta - 1) * xp.log(xp.sum(power, axis=-2))
    # The defect that directions have where A and B are unrelated, and maxima single.
    usual = 0.65 * (ratios.shape[-1] / 8) ** 0.3
    return close & (xp.max(defects, axis=-1) > usual)


def _rows(mask: Array, tree: Tree) -> tuple[Array, Tree]:
    if mask.ndim == 0:
        mask, tree = tree_map(lambda x: x[None, ...], (mask, tree))
    rows = rows_where(mask)
    return rows, take(tree, rows)


def _swaps(spectra: Spectra, p: int) -> Iterator[tuple[Array, Array]]:
    """Replace one of the first p directions by a later one, at the least loss of λ.

    Yields the share of λ that each swap keeps, and its directions.
    """
    xp, ratios = namespace(spectra.a), spectra.ratios
    count, n = ratios.shape
    kept_share = xp.reshape(ratios[:, None, p:] / ratios[:, :p, None], (count, -1))
    order, shares = xp.argsort(-kept_share, axis=-1), -xp.sort(-kept_share, axis=-1)
    first = xp.arange(p, device=order.device)
    for rank in range(min(SWAPS, order.shape[-1])):
        pair = order[:, rank : rank + 1]
        columns = xp.where(first == pair // (n - p), p + pair % (n - p), first)
        yield shares[:, rank], spectra.directions @ _axes(columns, spectra.b)


def _best_axes(spectra: Spectra, beta: float, p: int) -> Array:
    """Return the p eigenvectors of A that would be best if B commuted with it."""
    xp = namespace(spectra.a)
    scores = diagonal(spectra.b) / spectra.a ** (1 / beta)
    return _axes(xp.argsort(-scores, axis=-1)[:, :p], spectra.b)


def _axes(columns: Array, model: Array) -> Array:
    """Return those columns of an identity matrix shaped and typed like `model`."""
    xp = namespace(model)
    rows = xp.arange(model.shape[-1], device=model.device)
    return xp.astype(rows[:, None] == columns[:, None, :], model.dtype)
