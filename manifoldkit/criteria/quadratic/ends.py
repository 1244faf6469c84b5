"""Checking a pencil Av = λBv in any storage, and finding one end of its spectrum."""

from typing import Any

import numpy as np

from manifoldkit._support.linalg import cholesky, identity_like, or_identity
from manifoldkit._support.operators import (
    as_matrix,
    banded_copy,
    checked_hermitian,
    model_of,
)
from manifoldkit._support.soundness import require
from manifoldkit.arrays import Array, convert_like, finite, is_array
from manifoldkit.criteria.quadratic import dense
from manifoldkit.criteria.quadratic.large import LargePencil

# Up to this size, decomposing a matrix costs less than iterating on it.
DECOMPOSITION_LIMIT = 150


def checked_pencil(
    matrix: Any, metric: Any, p: int, complex_valued: bool
) -> tuple[Any, Any, Array, LargePencil | None]:
    """Return A, B, which problems are sound, and for one large pencil its solver.

    The matrices come back in the storage that suits p eigenpairs best.

    Raises:
        ValueError: A single pencil is not finite, Hermitian and definite.
    """
    n = matrix.shape[-1]
    # For a large share of the eigenvectors, a dense copy is the quicker.
    stored = is_array(matrix) or is_array(metric) or n < 8 * p
    model = model_of(matrix)

    def check(part: Any, name: str) -> tuple[Any, Array]:
        if not stored:
            return checked_hermitian(banded_copy(part), name)
        part = convert_like(as_matrix(part, name, n), model, complex_valued)
        return checked_hermitian(part, name)

    matrix, sound = check(matrix, "matrix")
    if metric is not None:
        margin = max(map(dense.definite_margin, (model, model_of(metric))))
        metric, usable = check(metric, "metric")
        if stored:
            kept = 1 - margin * identity_like(metric)
            definite = finite(abs(cholesky(kept * metric)[..., -1, -1]))
            usable = usable & require(definite, dense.NOT_DEFINITE)
            metric = or_identity(usable, metric)
        sound = sound & usable
    plain = type(matrix) is np.ndarray and matrix.ndim == 2 and metric is None
    large = not stored or (plain and n > max(DECOMPOSITION_LIMIT, 30 * p))
    return matrix, metric, sound, LargePencil(matrix, metric) if large else None
