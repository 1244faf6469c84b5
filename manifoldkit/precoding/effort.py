"""The solver and the user's options for it, as a design's many solves share them."""

from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit._support.batching import replace
from manifoldkit.arrays import Array, namespace, take
from manifoldkit.linesearch import Backtracking
from manifoldkit.manifolds import ComplexHypersphere
from manifoldkit.precoding.uplink import UplinkRate
from manifoldkit.precoding.user_blocks import at_unit_power, reshaped
from manifoldkit.result import Status
from manifoldkit.solver import (
    GradientTolerance,
    MaxIterations,
    Progress,
    Solver,
    StoppingRule,
    StopWhen,
)
from manifoldkit.solver.options import SETTINGS, SolverOptions, merged
from manifoldkit.solver.outcomes import Outcome
from manifoldkit.steppers import LBFGS, RetractionStepper

_STEPPER = RetractionStepper(LBFGS(), Backtracking(shrink=0.25))
# Solves take tens of steps, or hundreds with multipliers. More only wander in rounding.
_MOST_STEPS = 1500
# The gains of steps fall so fast that all the rest are worth fewer than these of the last.
_STEPS_LEFT = 8


class Effort(NamedTuple):
    """How the problems of a chunk are solved.

    Attributes:
        tolerance: The relative gradient at which a problem has converged.
        settings: The user's for the solver. With any, every problem goes through it.
        started: When the design began.
        index: Each problem's position in the user's batch.
    """

    tolerance: float
    settings: Any
    started: float
    index: Array

    @classmethod
    def of(
        cls, tolerance: float, options: SolverOptions, started: float, index: Array
    ) -> "Effort":
        """Return what the options of a call ask for."""
        wanted = {*SETTINGS, "verbose"}
        settings = {name: v for name, v in options.items() if name in wanted and v}
        return cls(tolerance, settings, started, index)

    @property
    def overrules(self) -> bool:
        """Whether the user's stepper or test of convergence is to have the last word."""
        rule = self.settings.get("stopping")
        rules = rule.rules() if isinstance(rule, StoppingRule) else ()
        tested = any(isinstance(each, GradientTolerance) for each in rules)
        return tested or "stepper" in self.settings

    def solve(
        self,
        uplink: UplinkRate,
        x: Array,
        done: Array = None,
        rival: Array = None,
        aim: float | None = None,
    ) -> Outcome:
        """Run the solver from the blocks `x`, but take no step where they are `done`.

        A run stops once it will plainly not reach the value `rival`. It goes for the
        tolerance `aim`, if given, as far as rounding allows.
        """
        points = reshaped(x, (x.shape[0], -1, x.shape[-1]))
        rule = GradientTolerance(aim or self.tolerance) | MaxIterations(_MOST_STEPS)
        settings: Any = merged(self.settings, stepper=_STEPPER, stopping=rule)
        verbose = settings.pop("verbose", False)
        solver = Solver(**settings)
        if self.settings:
            stopping: StoppingRule = _InBatch(solver.stopping, self)
            if done is not None:
                stopping = stopping | StopWhen(lambda seen: take(done, seen.index))
            callbacks = [_InBatch(callback, self) for callback in solver.callbacks]
            solver = attrs.evolve(solver, stopping=stopping, callbacks=callbacks)
        if rival is not None:
            stopping = solver.stopping | StopWhen(partial(_outpaced, rival))
            solver = attrs.evolve(solver, stopping=stopping)
        rate, sphere = (
            replace(uplink, initial=points),
            ComplexHypersphere(*points.shape[1:]),
        )
        found = solver.maximize(rate, sphere, n_jobs=1, verbose=verbose)
        status = namespace(x).asarray(found.status.astype(np.int64), device=x.device)
        if aim:
            scale = rate.gradient_scale(found.x, found.value)
            near = found.gradient_norm <= self.tolerance * scale
            rounded = near & (status == int(Status.STALLED))
            status = namespace(x).where(rounded, int(Status.CONVERGED), status)
        table = found.history and np.stack(found.history, axis=-1).swapaxes(0, 1)
        # An attempt to do better may have strayed onto seats that do not exist.
        x = at_unit_power(reshaped(found.x, x.shape) * uplink.seats[..., None])
        return Outcome(x, found.value, None, found.iterations, status, table)


def _outpaced(rival: Array, progress: Progress) -> Array:
    if progress.iteration < 2:
        return progress.everywhere(False)
    gain = progress.previous_value - progress.point.value
    return progress.value + _STEPS_LEFT * gain < take(rival, progress.index)


@attrs.frozen(eq=False)
class _InBatch(StoppingRule):
    """Shows a rule or a callback the positions and the clock of the user's call."""

    part: Any
    effort: Effort

    def __call__(self, progress: Progress) -> object:
        return self.part(self._seen(progress))

    def holds(self, progress: Progress) -> Array:
        return self.part.holds(self._seen(progress))

    def reason(self, progress: Progress) -> Array:
        return self.part.reason(self._seen(progress))

    def rules(self) -> tuple[StoppingRule, ...]:
        return self.part.rules()

    def _seen(self, progress: Progress) -> Progress:
        index = take(self.effort.index, progress.index)
        return progress._replace(index=index, started=self.effort.started)
