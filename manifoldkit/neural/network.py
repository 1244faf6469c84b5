"""A memory of every pattern that obeys a set of sparse linear constraints."""

import warnings
from typing import Any, Self

import attrs
import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from manifoldkit._support.validators import check_choice, check_count, check_number
from manifoldkit.arrays import Seed
from manifoldkit.neural.basis import readable, sparsest_basis
from manifoldkit.neural.correction import RULES, Corrector, Prior, allowed_moves
from manifoldkit.neural.memory import Memory
from manifoldkit.neural.online import learn_online
from manifoldkit.neural.patterns import (
    binary_low,
    precision,
    read_array,
)
from manifoldkit.neural.search import search_rows
from manifoldkit.neural.subspace import Subspace
from manifoldkit.neural.tensors import require_range

MAX_COORDINATES = 5_000


@attrs.define(eq=False, slots=False, repr=False)
class ConstraintNetwork(Memory):
    """Learns a sparse W with Wx = b, then corrects probes until they satisfy it.

    It recalls any pattern in the span of the training patterns, seen or not.

    Args:
        learning: "search" minimises ‖Nq‖₁ on the unit sphere, where N spans the
            patterns' null space, from n starts a round. "online" runs `learn_online`.
        start: "hebbian" starts the search from the most correlated pairs of
            coordinates; "random" finds fewer rows in the first round.
        fit_offsets: Learn b as well; by default it is 0.
        tol: Singular values of the patterns below `tol` times the largest count as
            zero. By default it follows their precision. Set it for noisy patterns.
        max_rounds: The most rounds of the search.
        rng: A seed or a generator.

    Attributes:
        constraints_: W, with one row for each dimension of the null space, sparsest
            first, and in whole numbers where a row can be.
        offsets_: b.
        uncovered_: The coordinates in no constraint, where no error can be seen.
        ambiguous_: The coordinates where an error of ±1 has the same effect on Wx as
            an error elsewhere. Recall then picks the more typical pattern.
        converged_: The search stopped making headway, or the online rule found
            every row. It does not prove that no sparser W exists.
        n_iter_: The rounds made.
    """

    learning: str = attrs.field(default="search", kw_only=True)
    start: str = attrs.field(default="hebbian", kw_only=True)
    fit_offsets: bool = attrs.field(default=False, kw_only=True)
    tol: float | None = attrs.field(default=None, kw_only=True)
    max_rounds: int = attrs.field(default=100, kw_only=True)
    rng: Seed = attrs.field(default=0, kw_only=True)

    @classmethod
    def from_constraints(cls, constraints: ArrayLike, offsets: ArrayLike = 0) -> Self:
        """Return a network that enforces a known Wx = b."""
        network = cls()
        given = network._read_patterns(constraints, "constraints")
        weights = given.astype(float)
        _require_size(weights.shape[1])
        b = read_array(offsets, "offsets", ensure_2d=False, ensure_min_samples=0)
        if b.shape not in ((), (len(weights),)):
            raise ValueError(f"offsets must be one number or {len(weights)} of them")
        offsets, norms = b + np.zeros(len(weights)), np.linalg.norm(weights, axis=1)
        norms[norms == 0] = 1
        unit = weights / norms[:, None]
        anchor = np.linalg.lstsq(unit, offsets / norms)[0]
        corrector = Corrector.of(weights, scipy.linalg.orth(unit.T), anchor)
        slack = precision(given) * corrector.lengths
        corrector = attrs.evolve(corrector, offsets=offsets, slack=slack)
        network._adopt(weights, corrector, None)
        network.converged_, network.n_iter_ = True, 0
        return network

    def fit(self, patterns: ArrayLike, y: object = None) -> Self:
        """Learn from `patterns`, of shape `(samples, *pattern)`.

        Raises:
            ValueError: The patterns leave no null space.
        """
        check_choice("learning", self.learning, ("search", "online"))
        check_choice("start", self.start, ("hebbian", "random"))
        check_count("max_rounds", self.max_rounds)
        if self.tol is not None:
            check_number("tol", self.tol, high=1)
        given = self._read_patterns(patterns, "patterns")
        x = given.astype(float)
        _require_size(x.shape[1])
        require_range("patterns", x, 1)
        origin = x.mean(axis=0) * bool(self.fit_offsets)
        # The noise that `tol` allows for is taken to be alike in all coordinates.
        units = _units(x, origin, precision(given)) ** (self.tol is None)
        error = precision(given) * scipy.linalg.norm((x / units).ravel())
        even = (x - origin) / units
        subspace = Subspace.of(even, error, self.tol)
        _check_rank(subspace, even, bool(self.fit_offsets))

        weights = readable(self._learn(subspace, even) / units, subspace.noise)
        null = np.linalg.qr(subspace.null / units[:, None])[0]
        corrector = Corrector.of(weights, null, origin)
        scale = max(abs(x).max(), 1.0)
        misfit = abs(x @ weights.T - corrector.offsets).max(axis=0)
        prior = Prior.of(x, np.linalg.qr(subspace.span * units[:, None])[0])
        corrector = attrs.evolve(
            corrector, slack=3 * misfit / scale, scale=scale, prior=prior
        )
        self._adopt(weights, corrector, binary_low(given))
        return self

    def recall(
        self,
        probes: ArrayLike,
        *,
        rule: str = "auto",
        state_range: tuple[float, float] | None = None,
        max_iterations: int | None = None,
        return_info: bool = False,
    ) -> Any:
        """Change each probe in whole steps until it satisfies every constraint.

        With u = sign(b − Wx), coordinate j hears g_j = Σ_i sign(W_ij) u_i / degree_j.

        Args:
            probes: One pattern or a batch of them; the result has their type.
            rule: "winner-take-all" adds sign(g_j) at the largest |g_j|, and
                "bit-flipping" wherever |g_j| ≥ 0.75. "greedy" makes the one change
                that brings x nearest to the solutions of Wx = b. "auto" is "greedy",
                then a fresh try by "winner-take-all" on probes that did not settle.
            state_range: The least and greatest state. Without it, a binary probe of a
                network of binary patterns stays binary, and others are free.
            max_iterations: The most updates of one probe; by default max(100, n).
            return_info: Also return a `RecallInfo`, which says which probes settled.
        """
        check_choice("rule", rule, ("auto", *RULES))
        given, batch = self._read_probes(probes, "probes")
        limit = max(100, given.shape[1]) if max_iterations is None else max_iterations
        rules = RULES[:2] if rule == "auto" else (rule,)
        moves, eps = allowed_moves(given, self._low, state_range), 2 * precision(given)
        states, info = self._corrector.correct(given, rules, moves, eps, limit)
        recalled = states.astype(given.dtype).reshape(*batch, *self._shape)
        return (recalled, info.shaped(batch)) if return_info else recalled

    def _learn(self, whole: Subspace, x: np.ndarray) -> np.ndarray:
        covered, rng = whole.covered(), np.random.default_rng(self.rng)
        subspace = whole.restricted(covered)
        if self.learning == "search":
            rows, self.n_iter_, self.converged_ = search_rows(
                subspace, self.max_rounds, self.start == "hebbian", rng
            )
            trouble = (
                f"the search had not settled after {self.max_rounds} rounds, so "
                "sparser constraints may exist: raise max_rounds"
            )
        else:
            rough = learn_online(x[:, covered], int(covered.sum()), rng=rng)
            found = sparsest_basis(subspace.exact_rows(rough), subspace)
            rows = sparsest_basis(np.vstack([found, subspace.echelon_rows()]), subspace)
            self.n_iter_, self.converged_ = 1, len(found) == len(rows)
            trouble = (
                f"the online rule found {len(found)} of {len(rows)} constraints; the "
                "others are exact, but may be dense. learning='search' finds more"
            )
        if not self.converged_:
            warnings.warn(trouble, ConvergenceWarning, stacklevel=3)
        weights = np.zeros((len(rows), len(covered)))
        weights[:, covered] = rows
        return weights

    def _adopt(
        self, weights: np.ndarray, corrector: Corrector, low: int | None
    ) -> None:
        self.constraints_, self.offsets_ = weights, corrector.offsets
        self.uncovered_ = np.flatnonzero(~weights.any(axis=0))
        self.ambiguous_ = corrector.ambiguous()
        self._corrector, self._low = corrector, low


def _require_size(n: int) -> None:
    if n > MAX_COORDINATES:
        raise ValueError(f"{n:,} coordinates are past the limit of {MAX_COORDINATES:,}")


def _units(x: np.ndarray, origin: np.ndarray, rounding: float) -> np.ndarray:
    """Return each coordinate's size over the usual one, as a power of 4.

    Coordinates of like size stay as they are, and so do those that hold only rounding.
    """
    size = abs(x - origin).max(axis=0)
    varies = size > np.maximum(4 * rounding * abs(origin), 1e-14 * size.max())
    usual = np.median(size[varies]) if varies.any() else 1.0
    return 4.0 ** np.round(np.log2(np.where(varies, size / usual, 1)) / 2)


def _check_rank(subspace: Subspace, x: np.ndarray, centered: bool) -> None:
    n, rank = subspace.span.shape
    if rank == n:
        values = np.linalg.svd(x, compute_uv=False)
        raise ValueError(
            f"the patterns leave no null space: they span all {n} dimensions, and the "
            f"least singular value is {values[-1] / values[0]:.1e} of the largest. If "
            "they are noisy or rounded, set tol above the noise; if they obey Wx = b "
            "with b ≠ 0, set fit_offsets=True"
        )
    if rank >= len(x) - centered:
        warnings.warn(
            f"the {len(x)} patterns are independent, so they may not span their "
            "subspace, and some of the constraints may hold for them alone",
            stacklevel=3,
        )
