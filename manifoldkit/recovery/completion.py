"""Matrix completion: the least nuclear norm that agrees with the known entries."""

from typing import Any

import attrs
import numpy as np
import scipy.sparse

from manifoldkit._support.conversion import number_array
from manifoldkit.recovery.measurements import KnownEntries
from manifoldkit.recovery.nuclear import recover_matrix
from manifoldkit.recovery.results import MatrixRecovery
from manifoldkit.recovery.vectors import in_double, is_single, result_dtype


def complete_matrix(
    with_nans: Any, epsilon: float = 0, *, tol: float | None = None
) -> MatrixRecovery:
    """Minimise ‖X‖_* subject to ‖known entries − those of X‖ ≤ epsilon.

    Args:
        with_nans: An array in which NaN or a mask marks the unknown entries, or a
            sparse matrix that stores the known ones. A stored zero is a known zero.
        epsilon: The bound on the Frobenius norm of the noise in the known entries.
        tol: As for `minimize_nuclear_norm`.

    Returns:
        The factors of X. Memory follows the known entries and the factors; the dense
        matrix is formed when `.x` is read. `.dual` lists the known entries row by row.
    """
    known = _known_entries(with_nans)
    dtype = result_dtype(known.dtype)
    entries = KnownEntries(known, in_double(dtype))
    y = known.data.astype(entries.dtype)
    result = recover_matrix(entries, y, epsilon, tol, dtype, is_single(known.dtype))
    empty_rows = np.count_nonzero(np.diff(known.indptr) == 0)
    empty_columns = np.count_nonzero(
        np.bincount(known.indices, None, known.shape[1]) == 0
    )
    if empty_rows or empty_columns:
        note = f"{empty_rows} of the rows and {empty_columns} of the columns are empty"
        return attrs.evolve(
            result, reason=f"{result.reason}; {note}, and are left zero"
        )
    return result


def _known_entries(matrix: Any) -> scipy.sparse.csr_array:
    if scipy.sparse.issparse(matrix):
        if matrix.ndim != 2:
            raise ValueError(
                f"with_nans must be 2-dimensional; got shape {matrix.shape}"
            )
        stored = matrix.tocoo()
        shape, values, places = stored.shape, stored.data, stored.coords
    else:
        data = matrix.data if np.ma.isMaskedArray(matrix) else matrix
        array = number_array(data, "with_nans", ndim=2)
        shape, places = (
            array.shape,
            np.nonzero(~(np.isnan(array) | np.ma.getmask(matrix))),
        )
        values = array[places]
    given = ~np.isnan(values)
    if not given.any():
        raise ValueError(f"with_nans, of shape {shape}, has no known entry")
    if np.isinf(values).any():
        raise ValueError("with_nans contains infinity; mark unknown entries with NaN")
    # Sparse matrices cannot hold half precision.
    values = values[given].astype(
        np.float32 if values.dtype == np.float16 else values.dtype
    )
    known = scipy.sparse.csr_array((values, tuple(p[given] for p in places)), shape)
    if known.nnz < values.size:
        raise ValueError(
            f"with_nans stores {values.size - known.nnz} entries more than once; keep "
            "one value for each, or call sum_duplicates() if they are meant to add up"
        )
    return known
