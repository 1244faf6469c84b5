"""What the user's stopping rule, callbacks and history see of a round."""

import numpy as np

from manifoldkit.arrays import Array, filled, select, take, to_numpy
from manifoldkit.result import Status
from manifoldkit.solver.options import Callback
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.stopping import StoppingRule

# A rough round ends once its gradient has fallen to this share.
ROUGH_SHARE = 0.01


class Audience:
    """Passes the rounds on as one solve, and keeps its history if that is wanted."""

    def __init__(
        self, callbacks: tuple[Callback, ...], index: Array, history: bool
    ) -> None:
        self._callbacks, self._index = callbacks, index
        self._entries: list[tuple[np.ndarray, ...]] | None = [] if history else None
        self._begun = False

    def view(self, progress: Progress, places: Array, steps: Array) -> Progress:
        """Return the progress with the criterion's own value, after `steps` in all."""
        point = progress.point
        value = progress.problem.factor * point.shared.objective
        return progress._replace(
            iteration=steps if steps.ndim else int(steps),
            index=_at(self._index, places),
            point=point._replace(value=value),
        )

    def show(self, progress: Progress, places: Array, steps: Array) -> None:
        """Show a step, or the very first start."""
        watched = self._callbacks or self._entries is not None
        if not watched or (self._begun and not progress.iteration):
            return
        seen, self._begun = self.view(progress, places, steps), True
        if self._entries is not None:
            seconds = filled(seen.value, seen.seconds)
            numbers = places, steps, seen.value, seen.gradient_norm, seconds
            self._entries.append(tuple(np.ravel(to_numpy(a)) for a in numbers))
        for callback in self._callbacks:
            callback(seen._replace(iteration=int(to_numpy(steps).max())))

    def history(self) -> np.ndarray | None:
        """Return the history in the layout of `Outcome`."""
        if self._entries is None:
            return None
        rows, steps, *numbers = map(np.concatenate, zip(*self._entries, strict=True))
        last = np.zeros(rows.max() + 1, int)
        np.maximum.at(last, rows, steps)
        table = np.full((len(last), last.max() + 1, 3), np.nan)
        table[rows, steps] = np.stack(numbers, axis=-1)
        repeated = np.minimum(np.arange(table.shape[1]), last[:, None])
        table = np.take_along_axis(table, repeated[..., None], axis=1)
        return table if self._index.ndim else table[0]


class RoundRule(StoppingRule):
    """The user's rule, for one round. A `rough` round ends early, and is never judged.

    The loop's `index` counts the problems of the round. `places` holds their positions in
    the whole run, and `steps` those of their earlier rounds.
    """

    def __init__(
        self,
        whole: StoppingRule,
        audience: Audience,
        places: Array,
        steps: Array,
        rough: bool,
    ) -> None:
        self._whole, self._audience, self._rough = whole, audience, rough
        self._places, self._steps = places, steps
        self._target: Array = None
        self.first_value: Array = None

    def rules(self) -> tuple[StoppingRule, ...]:
        return () if self._rough else self._whole.rules()

    def show(self, progress: Progress) -> None:
        """Serve as the round's callback."""
        if not progress.iteration:
            self.first_value = progress.value
            self._target = ROUGH_SHARE * progress.gradient_norm
        self._audience.show(progress, *self._placed(progress))

    def holds(self, progress: Progress) -> Array:
        holds = self._whole.holds(
            self._audience.view(progress, *self._placed(progress))
        )
        if not self._rough:
            return holds
        return holds | (progress.gradient_norm <= _at(self._target, progress.index))

    def reason(self, progress: Progress) -> Array:
        seen = self._audience.view(progress, *self._placed(progress))
        ended = filled(progress.index, int(Status.CONVERGED))
        return select(self._whole.holds(seen), self._whole.reason(seen), ended)

    def _placed(self, progress: Progress) -> tuple[Array, Array]:
        rows = progress.index
        return _at(self._places, rows), _at(self._steps, rows) + progress.iteration


def _at(array: Array, rows: Array) -> Array:
    return take(array, rows) if array.ndim else array
