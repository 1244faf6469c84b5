"""Rank expanders: the operators X ↦ Σ AᵢXAᵢᴴ.

Source: Khajehnejad, Oymak and Hassibi, "Subspace expanders and matrix rank
minimization" (2011), as summarised in Kumar and Salavati's EPFL report of July 2011.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
import scipy.sparse

from manifoldkit._support.conversion import finite_array
from manifoldkit._support.validators import check_between, check_count
from manifoldkit.recovery.vectors import Array, gaussian, in_double, is_single


def measure(operators: Array, x: Array) -> Array:
    """Return Σ AᵢXAᵢᴴ for operators of shape (d, m, n)."""
    return (operators @ x @ operators.conj().mT).sum(axis=0)


def measure_factors(operators: Array, vectors: Array, values: Array) -> Array:
    """Return Σ AᵢXAᵢᴴ for X = vectors · diag(values) · vectorsᴴ, without forming X."""
    images = operators @ vectors
    return ((images * values) @ images.conj().mT).sum(axis=0)


def operator_stack(operators: Any) -> Array:
    """Return an expander, an array or a list of matrices as a (d, m, n) array."""
    if isinstance(operators, RankExpander):
        return operators.operators
    if isinstance(operators, list | tuple):
        operators = [a.toarray() if scipy.sparse.issparse(a) else a for a in operators]
    operators = finite_array(operators, "operators (d, m, n)", ndim=3)
    if operators.size == 0:
        raise ValueError(f"operators is empty: its shape is {operators.shape}")
    # Products of booleans or small integers would wrap around.
    return operators if operators.dtype.kind in "fc" else operators.astype(float)


class ExpansionReport(NamedTuple):
    """The outcome of `RankExpander.check_expansion`.

    Attributes:
        ok: No sample refuted the property. Sampling cannot prove it.
        epsilon: The least ε that all the samples allow.
        witness: An orthonormal basis (n, r) of the subspace that expanded least.
    """

    ok: bool
    epsilon: float
    witness: Array


@attrs.frozen(eq=False)
class RankExpander:
    """The operator A(X) = Σ AᵢXAᵢᴴ from n × n to m × m matrices.

    Attributes:
        operators: The matrices Aᵢ, of shape (d, m, n).
    """

    operators: Array = attrs.field(converter=operator_stack)

    @classmethod
    def gaussian(
        cls, n: int, m: int, d: int, *, dtype: Any = float, rng: Any = None
    ) -> "RankExpander":
        """Draw d matrices of shape (m, n) with normal entries of unit variance."""
        entries = gaussian(np.random.default_rng(rng), _shape(n, m, d), dtype)
        return cls(entries.astype(np.result_type(dtype, np.float32), copy=False))

    @classmethod
    def sparse(
        cls,
        n: int,
        m: int,
        d: int,
        nonzeros: int = 3,
        *,
        dtype: Any = float,
        rng: Any = None,
    ) -> "RankExpander":
        """Draw d matrices of shape (m, n) with `nonzeros` normal entries a column."""
        rng = np.random.default_rng(rng)
        dense = cls.gaussian(n, m, d, dtype=dtype, rng=rng).operators
        kept = np.arange(m)[:, None] < check_count("nonzeros", nonzeros, most=m)
        return cls(dense * rng.permuted(np.broadcast_to(kept, dense.shape), axis=1))

    def __call__(self, x: Any) -> Array:
        """Return Σ AᵢXAᵢᴴ for X of shape (n, n)."""
        return measure(self.operators, square(x, "x", self.operators.shape[2]))

    def adjoint(self, y: Any) -> Array:
        """Return Σ AᵢᴴYAᵢ for Y of shape (m, m)."""
        y = square(y, "y", self.operators.shape[1])
        stacked = np.concatenate(self.operators)
        return stacked.conj().T @ np.concatenate(y @ self.operators)

    def check_expansion(
        self, rank: int, epsilon: float = 0.25, *, samples: int = 20, rng: Any = None
    ) -> ExpansionReport:
        """Test (1 − ε)·r·d ≤ rank A(P) on sampled projectors P of each rank r ≤ `rank`.

        Half of the subspaces are uniformly random. The others are spanned by
        coordinate axes, where sparse operators are weakest.
        """
        d, _, n = self.operators.shape
        rank = check_count("rank", rank, most=n)
        epsilon = check_between("epsilon", epsilon, 0, 1)
        rng = np.random.default_rng(rng)
        dtype = self.operators.dtype
        rounding = 1e-5 if is_single(dtype) else 1e-10
        least, witness = np.inf, np.empty((n, 0))
        for sample in range(check_count("samples", samples)):
            if sample % 2:
                basis = np.zeros((n, rank), in_double(dtype))
                basis[rng.choice(n, rank, replace=False), np.arange(rank)] = 1
            else:
                basis = np.linalg.qr(gaussian(rng, (n, rank), dtype)).Q
            images = self.operators @ basis
            for r in range(1, rank + 1):
                spanned = np.concatenate(images[..., :r], axis=1)
                share = np.linalg.matrix_rank(spanned, rtol=rounding) / (r * d)
                if share < least:
                    least, witness = float(share), basis[:, :r]
        return ExpansionReport(1 - least <= epsilon + 1e-12, 1 - least, witness)


def expander_size(n: int, rank: int) -> tuple[int, int]:
    """Return the (m, d) of least m that recovers n × n matrices of this rank safely.

    Safely means d·(m − d·rank) ≥ n: the measurement then reveals the range of X
    itself, well inside the algebraic region. That gives m ≈ 2√(n·rank) and
    d ≈ √(n/rank). Where no m < n will do, the answer is (n, 1).
    """
    n = check_count("n", n)
    rank = check_count("rank", rank, most=n)
    best = int(np.sqrt(n / rank))
    return min((n, 1), *((d * rank - (-n // d), d) for d in (best, best + 1)))


def in_algebraic_region(n: int, m: int, d: int, rank: int) -> bool:
    """Tell whether generic operators of shape (d, m, n) recover this rank with proof.

    With m < n the region is d·rank < m and n ≤ d·(m − (d − 1)·rank).
    """
    d, m, n = _shape(n, m, d)
    rank = check_count("rank", rank, most=n)
    return m >= n or (d * rank < m and n <= d * (m - (d - 1) * rank))


def square(value: Any, name: str, size: int) -> Array:
    """Return `value` as a finite matrix of the size that the operators need."""
    matrix = finite_array(value, name, ndim=2)
    if matrix.shape != (size, size):
        raise ValueError(
            f"{name} must have shape {(size, size)} to match the operators; "
            f"got {matrix.shape}"
        )
    return matrix


def _shape(n: int, m: int, d: int) -> tuple[int, int, int]:
    return check_count("d", d), check_count("m", m), check_count("n", n)
