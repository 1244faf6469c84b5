"""Matrix completion: the least nuclear norm that agrees with the known entries."""

from typing import Any, Unpack

import attrs
import numpy as np
import scipy.sparse

from manifoldkit._support.conversion import number_array
from manifoldkit.recovery.choices import RecoveryOptions, recovery_options
from manifoldkit.recovery.measured import Measured
from manifoldkit.recovery.measurements import KnownEntries
from manifoldkit.recovery.nuclear import recover_matrix
from manifoldkit.recovery.results import MatrixRecovery
from manifoldkit.recovery.vectors import Array, in_double, is_single, result_dtype
from manifoldkit.recovery.watch import Watch


@recovery_options(RecoveryOptions)
def complete_matrix(
    with_nans: Any,
    epsilon: float = 0,
    *,
    psd: bool = False,
    tol: float | None = None,
    **options: Unpack[RecoveryOptions],
) -> MatrixRecovery:
    """Minimise ‖X‖_* subject to ‖known entries − those of X‖ ≤ epsilon.

    Args:
        with_nans: An array or data frame in which NaN, None or a mask marks the unknown
            entries, or a sparse matrix that stores the known ones. A stored zero is a
            known zero.
        epsilon: The bound on the Frobenius norm of the noise in the known entries.
        psd: Seek a positive semidefinite matrix.
        tol: The relative accuracy to certify, as for `minimize_nuclear_norm`.
        **options: The solver's options, likewise.

    Returns:
        The factors of X. Memory follows the known entries and the factors; the dense
        matrix is formed when `.x` is read. `.dual` lists the known entries row by row.
    """
    watch = Watch(options)
    shape, places, values = _known_entries(with_nans)
    if psd and shape[0] != shape[1]:
        raise ValueError(f"with psd, with_nans must be square; got shape {shape}")
    dtype = result_dtype(values.dtype)
    entries = KnownEntries(shape, places, in_double(dtype), hermitian=psd)
    data = Measured(values.astype(entries.dtype), dtype, is_single(values.dtype))
    result = recover_matrix(entries, data, epsilon, psd, tol, watch)
    seen_rows, seen_columns = entries.in_row > 0, entries.in_column > 0
    if psd:
        seen_rows = seen_columns = seen_rows | seen_columns
    empty_rows, empty_columns = np.sum(~seen_rows), np.sum(~seen_columns)
    if empty_rows or empty_columns:
        note = f"{empty_rows} of the rows and {empty_columns} of the columns are empty"
        return attrs.evolve(
            result, reason=f"{result.reason}; {note}, and are left zero"
        )
    return result


def _known_entries(matrix: Any) -> tuple[tuple[int, int], Array, Array]:
    """Return the shape, the rising places of the known entries in it, and their values."""
    if scipy.sparse.issparse(matrix):
        if matrix.ndim != 2:
            raise ValueError(
                f"with_nans must be 2-dimensional; got shape {matrix.shape}"
            )
        stored = matrix.tocoo()
        places = np.ravel_multi_index(stored.coords, stored.shape)
        order = np.argsort(places, kind="stable")
        order = order[~np.isnan(stored.data[order])]
        shape, places, values = stored.shape, places[order], stored.data[order]
    else:
        data = matrix.data if np.ma.isMaskedArray(matrix) else matrix
        array = number_array(data, "with_nans", ndim=2)
        places = np.flatnonzero(~(np.isnan(array) | np.ma.getmask(matrix)))
        shape, values = array.shape, array.take(places)
    if places.size == 0:
        raise ValueError(f"with_nans, of shape {shape}, has no known entry")
    if np.isinf(values).any():
        raise ValueError("with_nans contains infinity; mark unknown entries with NaN")
    if repeats := np.count_nonzero(np.diff(places) == 0):
        raise ValueError(
            f"with_nans stores {repeats} entries more than once; keep one value for "
            "each, or call sum_duplicates() if they are meant to add up"
        )
    return shape, places, values
