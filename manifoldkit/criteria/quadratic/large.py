"""The ends of the spectrum of one pencil that is too large to decompose."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from manifoldkit._support.linalg import lengths
from manifoldkit._support.operators import (
    model_of,
    probes,
)
from manifoldkit.arrays import adjoint, epsilon, is_array, is_sparse
from manifoldkit.criteria.quadratic import dense
from manifoldkit.criteria.quadratic.arpack import (
    LinearMap,
    Pairs,
    images_under,
    largest_pairs,
)
from manifoldkit.criteria.quadratic.shifts import ShiftedPencil, sparse_solver

# The products that a search gets when another way is left, and when none is.
TRIAL_PRODUCTS, MOST_PRODUCTS = 400, 50_000
# A factor has about the square of the band's width in entries: some gigabytes here.
WIDEST = 7000
# Up to this size, a whole decomposition costs less than the steps that it saves.
QUICK = 300
# Beside entries this many times the usual ones, an old step tells nothing of the next.
HUGE = 1e5


@attrs.define(eq=False, slots=False)
class LargePencil:
    """Checked Hermitian A and B, None for I. What it derives is found on first use."""

    matrix: Any
    metric: Any
    _resolvents: dict[bool, Any] = attrs.Factory(dict)
    _steps: int = 0
    # The criterion's value where its gradient scale was last found, and that scale's parts.
    last_scales: tuple[float, float, float] = (np.nan, 0, 0)

    def __attrs_post_init__(self) -> None:
        parts = [m for m in (self.matrix, self.metric) if m is not None]
        self.n = self.matrix.shape[0]
        self.dtype = np.result_type(*map(model_of, parts))
        self.sparse = all(is_sparse(m) for m in parts)
        self.quick = is_array(self.matrix) and self.n <= QUICK
        self._product = _symmetric_product(self.matrix)
        z = probes(self.n, 1)[:, 0].astype(self.dtype)
        az, bz = self._product(z), images_under(self.metric, z)
        if not np.vdot(z, bz).real > 0:
            raise ValueError(dense.NOT_DEFINITE)
        # Medians, which a few huge entries do not move.
        self.weight = _median(abs(bz))
        self.centre = _median((az / bz).real)
        rest = abs(az - self.centre * bz) / self.weight
        self.spread = float(_median(rest) or rest.max() or abs(self.centre) or 1)
        self._shifted = ShiftedPencil(self.matrix, self.metric, self.spread)
        if is_sparse(self.metric):
            from scipy.sparse import diags_array

            margin = dense.definite_margin(model_of(self.metric))
            reduced = self.metric - diags_array(margin * self.metric.diagonal().real)
            if sparse_solver(reduced) is None:
                raise ValueError(dense.NOT_DEFINITE)

    def outermost(self, p: int, top: bool) -> Pairs | None:
        """Return p eigenpairs from one end inwards, or None if SciPy cannot find them."""
        sign = 1 if top else -1
        if is_array(self.matrix):
            # A decomposition costs about n/3 products, and flat spectra need 150 or more.
            ample = self.n // 3 > 150 + 15 * p
            budget = self.n // 3 if ample else 25 + 6 * p
            steep = self.spread > abs(self.centre) and self.n > 3 * budget
            worthwhile = sign * self.centre > -self.spread / 3 and (ample or steep)
            pairs = self._by_products(p, sign, budget) if worthwhile else None
            return pairs or dense.eigenpairs(self.matrix, None, p, top)
        if self.metric is not None and not is_sparse(self.metric):
            return None
        if not self.sparse or self._shifted.width > WIDEST:
            return self._by_products(p, sign, MOST_PRODUCTS)
        # Products alone are tried for as long as a factorisation would take.
        budget = 20 * self._shifted.width**3 / (self.matrix.nnz + 50 * self.n)
        # The end of a definite matrix that is nearer to 0 is nearly always crowded.
        crowded = sign * self.centre < 0 and np.all(
            sign * self.matrix.diagonal().real <= 0
        )
        pairs = None
        if budget > TRIAL_PRODUCTS or not crowded:
            pairs = self._by_products(p, sign, budget + TRIAL_PRODUCTS)
        return (
            pairs
            or self._by_inverse(p, sign)
            or self._by_products(p, sign, MOST_PRODUCTS)
        )

    @cached_property
    def pinned(self) -> bool:
        """Whether it has huge diagonal entries, and a cheap factor that can undo them."""
        limit = HUGE * (self.spread + abs(self.centre)) * self.weight
        return self.sparse and abs(self.matrix.diagonal()).max() > limit and self._cheap

    @property
    def _cheap(self) -> bool:
        # Graphs in the plane pass this test, and those in space do not.
        return self.sparse and self._shifted.width**2 <= 20 * self.n

    def resolvent(self, p: int, top: bool) -> tuple[Any, float] | None:
        """Return ±(σB − A)⁻¹ and a σ just beyond one end, or None unless it is cheap."""
        from scipy.sparse.linalg import LinearOperator

        if top not in self._resolvents:
            sign, self._resolvents[top] = 1 if top else -1, None
            if self._cheap and (pairs := self.outermost(p + 1, top)):
                # At the very end, the outermost eigenvector would drown out the others.
                end, inner = sign * pairs.values[[0, -1]]
                tied = end - inner < 1e-13 * (abs(end) + self.spread)
                edge = end + (1e-4 * self.spread if tied else (end - inner) / (4 * p))
                if solve := self._shifted.solver(edge, sign):
                    inverse = LinearOperator(
                        self.matrix.shape, solve, matmat=solve, dtype=self.dtype
                    )
                    self._resolvents[top] = inverse, float(sign * edge)
        return self._resolvents[top]

    def decomposition_once_it_pays(self) -> Pairs | None:
        """Count a few steps; decompose a dense matrix once they have cost as much."""
        self._steps += 1
        due = self.quick or (is_array(self.matrix) and self._steps > self.n // 16)
        return self.decomposition if due else None

    @cached_property
    def decomposition(self) -> Pairs:
        """All the eigenpairs of a dense matrix."""
        return dense.eigenpairs(self.matrix, None)

    def _by_products(self, p: int, sign: int, budget: float) -> Pairs | None:
        """Search A itself, with an origin that gives ARPACK's tolerance a meaning."""
        origin = -np.copysign(1e-4 * self.spread, self.centre)
        if abs(self.centre) > 10 * self.spread:
            origin = self.centre - sign * self.spread
        origin, gain = float(origin), sign / self.spread

        def apply(v: np.ndarray) -> np.ndarray:
            if self.metric is None:
                return gain * (self._product(v) - origin * v)
            v = self._unweigh(v)
            return gain * (self._unweigh(self._product(v)) - origin * v)

        budget = min(budget, MOST_PRODUCTS)
        pairs = largest_pairs(apply, self.metric, self.n, p, self.dtype, budget)
        if pairs is None:
            return None
        values, vectors = origin + pairs.values / gain, pairs.vectors
        # ARPACK's own estimates know nothing of the rounding that huge entries cause.
        images = images_under(self.metric, vectors)
        rest = np.array([self._product(v) for v in vectors.T]).T - images * values
        rest = rest - images @ ((adjoint(vectors) @ rest) * (1 - np.eye(p)))
        sizes = (abs(values) + self.spread) * lengths(images)
        sound = np.all(lengths(rest) <= epsilon(vectors) ** dense.LEGIBLE * sizes)
        return Pairs(values, vectors) if sound else None

    def _by_inverse(self, p: int, sign: int) -> Pairs | None:
        double = np.result_type(self.dtype, float)
        for shift, solve in self._shifted.shifts(sign):
            if abs(shift - self.centre) > 1e6 * self.spread:
                # All but the outermost eigenvalues would cancel against this shift.
                return None
            pairs = largest_pairs(
                lambda v, solve=solve: self.spread * solve(v),  # type: ignore[misc]
                *(self.metric, self.n, p, double, TRIAL_PRODUCTS + 40 * p),
            )
            if pairs is not None:
                return Pairs(shift - sign * self.spread / pairs.values, pairs.vectors)
        return None

    @cached_property
    def _unweigh(self) -> Any:
        return sparse_solver(self.metric)


def _median(values: np.ndarray) -> float:
    return float(np.sort(values)[len(values) // 2])


def _symmetric_product(matrix: Any) -> LinearMap:
    """Return v ↦ Av; for a dense matrix from one triangle, in half the time."""
    if not is_array(matrix):
        return matrix.__matmul__
    from scipy.linalg import get_blas_funcs

    product = get_blas_funcs("hemv" if matrix.dtype.kind == "c" else "symv", [matrix])
    # BLAS wants columns, and the rows of A are the columns of its conjugate.
    conjugate = np.asfortranarray(matrix.T)
    return lambda v: product(1, conjugate, v.conj()).conj()
