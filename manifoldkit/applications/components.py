"""Principal and minor components, and extreme eigenpairs, in one call."""

from typing import Any

import attrs
import numpy as np

from manifoldkit.applications.contrasts import conjugate
from manifoldkit.applications.whitening import centre
from manifoldkit.arrays import (
    Array,
    any_true,
    as_floating,
    convert_like,
    filled,
    finite,
    is_array,
    is_complex,
    namespace,
    scale,
    select,
)
from manifoldkit.criteria.quadratic import RayleighQuotient
from manifoldkit.criteria.quadratic.pencil import as_pencil_matrix
from manifoldkit.manifolds import ComplexGrassmann, Grassmann
from manifoldkit.result import Result
from manifoldkit.solver.solving import maximize, minimize


@attrs.frozen(eq=False)
class Eigenpairs:
    """Eigenpairs from one end of a spectrum inwards. A failed problem holds NaN.

    Attributes:
        values: The eigenvalues `(..., p)`; for components, their variances.
        vectors: The eigenvectors as columns `(..., n, p)`, orthonormal in the metric.
        result: The solver's result, with `converged` and `status`.
    """

    values: Array
    vectors: Array
    result: Result


@np.errstate(all="ignore")
def extreme_eigenpairs(
    matrix: Any,
    p: int = 1,
    metric: Any = None,
    *,
    smallest: bool = False,
    **options: Any,
) -> Eigenpairs:
    """Find the p largest solutions of Av = λBv, or the p smallest.

    Args:
        matrix: Hermitian A of shape `(..., n, n)`, a sparse matrix or a `LinearOperator`.
        p: How many eigenpairs.
        metric: Positive definite B, likewise; by default I.
        smallest: Whether to take the lower end of the spectrum.
        **options: Those of `maximize`.

    Raises:
        ValueError: A matrix is not finite or not Hermitian, or B is not positive
            definite. In a batch, such a problem gets a status instead.
    """
    matrix, size = _near_one(matrix, "matrix")
    metric, weight = (None, 1.0) if metric is None else _near_one(metric, "metric")
    criterion = RayleighQuotient(matrix, metric)
    kind = ComplexGrassmann if criterion.is_complex else Grassmann
    subspaces = kind(criterion.matrix.shape[-1], p)
    result = (minimize if smallest else maximize)(criterion, subspaces, **options)
    values, vectors = criterion.eigenpairs(result.x)
    if not smallest:
        xp = namespace(values)
        values, vectors = xp.flip(values, axis=-1), xp.flip(vectors, axis=-1)
    if type(unit := size / weight) is not float:
        values, vectors = scale(unit, values), scale(weight**-0.5, vectors)
        value, slope = scale(unit, (result.value, result.gradient_norm))
        result = attrs.evolve(result, value=value, gradient_norm=slope)
    return Eigenpairs(values, vectors, result)


def _near_one(matrix: Any, name: str) -> tuple[Any, Any]:
    """Divide each matrix by its size, if squares of that would be out of range.

    Returns the matrices and the divisors, which are a plain 1.0 if none was needed.
    """
    matrix = as_pencil_matrix(matrix, name)
    # As patternless as a random probe, and quicker to make.
    probe = np.sin(np.arange(1.0, matrix.shape[-1] + 1)[:, None] ** 2)
    if is_array(matrix):
        probe = convert_like(probe, matrix, is_complex(matrix))
    elif matrix.dtype.char in "fF":
        probe = probe.astype(np.float32)
    image = matrix @ probe
    xp = namespace(image)
    size = xp.max(xp.abs(image), axis=(-2, -1))
    least = float(xp.finfo(size.dtype).smallest_normal) ** 0.2
    extreme = ((size < least) & (size > least**5)) | ((size > 1 / least) & finite(size))
    if not any_true(extreme):
        return matrix, 1.0
    size = select(extreme, size, filled(size, 1))
    return scale(1 / size, matrix), size


def principal_components(samples: Any, p: int = 1, **options: Any) -> Eigenpairs:
    """Find the p directions v along which samples z vary most, as the outputs vᴴz.

    `samples` has the shape `(..., T, channels)`, and variances are divided by T − 1. The
    options are those of `maximize`.
    """
    return _components(samples, p, False, options)


def minor_components(samples: Any, p: int = 1, **options: Any) -> Eigenpairs:
    """Find the p directions along which samples vary least; see `principal_components`."""
    return _components(samples, p, True, options)


@np.errstate(all="ignore")
def _components(samples: Any, p: int, smallest: bool, options: Any) -> Eigenpairs:
    samples = as_floating(samples, "samples")
    if samples.ndim < 2 or samples.shape[-2] < 2 or samples.shape[-1] == 0:
        raise ValueError(
            f"too few samples in the shape {tuple(samples.shape)}: it must be "
            "(..., samples, channels), with at least 2 samples of a channel"
        )
    xp, (count, n) = namespace(samples), samples.shape[-2:]
    centred, _, sound = centre(samples.mT, "samples")
    centred = convert_like(centred, samples)
    right = conjugate(centred).mT
    if (
        isinstance(centred, np.ndarray)
        and centred.ndim == 2
        and n > max(2 * count, 1000)
    ):
        from scipy.sparse.linalg import aslinearoperator

        # The covariance of wide data would be far larger than the data.
        covariance = aslinearoperator(centred) @ aslinearoperator(right) / (count - 1)
    else:
        covariance = centred @ right / (count - 1)
        covariance = select(sound, covariance, xp.nan * covariance)
    pairs = extreme_eigenpairs(covariance, p, smallest=smallest, **options)
    # Rounding can put a variance of zero just below it.
    return attrs.evolve(pairs, values=xp.where(pairs.values < 0, 0.0, pairs.values))
