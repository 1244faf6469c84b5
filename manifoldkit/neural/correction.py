"""Rules that move a probe, in whole steps, towards a state with Wx = b."""

import functools
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from scipy.sparse import csr_array

from manifoldkit._support.conversion import number_array
from manifoldkit.neural.recall import RecallInfo, iterate
from manifoldkit.neural.rows import pieces

RULES = ("greedy", "winner-take-all", "bit-flipping")
TINY = 1e-300


class Moves(NamedTuple):
    """What each probe may do, as columns: its step, and the range of its states."""

    step: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def of(self, rows: np.ndarray) -> "Moves":
        return Moves(*(column[rows] for column in self))


def allowed_moves(probes: np.ndarray, low: int | None, state_range: Any) -> Moves:
    """Return each probe's step and range, given the coding of the training set."""
    if probes.dtype == bool and low == -1:
        raise ValueError("probes are boolean, but the patterns were coded ±1")
    bounds = np.array([0.0, 1.0] if probes.dtype == bool else [-np.inf, np.inf])
    if probes.dtype.kind in "iu":
        bounds[:] = np.iinfo(probes.dtype).min, np.iinfo(probes.dtype).max
    if state_range is not None:
        asked = number_array(state_range, "state_range")
        if asked.shape != (2,) or not asked[0] < asked[1]:
            raise ValueError(f"state_range must be (low, high), not {state_range}")
        if probes.dtype.kind != "f":
            asked = np.array([np.ceil(asked[0]), np.floor(asked[1])])
        bounds = np.clip(asked, *bounds)
    table = np.tile([1.0, *bounds], (len(probes), 1))
    if low is not None and bounds[0] <= low and bounds[1] >= 1:
        binary = ((probes == low) | (probes == 1)).all(axis=1)
        if state_range is None or tuple(bounds) == (low, 1):
            table[binary] = 1 - low, low, 1
    return Moves(*table.T[..., None])


class Prior(NamedTuple):
    """The mean and the inverse covariance of the training patterns."""

    mean: np.ndarray
    precision: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, span: np.ndarray) -> "Prior":
        mean = x.mean(axis=0)
        scores = (x - mean) @ span
        inverse = np.linalg.pinv(scores.T @ scores, hermitian=True, rtol=1e-12)
        return cls(mean, span @ inverse @ span.T)


@attrs.frozen(eq=False)
class Corrector:
    """The constraints Wx = b, prepared for recall.

    Attributes:
        weights: W, sparse or dense.
        offsets: b.
        votes: sign(W_ij) / degree_j, sparse or dense.
        anchor: One solution.
        projector: The projector onto the span of W's rows.
        leverage: Its diagonal, which is 0 where no constraint covers.
        slack: Row i holds if |b − Wx|_i ≤ slack_i · max(‖x‖∞, scale), up to rounding.
        scale: The largest training entry.
        lengths: The ℓ1 norms of W's rows.
        prior: Decides between moves that the constraints cannot tell apart.
    """

    weights: Any
    offsets: np.ndarray
    votes: Any
    anchor: np.ndarray
    projector: np.ndarray
    leverage: np.ndarray
    lengths: np.ndarray
    slack: np.ndarray | float = 0.0
    scale: float = 0.0
    prior: Prior | None = None

    @classmethod
    def of(cls, weights: np.ndarray, basis: np.ndarray, anchor: np.ndarray) -> Self:
        """Prepare W, given a solution and an orthonormal basis of its rows.

        W itself may be too ill-conditioned to measure distances with.
        """
        degrees = np.count_nonzero(weights, axis=0)
        basis = basis * (degrees > 0)[:, None]
        store = csr_array if degrees.sum() < weights.size / 25 else np.asarray
        return cls(
            weights=store(weights),
            offsets=weights @ anchor,
            votes=store(np.sign(weights) / np.maximum(degrees, 1)),
            anchor=anchor,
            projector=basis @ basis.T,
            leverage=np.vecdot(basis, basis),
            lengths=abs(weights).sum(axis=1),
        )

    def correct(
        self,
        probes: np.ndarray,
        rules: tuple[str, ...],
        moves: Moves,
        eps: float,
        max_iterations: int,
    ) -> tuple[np.ndarray, RecallInfo]:
        """Try each rule in turn, from the start, on the probes not yet settled."""
        start = np.clip(probes, moves.low, moves.high)
        states = start.copy()
        settled, iterations = np.zeros(len(start), bool), np.zeros(len(start), int)
        for rule in rules:
            pending = np.flatnonzero(~settled)
            for part in pieces(len(pending), 2 * start.shape[1]):
                rows = pending[part]
                update = functools.partial(self._update, rule, eps, moves.of(rows))
                ends, info = iterate(update, start[rows], max_iterations)
                keep = info.settled | (rule == rules[0])
                states[rows[keep]] = ends[keep]
                iterations[rows[keep]] = info.iterations[keep]
                settled[rows] = info.settled
        return states, RecallInfo(settled, iterations)

    def _update(
        self, rule: str, eps: float, moves: Moves, x: np.ndarray, active: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the next states under `rule`, and whether `x` needs no change."""
        moves = moves.of(active)
        residual = self.offsets - (self.weights @ x.T).T
        size = abs(x).max(axis=1, keepdims=True, initial=max(self.scale, 1))
        violated = abs(residual) > size * (self.slack + eps * self.lengths)
        settled, after = ~violated.any(axis=1), x.copy()
        if rule == "greedy":
            steps, gains = self._best_steps(x, moves)
        else:
            g = (self.votes.T @ (np.sign(residual) * violated).T).T
            steps = np.clip(np.sign(g) * moves.step, moves.low - x, moves.high - x)
            strength = abs(g) * (steps != 0)
            if rule == "bit-flipping":
                return x + steps * (strength >= 0.75 - 1e-9), settled
            # Each coordinate whose constraints are all among the wrong one's ties with
            # it. The sizes of the residuals tell them apart, which the signs cannot.
            tied = strength >= np.maximum(strength.max(axis=1)[:, None] - 1e-9, 1e-9)
            gains = np.where(tied, self._best_steps(x, moves)[1] + TINY, 0)
        rows, winners = self._winners(x, steps, gains)
        after[rows, winners] += steps[rows, winners]
        return after, settled

    def _best_steps(self, x: np.ndarray, moves: Moves) -> tuple[np.ndarray, np.ndarray]:
        """Return each coordinate's best move, and what it takes off distance².

        The distance is that from x to the nearest real solution of Wx = b.
        """
        pull = (self.anchor - x) @ self.projector
        steps = pull / np.where(self.leverage > 0, self.leverage, 1)
        steps = np.round(steps / moves.step) * moves.step
        steps = np.clip(steps, moves.low - x, moves.high - x)
        return steps, steps * (2 * pull - steps * self.leverage)

    def _winners(
        self, x: np.ndarray, steps: np.ndarray, gains: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the probes that can gain, and the coordinate that each moves."""
        winners, best = gains.argmax(axis=1), gains.max(axis=1)
        tied = gains >= best[:, None] * (1 - 1e-6)
        torn = np.flatnonzero((tied.sum(axis=1) > 1) & (best > 0))
        if self.prior is not None and len(torn):
            # Take the move that ends nearest the patterns, in Mahalanobis distance.
            mean, precision = self.prior
            slopes = 2 * (x[torn] - mean) @ precision
            costs = steps[torn] * (slopes + steps[torn] * precision.diagonal())
            winners[torn] = np.where(tied[torn], costs, np.inf).argmin(axis=1)
        rows = np.flatnonzero(best > 0)
        return rows, winners[rows]

    def ambiguous(self) -> np.ndarray:
        """Return the coordinates where one step looks like whole steps elsewhere."""
        covered = self.leverage > 0
        steps = np.round(self.projector / np.where(covered, self.leverage, 1))
        gains = steps * (2 * self.projector - steps * self.leverage)
        np.fill_diagonal(gains, 0)
        return np.flatnonzero(
            covered & (gains.max(axis=1) > self.leverage * (1 - 1e-6))
        )
