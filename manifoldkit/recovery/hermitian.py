"""Recovery of a low-rank Hermitian matrix from its image under a rank expander."""

from typing import Any, Unpack

import numpy as np

from manifoldkit._support.soundness import normalize_hermitian
from manifoldkit._support.validators import check_count
from manifoldkit.recovery.algebraic import (
    DOUBLE,
    SINGLE,
    Estimate,
    recover_exactly,
)
from manifoldkit.recovery.choices import HermitianOptions, recovery_options
from manifoldkit.recovery.expanders import operator_stack, square
from manifoldkit.recovery.hermitian_fit import Fitter, Search
from manifoldkit.recovery.results import HermitianRecovery
from manifoldkit.recovery.vectors import (
    in_double,
    is_single,
    magnitude,
    narrowed,
    rescaled,
    result_dtype,
)
from manifoldkit.recovery.watch import Watch
from manifoldkit.result import Status

# Noise may leave Y this far from Hermitian. More shows a mistake.
_MOST_SKEW = 0.5
# A fit may end in a local minimum, but seldom twice in the same.
_STARTS = 4


@recovery_options(HermitianOptions, starts=_STARTS)
def recover_psd(
    operators: Any,
    Y: Any,
    rank: int | None = None,
    **options: Unpack[HermitianOptions],
) -> HermitianRecovery:
    """Recover a low-rank positive semidefinite X from Y = Σ AᵢXAᵢᴴ.

    Exact data in the algebraic region (see `in_algebraic_region`) is solved by linear
    algebra, with a proof that no other positive semidefinite matrix fits. Otherwise X
    is fitted by least squares on the hypersphere, and is not certified.

    Args:
        operators: The Aᵢ, as an array (d, m, n), a list of matrices or a `RankExpander`.
        Y: The measurement, of shape (m, m).
        rank: The rank of the fit; by default it is estimated from Y. An algebraic
            answer has the rank that the data dictates.
        **options: The `HermitianOptions`. An algebraic answer takes no steps.

    Returns:
        The eigenvectors and eigenvalues of X, whether it is `.certified`, and the
        `.reason`.
    """
    return _recover(operators, Y, rank, True, options)


@recovery_options(HermitianOptions, starts=_STARTS)
def recover_hermitian(
    operators: Any,
    Y: Any,
    rank: int | None = None,
    **options: Unpack[HermitianOptions],
) -> HermitianRecovery:
    """Recover a low-rank Hermitian X, with eigenvalues of any sign, from Y = Σ AᵢXAᵢᴴ.

    The arguments and methods are those of `recover_psd`. The proof of uniqueness needs
    positivity, so an answer is certified only if the operator is injective. For generic
    operators, `.method == "algebraic"` shows the right answer.
    """
    return _recover(operators, Y, rank, False, options)


def _recover(
    operators: Any, y: Any, rank: int | None, psd: bool, options: HermitianOptions
) -> HermitianRecovery:
    watch, search = Watch(options), Search.of(options)
    operators = operator_stack(operators)
    y = square(y, "Y", operators.shape[1])
    if rank is not None:
        rank = check_count("rank", rank, most=operators.shape[2])
    dtype = result_dtype(operators.dtype, y.dtype)
    tolerances = SINGLE if is_single(operators.dtype, y.dtype) else DOUBLE
    operators, y = operators.astype(in_double(dtype)), y.astype(in_double(dtype))
    gain, size = magnitude(operators) or 1.0, magnitude(y) or 1.0
    watch.follow(y.flatten(), gain * gain)
    operators /= gain
    y /= size
    hermitian, peak, _, fault = normalize_hermitian(
        y, Status.BAD_DATA, Status.BAD_DATA, _MOST_SKEW
    )
    if fault:
        raise ValueError(
            "Y must be Hermitian, but is too far from it to be merely noisy"
        )

    estimate, gap = recover_exactly(operators, y, psd, tolerances)
    method, status = "algebraic", Status.CONVERGED
    if estimate is None:
        method = "fit"
        estimate = Estimate(np.zeros((operators.shape[2], 0), y.dtype), np.zeros(0))
        if hermitian.any() and operators.any():
            fitter = Fitter(operators, peak * hermitian, psd, tolerances, watch, search)
            estimate, status = fitter.answer(rank)
    residual = estimate.residual(operators, y)
    kind = "positive semidefinite" if psd else "Hermitian"
    reason = gap or f"no other {kind} matrix gives this Y"
    if method == "fit":
        reason += (
            f"; x is a least-squares fit of rank {estimate.values.size} with a relative "
            f"residual of {residual:.1e}, and other matrices may fit as well"
        )
    vectors = estimate.vectors.astype(dtype, copy=False)
    return HermitianRecovery(
        certified=not gap,
        status=status,
        reason=reason,
        history=watch.history(),
        residual=residual * size,
        left=vectors,
        values=narrowed(rescaled(estimate.values, size / gain / gain), dtype),
        right=vectors,
        method=method,
    )
