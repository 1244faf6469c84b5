"""The quotient as users make it."""

from functools import partial
from typing import Any

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import batched, common_batch
from manifoldkit._support.libraries import workable
from manifoldkit._support.operators import as_matrix, multiply
from manifoldkit.arrays import (
    Array,
    any_true,
    convert_like,
    epsilon,
    is_array,
    is_complex,
    namespace,
    real_inner,
)
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.hooks import decode
from manifoldkit.criteria.quotient.eigenbasis import EigenbasisQuotient
from manifoldkit.criteria.quotient.formulas import BoundQuotient, QuotientFormulas
from manifoldkit.criteria.quotient.sparse import SparsePair, SparseQuotient
from manifoldkit.criteria.quotient.spectra import Spectra, decompose
from manifoldkit.criteria.quotient.stiff import StiffQuotient, stiff_problems
from manifoldkit.manifolds import twin
from manifoldkit.manifolds.hypersphere import (
    Hypersphere,
    RealHypersphere,
)
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import too_real
from manifoldkit.manifolds.traits import traits_of
from manifoldkit.result import Status


@attrs.frozen(eq=False, slots=False)
class DeterminantQuotient(QuotientFormulas):
    """ln F, for F(x) = det(xᴴBx)^β / det(xᴴAx) and n×p matrices x (Fiori, 2011).

    Once bound to a manifold it offers a preconditioner, starts that avoid local maxima,
    and a bound on the global maximum.

    Attributes:
        A: Hermitian positive definite, of shape (..., n, n). One SciPy sparse matrix or
            `LinearOperator` also serves.
        B: Likewise, positive semidefinite with a rank of at least p.
        beta: The exponent, at least 1. Below that F has no maximum.
        log: False gives F itself, which can overflow.

    Raises:
        ValueError: A or B is not as stated. In a batch, that problem gets a status.
    """

    A: Any = batched(core_ndim=2, converter=partial(as_matrix, name="A"))
    B: Any = batched(core_ndim=2, converter=partial(as_matrix, name="B"))
    beta: float = attrs.field(default=2.0, validator=validators.number(1, closed=True))
    log: bool = True
    # A single pair is checked and decomposed at once, and a batch chunk by chunk.
    _single: Spectra | SparsePair | None = attrs.field(
        default=None, init=False, repr=False
    )

    def __attrs_post_init__(self) -> None:
        A, B = self.A, self.B
        if A.shape[-1] != B.shape[-1]:
            raise ValueError(
                f"A and B have shapes that differ: {tuple(A.shape)} and {tuple(B.shape)}"
            )
        batch = common_batch([tuple(A.shape[:-2]), tuple(B.shape[:-2])], "A and B")
        object.__setattr__(self, "beta", float(self.beta))
        if is_array(A) and is_array(B):
            single = None if batch else self._decompose()
            if single and single.faults:
                raise ValueError(Status(int(single.faults)).message)
            object.__setattr__(self, "_single", single)
        elif batch:
            raise ValueError("a large sparse A or B cannot be part of a batch")
        else:
            object.__setattr__(self, "_single", SparsePair.check(A, B))

    @property
    def is_complex(self) -> bool:
        """Whether A or B has a complex dtype."""
        return any(
            is_complex(m) if is_array(m) else m.dtype.kind == "c"
            for m in (self.A, self.B)
        )

    @property
    def prototype(self) -> Array:
        A, B = self.A, self.B
        if not (is_array(A) and is_array(B)):
            return np.empty(0, np.result_type(A.dtype, B.dtype))
        if namespace(A) is not namespace(B):
            return B if namespace(A) is np else A
        return B if epsilon(B) < epsilon(A) else A

    def products(self, x: Array) -> tuple[Array, Array]:
        return multiply(self.A, x), multiply(self.B, x)

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        if not traits_of(manifold).rotation_invariant:
            self._check_fit(manifold)
            return self, manifold
        bound = self._specialize(manifold)
        if bound.vectors and isinstance(manifold, Hypersphere):
            manifold = attrs.evolve(manifold, p=1)
        return bound, manifold

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        bound = self._specialize(manifold)
        sphere = _enclosing_sphere(manifold, bound)
        return manifold.nearest_point(decode(bound, bound.start(sphere, maximize)))

    def faults(self, manifold: Manifold) -> Array | None:
        return self._specialize(manifold).faults(manifold)

    def _check_fit(self, manifold: Manifold) -> int:
        """Return the number of columns p, or raise unless the points suit A and B."""
        n, shape = self.A.shape[-1], tuple(manifold.shape)
        vectors = len(shape) == 1 and isinstance(manifold, Hypersphere)
        if shape[0] != n or not (vectors or len(shape) == 2):
            raise ValueError(
                f"A and B are {n}×{n}, so points must be {n}×p, "
                f"but those of {manifold} have the shape {shape}"
            )
        p = 1 if vectors else shape[1]
        if p > n:
            raise ValueError(f"p = {p} must not exceed n = {n}, the size of A and B")
        if self.is_complex and not manifold.is_complex:
            raise too_real(manifold, "A or B is")
        return p

    @np.errstate(all="ignore")
    def _specialize(self, manifold: Manifold) -> BoundQuotient:
        p = self._check_fit(manifold)
        settings: dict[str, Any] = {
            "beta": self.beta,
            "log": self.log,
            "p": p,
            "width": _squared_norm(manifold) / p,
            "vectors": len(manifold.shape) == 1,
        }
        if isinstance(self._single, SparsePair):
            dtype = convert_like(
                self.prototype, self.prototype, manifold.is_complex
            ).dtype
            return SparseQuotient(pair=self._single, dtype=dtype, **settings)
        spectra = self._single or self._decompose()
        if manifold.is_complex and not self.is_complex:
            matrices = spectra.basis, spectra.b, spectra.directions
            basis, b, directions = convert_like(matrices, spectra.a, True)
            spectra = spectra._replace(basis=basis, b=b, directions=directions)
        if any_true(stiff := stiff_problems(spectra, p, self.beta)):
            return StiffQuotient.build(spectra, stiff=stiff, **settings)
        return EigenbasisQuotient.build(spectra, **settings)

    @np.errstate(all="ignore")
    def _decompose(self) -> Spectra:
        A, B = workable(self.A), workable(self.B)
        if type(A) is not type(B) or A.dtype != B.dtype:
            A, B = convert_like((A, B), workable(self.prototype), self.is_complex)
        return decompose(A, B, self.beta)


def _squared_norm(manifold: Manifold) -> float:
    if isinstance(manifold, Hypersphere):
        return manifold.alpha
    x = manifold.random_point(np.random.default_rng(0))
    return float(real_inner(x, x))


def _enclosing_sphere(manifold: Manifold, bound: BoundQuotient) -> Manifold:
    kind = twin(RealHypersphere, manifold.is_complex)
    return kind(manifold.shape[0], bound.p, bound.p * bound.width)
