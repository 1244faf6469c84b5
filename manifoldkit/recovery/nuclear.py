"""Nuclear-norm minimisation."""

from typing import Any, Unpack

from manifoldkit._support.conversion import dense_array
from manifoldkit._support.validators import check_count
from manifoldkit.recovery.choices import RecoveryOptions, recovery_options
from manifoldkit.recovery.least_norm import minimize_norm
from manifoldkit.recovery.measured import Measured, checked_problem
from manifoldkit.recovery.measurements import MappedMatrix, Measurements
from manifoldkit.recovery.nuclear_models import NuclearModel, TraceModel
from manifoldkit.recovery.results import MatrixRecovery
from manifoldkit.recovery.vectors import narrowed
from manifoldkit.recovery.watch import Watch


@recovery_options(RecoveryOptions)
def minimize_nuclear_norm(
    operator: Any,
    y: Any,
    shape: tuple[int, int],
    epsilon: float = 0,
    *,
    psd: bool = False,
    tol: float | None = None,
    **options: Unpack[RecoveryOptions],
) -> MatrixRecovery:
    """Minimise ‖X‖_* subject to ‖operator · X.ravel() − y‖ ≤ epsilon, real or complex.

    Args:
        operator: An array, sparse matrix or `LinearOperator` of shape
            (p, rows · columns), which acts on X flattened row by row.
        y: The p measurements.
        shape: The rows and columns of X.
        epsilon: The bound on the norm of the noise.
        psd: Whether X must be Hermitian and positive semidefinite. Its nuclear norm is
            then its trace.
        tol: The relative duality gap, and how far each measurement may be missed beyond
            epsilon, relative to its scale. By default 1e-6, or 1e-4 for
            single-precision data.
        **options: The `RecoveryOptions`.

    Returns:
        The factors of X, which is `.certified` if it is within `tol` of the optimum.
        The rank is found automatically.
    """
    watch = Watch(options)
    if dense_array(shape, "shape").shape != (2,):
        raise ValueError(f"shape must be (rows, columns); got {shape!r}")
    rows, columns = (check_count("each entry of shape", size) for size in shape)
    if psd and rows != columns:
        raise ValueError(f"with psd, shape must be square; got {(rows, columns)}")
    linear_map, data = checked_problem(operator, y, epsilon, (rows, columns), psd)
    measurements = MappedMatrix(linear_map, (rows, columns))
    return recover_matrix(measurements, data, epsilon, psd, tol, watch)


def recover_matrix(
    measurements: Measurements,
    data: Measured,
    epsilon: float,
    psd: bool,
    tol: float | None,
    watch: Watch,
) -> MatrixRecovery:
    """Solve a checked problem."""
    model = (TraceModel if psd else NuclearModel)(measurements, noisy=epsilon != 0)
    point, report = minimize_norm(model, data, epsilon, tol, watch)
    left, right = (vectors.astype(data.dtype, copy=False) for vectors in point.frame)
    values = narrowed(point.values, data.dtype)
    return MatrixRecovery(left=left, values=values, right=right, **report)
