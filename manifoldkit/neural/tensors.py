"""Explicit weight tensors w[i, j₁, …, j_k], built and applied by matrix products."""

import math

import numpy as np

from manifoldkit.neural.rows import pieces

MAX_WEIGHTS = 2**27  # 1 GiB of float64
FORMS = ("auto", "patterns", "tensors")


def require_room(count: int) -> None:
    """Refuse to build more than `MAX_WEIGHTS` explicit weights."""
    if count > MAX_WEIGHTS:
        raise ValueError(
            f"explicit weights would have about 10^{math.log10(count):.1f} entries, "
            f"past the limit of {MAX_WEIGHTS:,}; form='patterns' does not need them"
        )


def require_range(name: str, patterns: np.ndarray, order: int) -> None:
    """Refuse an order at which (x·x)^order would overflow."""
    largest = np.einsum("ij,ij->i", patterns, patterns).max(initial=1)
    if order * math.log10(largest) > 280:
        raise ValueError(
            f"(x·x)^{order} overflows on {name}, where x·x reaches {largest:.3g}"
        )


def outer_sum(coefficients: np.ndarray, x: np.ndarray, order: int) -> np.ndarray:
    """Return w[i, j₁, …, j_k] = Σ_μ coefficients[μ, i] x[μ, j₁] ⋯ x[μ, j_k]."""
    outputs, n = coefficients.shape[1], x.shape[1]
    if order < 2:
        return coefficients.T @ x if order else coefficients.sum(axis=0)
    left, right = order // 2, order - order // 2
    weights = np.zeros((outputs * n**left, n**right))
    for rows in pieces(len(x), sum(weights.shape), least=256):
        head = _products(x[rows], left, coefficients[rows])
        tail = _products(x[rows], right)
        for part in pieces(len(weights), n**right, least=256):
            weights[part] += head[:, part].T @ tail
    return weights.reshape(outputs, *[n] * order)


def contract(weights: np.ndarray, s: np.ndarray) -> np.ndarray:
    """Return h[p, i] = Σ w[i, j₁, …, j_k] s[p, j₁] ⋯ s[p, j_k]."""
    outputs, n, order = len(weights), s.shape[1], weights.ndim - 1
    if order == 1:
        return s @ weights.T
    left, right = order // 2, order - order // 2
    matrix = weights.reshape(-1, n**right)
    fields = np.empty((len(s), outputs))
    for rows in pieces(len(s), sum(matrix.shape)):
        partial = (_products(s[rows], right) @ matrix.T).reshape(-1, outputs, n**left)
        fields[rows] = np.einsum("pij,pj->pi", partial, _products(s[rows], left))
    return fields


def clear_repeated_indices(weights: np.ndarray) -> None:
    """Set to zero, in place, every weight of which two indices are equal."""
    diagonal = np.arange(len(weights))
    for second in range(weights.ndim):
        for first in range(second):
            np.moveaxis(weights, (first, second), (0, 1))[diagonal, diagonal] = 0


def _products(x: np.ndarray, order: int, start: np.ndarray | None = None) -> np.ndarray:
    """Return each row's `start` ⊗ x ⊗ ⋯ ⊗ x, flattened."""
    if start is None:
        return _products(x, order - 1, x) if order else np.ones((len(x), 1))
    for _ in range(order):
        start = (start[:, :, None] * x[:, None, :]).reshape(len(x), -1)
    return start
