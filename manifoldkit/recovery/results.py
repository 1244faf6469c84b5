"""What the recovery functions return."""

from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.recovery.vectors import Array
from manifoldkit.result import Status

# Entries are gathered in pieces that stay in the cache.
_PIECE = 2**15


def product_entries(left: Array, right: Array, rows: Array, columns: Array) -> Array:
    """Return (left · rightᴴ)[rows, columns] without forming the product."""
    entries = np.empty(rows.size, np.result_type(left.dtype, right.dtype))
    step = _PIECE // max(left.shape[1], 1) + 1
    conjugate = np.ascontiguousarray(right.conj())
    for start in range(0, rows.size, step):
        piece = slice(start, start + step)
        factors = left.take(rows[piece], 0), conjugate.take(columns[piece], 0)
        np.einsum("ik,ik->i", *factors, out=entries[piece])
    return entries


class RecoveryHistory(NamedTuple):
    """The course of a recovery: what `RecoveryProgress` showed at each step."""

    value: Array
    residual: Array
    seconds: Array


@attrs.frozen(eq=False, kw_only=True)
class Recovery:
    """What every answer reports.

    Attributes:
        certified: Whether the answer is proven right.
        status: `Status.CONVERGED`, or why the method ended short of that.
        reason: What was proven, or why nothing was.
        residual: ‖A(x) − y‖, in the units of y.
        history: The course of the solve, if it was asked for.
    """

    certified: bool
    status: Status
    reason: str
    residual: float
    history: RecoveryHistory | None = attrs.field(default=None, repr=False)

    @property
    def converged(self) -> bool:
        """Whether the method reached its own goal, which may be less than a proof."""
        return self.status is Status.CONVERGED


@attrs.frozen(eq=False, kw_only=True)
class LowRankRecovery(Recovery):
    """A matrix held as factors: x = left · diag(values) · rightᴴ.

    Attributes:
        left: Orthonormal columns, of shape (rows, rank).
        values: Singular values, or eigenvalues if `right` is `left`; largest first.
        right: Orthonormal columns, of shape (columns, rank).
    """

    left: Array = attrs.field(repr=False)
    values: Array
    right: Array = attrs.field(repr=False)

    @property
    def rank(self) -> int:
        """The number of columns of the factors."""
        return self.values.size

    @cached_property
    def x(self) -> Array:
        """The dense matrix, formed on first use."""
        return (self.left * self.values) @ self.right.conj().T

    def entries(self, rows: Any, columns: Any) -> Array:
        """Return `x[rows, columns]` for integer arrays, without forming `x`."""
        rows, columns = np.broadcast_arrays(rows, columns)
        if rows.size and not {rows.dtype.kind, columns.dtype.kind} <= {"i", "u"}:
            raise TypeError("rows and columns must be arrays of integers")
        scaled = self.left * self.values
        flat = product_entries(scaled, self.right, rows.ravel(), columns.ravel())
        return flat.reshape(rows.shape)


@attrs.frozen(eq=False, kw_only=True)
class HermitianRecovery(LowRankRecovery):
    """The answer of `recover_psd` and `recover_hermitian`.

    Attributes:
        method: "algebraic", or "fit" where that method failed.
    """

    method: str


@attrs.frozen(eq=False, kw_only=True)
class MatrixRecovery(LowRankRecovery):
    """The answer of `minimize_nuclear_norm` and `complete_matrix`.

    Attributes:
        value: The nuclear norm of x.
        lower_bound: No matrix that meets the constraint has a smaller nuclear norm.
        dual: The w that proves it: lower_bound ≤ (⟨y, w⟩ − ε‖w‖) / ‖A*(w)‖₂.
    """

    value: float
    lower_bound: float
    dual: Array = attrs.field(repr=False)


@attrs.frozen(eq=False, kw_only=True)
class VectorRecovery(Recovery):
    """The answer of `minimize_l1`.

    Attributes:
        x: The vector.
        value: ‖x‖₁.
        lower_bound: No vector that meets the constraint has a smaller ℓ1 norm.
        dual: The w that proves it: lower_bound ≤ (⟨y, w⟩ − ε‖w‖) / ‖Aᴴw‖∞.
    """

    x: Array
    value: float
    lower_bound: float
    dual: Array = attrs.field(repr=False)
