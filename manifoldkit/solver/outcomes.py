"""Bookkeeping for the finished problems of flat batches."""

from typing import NamedTuple

import numpy as np

from manifoldkit.arrays import (
    Array,
    concatenate,
    epsilon,
    namespace,
    take,
    to_numpy,
    tree_map,
)
from manifoldkit.result import Status
from manifoldkit.solver.progress import Progress


class Outcome(NamedTuple):
    """Finished problems, with one batch axis or none.

    `history` is a NumPy array with the axes problem,
    iteration and the fields of `History`.
    """

    x: Array
    value: Array
    gradient_norm: Array
    iterations: Array
    status: Array
    history: np.ndarray | None = None
    upper_bound: Array | None = None
    evaluations: Array | None = None
    violation: Array = None
    multipliers: Array = None

    def take(self, rows: Array) -> "Outcome":
        """Return the problems at `rows`."""
        history = None if self.history is None else self.history[to_numpy(rows)]
        return take(self._replace(history=None), rows)._replace(history=history)

    def as_batch(self) -> "Outcome":
        """Return the outcome with a batch axis, adding one to a single problem."""
        return self if self.value.ndim else tree_map(lambda x: x[None, ...], self)

    def first(self) -> "Outcome":
        """Undo `as_batch`."""
        return tree_map(lambda x: x[0, ...] if x.ndim > 1 else x[0], self)


def join(outcomes: list[Outcome]) -> Outcome:
    """Join flat batches."""
    histories = [o.history for o in outcomes if o.history is not None]
    if histories:
        pairs = zip(outcomes, padded_histories(histories), strict=True)
        outcomes = [outcome._replace(history=history) for outcome, history in pairs]
    return concatenate(outcomes)


def padded_histories(histories: list[np.ndarray]) -> list[np.ndarray]:
    """Return histories of one length, repeating the last entries of the shorter ones."""
    steps = np.arange(max(history.shape[1] for history in histories))
    return [h[:, np.minimum(steps, h.shape[1] - 1)] for h in histories]


def best_of(outcome: Outcome, owners: np.ndarray, sign: float) -> Outcome:
    """Keep each owner's run of the least `sign * value`, in the order of the owners.

    Among runs that are equal but for rounding, the first that converged wins.
    """
    value = np.fmin(sign * to_numpy(outcome.value), np.inf)  # NaN loses.
    if outcome.violation is not None:
        # Only feasible runs end so. The others compete by violation, if there are none.
        ends = Status.CONVERGED, Status.STALLED, Status.UNBOUNDED
        feasible = np.isin(to_numpy(outcome.status), ends)
        broken = np.nan_to_num(to_numpy(outcome.violation), nan=np.inf)
        broken[np.isin(owners, owners[feasible])] = np.inf
        value = np.where(feasible, value, broken)
    noise = 32 * epsilon(outcome.value)
    lowest = np.full(owners.max() + 1, np.inf)
    np.minimum.at(lowest, owners, value)
    beaten = value > (lowest + noise * np.abs(lowest))[owners]
    order = np.lexsort((to_numpy(outcome.status) != Status.CONVERGED, beaten, owners))
    winners = order[np.unique(owners[order], return_index=True)[1]]
    xp = namespace(outcome.value)
    return outcome.take(xp.asarray(winners, device=outcome.value.device))


class Recorder:
    """Collects the history of one run of the loop, in which problems drop out."""

    def __init__(self, count: int) -> None:
        self._rows = [np.full((count, 3), np.nan)]

    def record(self, progress: Progress, running: Array) -> None:
        """Add an iteration, in which the problems at `running` took part."""
        row, rows = self._rows[-1].copy(), to_numpy(running)
        row[rows, 0] = to_numpy(progress.value)
        row[rows, 1] = to_numpy(progress.gradient_norm)
        row[rows, 2] = progress.seconds
        self._rows.append(row)

    def table(self) -> np.ndarray:
        """Return the history in the layout of `Outcome`."""
        return np.stack(self._rows[1:] or self._rows, axis=1)
