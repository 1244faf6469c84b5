"""The field h_i = Σ w_{i j₁…j_k} s_{j₁} ⋯ s_{j_k} of outer-product weights.

With w = Σ_μ c^μ ⊗ ⋯ ⊗ c^μ, the field is Σ_μ c_i (c·s)^k. Without repeated indices
the power becomes E_k({c_j s_j: j ≠ i}), the sum of all ordered products of k
different terms, which is k! times the elementary symmetric polynomial.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from manifoldkit.neural.rows import pieces
from manifoldkit.neural.tensors import (
    clear_repeated_indices,
    outer_sum,
    require_room,
)

# From probes, one a row, to the fields that some of the patterns cause.
Field = Callable[[np.ndarray], np.ndarray]


@attrs.frozen(eq=False)
class OuterProducts:
    """Weights held as the patterns `c`, one a row, whose outer products they sum."""

    c: np.ndarray
    order: int
    distinct: bool
    # Patterns and probes are all ±1, so each term depends on the overlap alone.
    bipolar: bool

    def tensor(self) -> np.ndarray:
        """Return the explicit weights, of shape `(n,) * (order + 1)`."""
        require_room(self.c.shape[1] ** (self.order + 1))
        weights = outer_sum(self.c, self.c, self.order)
        if self.distinct:
            clear_repeated_indices(weights)
        return weights

    def fields(self, s: np.ndarray) -> np.ndarray:
        """Return the field of each neuron for each row of `s`."""
        prepare = _all_tuples
        if self.distinct:
            prepare = _distinct_bipolar if self.bipolar else _distinct
        fields = np.zeros(s.shape)
        for stored in pieces(len(self.c), 1024, least=1024):
            c = self.c[stored]
            part = prepare(c, self.order)
            for rows in pieces(len(s), 4 * len(c), least=max(32, s.shape[1] // 3)):
                fields[rows] += part(s[rows])
        return fields


def _all_tuples(c: np.ndarray, order: int) -> Field:
    return lambda s: _powers(s @ c.T, order)[-1] @ c


def _distinct(c: np.ndarray, order: int) -> Field:
    cs = _powers(c, order + 1)
    last = cs[-1].sum(axis=0)

    def field(s: np.ndarray) -> np.ndarray:
        ss = _powers(s, order)
        terms = _leave_one_out([a @ b.T for a, b in zip(ss, cs, strict=False)])
        fields = terms[0] @ c + terms[-1] * ss[-1] * last
        for t in range(1, order):
            fields += ss[t - 1] * (terms[t] @ cs[t])
        return fields

    return field


def _distinct_bipolar(c: np.ndarray, order: int) -> Field:
    n = c.shape[1]
    even, odd = _bipolar_terms(n, order)
    # Overlaps are small integers, and so exact in single precision.
    single = c.T.astype(np.float32)

    def field(s: np.ndarray) -> np.ndarray:
        overlaps = (s.astype(np.float32) @ single + n).astype(np.intp)
        own = odd.take(overlaps, mode="clip").sum(axis=1, keepdims=True)
        return even.take(overlaps, mode="clip") @ c + own * s

    return field


def _powers(x: np.ndarray, highest: int) -> list[np.ndarray]:
    """Return x, x², …, by products: `**` is many times slower past the square."""
    powers = [x]
    while len(powers) < highest:
        powers.append(powers[-1] * x)
    return powers


def _leave_one_out(power_sums: list[Any]) -> list[Any]:
    """Return T_0..T_k with E_k({z_j: j ≠ i}) = Σ_t T_t z_i^t, from Σ z, …, Σ z^k.

    Newton's identities give E_r over all j, and T_t = (−1)^t k!/(k−t)! E_{k−t}.
    """
    k, sums = len(power_sums), [1]
    for r in range(k):
        sums.append(
            sum(
                (-1) ** t * math.perm(r, t) * sums[r - t] * power_sums[t]
                for t in range(r + 1)
            )
        )
    return [(-1) ** t * math.perm(k, t) * sums[k - t] for t in range(k + 1)]


@functools.lru_cache(maxsize=16)
def _bipolar_terms(n: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Tabulate the sums of the even and of the odd T_t, for overlaps −n..n."""
    # Python integers, because the identities cancel heavily at high orders.
    overlaps = np.arange(-n, n + 1).astype(object)
    terms = _leave_one_out([n if t % 2 else overlaps for t in range(order)])
    even, odd = (sum(terms[first::2], 0 * overlaps).astype(float) for first in (0, 1))
    return even, odd
