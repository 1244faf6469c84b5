"""The main job in one call."""

from typing import Any, Unpack

from manifoldkit._support.validators import check_count
from manifoldkit.arrays import Array
from manifoldkit.cluster import is_lazy, map_blocks
from manifoldkit.criteria.quotient import DeterminantQuotient
from manifoldkit.manifolds import RealHypersphere, twin
from manifoldkit.result import Result
from manifoldkit.solver import SolverOptions, maximize, solver_options


@solver_options()
def maximize_quotient(
    A: Any,
    B: Any,
    p: int,
    beta: float = 2.0,
    alpha: float | None = None,
    *,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Maximise ln F = β ln det(xᴴBx) − ln det(xᴴAx) over n×p x with tr(xᴴx) = α.

    This is `maximize` of a `DeterminantQuotient` on the real or the complex hypersphere.

    Args:
        A: Hermitian positive definite matrices, of shape (..., n, n): arrays of any
            array API library, Dask arrays, one sparse matrix or one `LinearOperator`.
        B: Likewise, positive semidefinite with a rank of at least p.
        p: The number of columns, or streams.
        beta: The exponent, at least 1.
        alpha: The squared norm of x; by default p, which gives orthonormal columns.
        x0: Starts to use in place of the criterion's own.
        **options: Those of `maximize`, such as `n_jobs`.

    Returns:
        A result whose `value` and `upper_bound` are ln F, shaped like the batch.

    Raises:
        ValueError: An argument is not as stated. In a batch, a problem with a bad A or
            B gets a status and NaN instead.
    """
    check_count("p", p)
    if is_lazy(A, B):
        settings = {"p": p, "beta": beta, "alpha": alpha, "x0": x0, **options}
        return map_blocks(maximize_quotient, {"A": A, "B": B}, 2, **settings)
    criterion = DeterminantQuotient(A, B, beta)
    sphere = twin(RealHypersphere, criterion.is_complex)
    manifold = sphere(criterion.A.shape[-1], p, p if alpha is None else alpha)
    return maximize(criterion, manifold, x0, **options)
