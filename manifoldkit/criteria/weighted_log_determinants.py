"""Any weighted sum of log-determinants, steered by the quotient that is most like it."""

import math
from typing import Any, ClassVar

import attrs
import numpy as np

from manifoldkit._support.batching import batched, common_batch, nested
from manifoldkit._support.linalg import eigvalsh, identity_like
from manifoldkit._support.soundness import ROUNDING, flag, normalize_hermitian
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    as_floating,
    convert_like,
    epsilon,
    is_array,
    is_complex,
    namespace,
    real_inner,
    scale,
    select,
    to_numpy,
)
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.hooks import decode, encode, hooks_of
from manifoldkit.criteria.log_determinants import LogDeterminants
from manifoldkit.criteria.quotient import DeterminantQuotient
from manifoldkit.manifolds.hypersphere import Hypersphere
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import too_real
from manifoldkit.result import Status


def _as_stack(matrices: Any) -> Array:
    if isinstance(matrices, list | tuple) and matrices and all(map(is_array, matrices)):
        terms = tuple(as_floating(term, "matrices") for term in matrices)
        if len(sizes := {tuple(term.shape[-2:]) for term in terms}) > 1:
            raise ValueError(f"matrices have sizes that differ: {sorted(sizes)}")
        common_batch([tuple(term.shape[:-2]) for term in terms], "matrices")
        terms = convert_like(
            terms, min(terms, key=epsilon), any(map(is_complex, terms))
        )
        xp = namespace(terms)
        matrices = xp.stack(
            xp.broadcast_arrays(*terms), axis=max(-3, -terms[0].ndim - 1)
        )
    matrices = as_floating(matrices, "matrices")
    shape = tuple(matrices.shape)
    if len(shape) < 3 or shape[-1] != shape[-2] or 0 in shape[-3:]:
        raise ValueError(
            f"matrices must have the shape (..., terms, n, n), not {shape}"
        )
    return matrices


def _as_weights(weights: Any) -> tuple[float, ...]:
    weights = to_numpy(as_floating(weights, "weights"))
    if weights.ndim != 1 or is_complex(weights) or not np.isfinite(weights).all():
        raise ValueError("weights must be a list of finite real numbers")
    if not weights.any():
        raise ValueError("weights must not all be zero")
    return tuple(weights.tolist())


@attrs.frozen(eq=False)
class WeightedLogDeterminants(LogDeterminants):
    """Σₖ wₖ ln det(xᴴKₖx) for n×p matrices x.

    `DeterminantQuotient` is the case (A, B) with the weights (−1, β). On a hypersphere
    with p > 1, a maximum needs Σwₖ ≥ 0 and a minimum Σwₖ ≤ 0. Local optima occur, which
    the solver's `starts` option guards against.

    Attributes:
        matrices: The Kₖ, Hermitian positive semidefinite with ranks of at least p: an
            array of shape `(..., terms, n, n)`, or a list with an array for each term.
        weights: The wₖ, of either sign, shared by the whole batch.
    """

    matrices: Array = batched(core_ndim=3, converter=_as_stack)
    weights: tuple[float, ...] = attrs.field(converter=_as_weights)  # type: ignore[misc]

    def __attrs_post_init__(self) -> None:
        if len(self.weights) != self.matrices.shape[-3]:
            raise ValueError(
                f"there are {len(self.weights)} weights, "
                f"but {self.matrices.shape[-3]} matrices"
            )

    def products(self, x: Array) -> tuple[Array, ...]:
        stacked = self.matrices @ x[..., None, :, :]
        return tuple(stacked[..., k, :, :] for k in range(len(self.weights)))

    def gradient_scale(self, x: Array, value: Array) -> Array:
        largest = max(map(abs, self.weights))
        return 5 * largest * math.sqrt(x.shape[-1]) / real_inner(x, x) ** 0.5

    @np.errstate(all="ignore")
    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        n, shape = self.matrices.shape[-1], tuple(manifold.shape)
        if len(shape) != 2 or shape[0] != n or shape[1] > n:
            raise ValueError(
                f"the matrices are {n}×{n}, so points must be {n}×p with p ≤ {n}, "
                f"but those of {manifold} have the shape {shape}"
            )
        if is_complex(self.matrices) and not manifold.is_complex:
            raise too_real(manifold, "a matrix is")
        matrices = convert_like(self.matrices, self.matrices, manifold.is_complex)
        matrices, peaks, least, faults = _normalize(matrices, shape[1])
        xp = namespace(matrices)
        # Rounding may have left eigenvalues below 0, which a quotient cannot have.
        lift = xp.where(least < 0, -least, 0.0)[..., None, None] * identity_like(
            matrices
        )
        guide, manifold = _nearest_quotient(matrices + lift, self.weights).bind(
            manifold
        )
        terms = [
            encode(guide, adjoint(encode(guide, matrices[..., k, :, :])))
            for k in range(len(self.weights))
        ]
        # The Kₖ keep their size, so that the value needs no offset.
        matrices = scale(peaks, xp.stack(terms, axis=-3))
        return _Guided(matrices, self.weights, faults, guide=guide), manifold

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        bound, manifold = self.bind(manifold)
        return decode(bound, bound.start(manifold, maximize))


@attrs.frozen(eq=False)
class _Guided(WeightedLogDeterminants):  # type: ignore[misc]
    """The sum in the coordinates of a quotient, whose start and preconditioner it uses."""

    codes: Array = batched(core_ndim=0)
    guide: Criterion = nested(kw_only=True)

    preconditioner_lifetime: ClassVar[int] = 4

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        return self, manifold

    def encode(self, x: Array) -> Array:
        return encode(self.guide, x)

    def decode(self, x: Array) -> Array:
        return decode(self.guide, x)

    def faults(self, manifold: Manifold) -> Array:
        return self.codes

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        excess = _excess(self.weights)
        collapses = isinstance(manifold, Hypersphere) and manifold.shape[1] > 1
        if collapses and (excess < 0 if maximize else excess > 0):
            raise ValueError(
                f"the weights sum to {excess:g}, so the value has no "
                f"{'maximum' if maximize else 'minimum'}: it diverges as x loses rank"
            )
        return self.guide.start(manifold, maximize == (excess >= 0))

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        return self.guide.preconditioner(x) if hooks_of(self.guide).precondition else x

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        if hooks_of(self.guide).precondition:
            v = self.guide.precondition(x, v, preconditioner)
        return v * (1 / _sides(self.weights)[2])


def _excess(weights: tuple[float, ...]) -> float:
    """Return Σwₖ, and 0 where that is mere rounding."""
    excess = math.fsum(weights)
    return 0.0 if abs(excess) < 1e-12 * max(map(abs, weights)) else excess


def _sides(weights: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the weights of the lighter sign and of the heavier one, and the first's sum.

    Where there is only one sign, half the sum of all stands in.
    """
    signed = np.array(weights) * (1 if _excess(weights) >= 0 else -1)
    light, heavy = np.maximum(-signed, 0), np.maximum(signed, 0)
    return light, heavy, float(light.sum() or heavy.sum() / 2)


def _nearest_quotient(matrices: Array, weights: tuple[float, ...]) -> Criterion:
    """Return the quotient of the mean matrices of each sign."""
    xp, (light, heavy, unit) = namespace(matrices), _sides(weights)
    sizes = real_inner(matrices, matrices) ** 0.5
    A, B = (
        xp.sum(scale(convert_like(side / unit, sizes) / sizes, matrices), axis=-3)
        for side in (light, heavy)
    )
    # Unlike the quotient's A, the Kₖ may be singular.
    A = A + epsilon(A) ** 0.5 * identity_like(A)
    return DeterminantQuotient(A, B, max(1.0, float(heavy.sum()) / unit))


def _normalize(matrices: Array, p: int) -> tuple[Array, Array, Array, Array]:
    """Return the matrices over their peaks, the peaks, the least eigenvalues, and faults.

    A faulty matrix is replaced by the identity.
    """
    xp = namespace(matrices)
    invalid = Status.MATRIX_NOT_SEMIDEFINITE
    matrices, peaks, _, codes = normalize_hermitian(matrices, Status.BAD_DATA, invalid)
    spectra = eigvalsh(matrices)
    semidefinite = (codes == 0) & (spectra[..., 0] >= -ROUNDING * spectra[..., -1])
    floor = 2 * math.sqrt(spectra.shape[-1]) * epsilon(spectra) * spectra[..., -1]
    full = spectra[..., -p] > floor
    faults = 0 * codes[..., 0]
    for sound, status in (
        (codes != int(Status.BAD_DATA), Status.BAD_DATA),
        (semidefinite, invalid),
        (full, Status.MATRIX_RANK_TOO_LOW),
    ):
        faults = flag(faults, xp.all(sound, axis=-1), status)
    stand_in = xp.broadcast_to(identity_like(matrices), matrices.shape)
    return (
        select(semidefinite & full, matrices, stand_in),
        peaks,
        spectra[..., 0],
        faults,
    )
