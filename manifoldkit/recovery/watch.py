"""Stopping rules and callbacks for a recovery, whichever method takes the steps."""

import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from manifoldkit.recovery.choices import RecoveryOptions
from manifoldkit.recovery.model import Iterate
from manifoldkit.recovery.results import RecoveryHistory
from manifoldkit.recovery.vectors import Array, magnitude
from manifoldkit.result import Status
from manifoldkit.solver.solving import Solver
from manifoldkit.solver.stopping import (
    GradientTolerance,
    MaxIterations,
    MaxTime,
    ValueChange,
    with_defaults,
)

# Several times what the exact ℓ1 fit of a photograph takes.
_MOST_STEPS = MaxIterations(50_000)
# A matrix that merely interpolates is seldom worth more operations than this: 100
# decompositions of 1,000 × 1,500. Unlike seconds, they are the same on every machine.
_SATURATED_WORK = 1.5e11


class RecoveryProgress:
    """What stopping rules and callbacks see of a recovery.

    Attributes:
        iteration: The steps taken so far.
        seconds: The time since the call began.
    """

    # The rules are written for a batch, of which this is the only problem.
    index, converged = np.int64(0), np.False_

    def __init__(self, watch: "Watch", reached: Callable[[], Iterate]) -> None:
        self.iteration, self.seconds = watch.iteration, time.monotonic() - watch.started
        self._watch, self._reached, self._factor = watch, reached, watch.factor

    @cached_property
    def _point(self) -> Iterate:
        return self._reached().times(self._factor)

    @property
    def x(self) -> Array:
        """A dense copy of the current vector or matrix."""
        return self._point.dense() / self._watch.gain

    @property
    def value(self) -> float:
        """Its nuclear or ℓ1 norm."""
        return self._point.norm / self._watch.gain

    @property
    def residual(self) -> float:
        """‖A(x) − y‖."""
        return self._watch.residual(self._point.image)

    def everywhere(self, holds: bool) -> np.bool_:
        """Return a verdict in the form that stopping rules combine."""
        return np.bool_(holds)


def _print_step(now: RecoveryProgress) -> None:
    if now.iteration == 0:
        print("iteration             value       residual  seconds")
    print(
        f"{now.iteration:9d} {now.value:17.10g} {now.residual:14.2e} {now.seconds:8.3f}"
    )


class Watch:
    """Counts the steps of one recovery, and says when to stop.

    Attributes:
        status: Why it must stop, or None while it may go on.
        saturated: Whether the answer has a free number for each measurement.
        step_work: The operations of a step, once it has.
        factor: What the methods' points are multiplied by, for their images to fit y.
    """

    def __init__(self, options: RecoveryOptions) -> None:
        self.started, stopping = time.monotonic(), options.get("stopping")
        self.rule = with_defaults(stopping, _MOST_STEPS)
        self.callbacks = Solver(callbacks=options.get("callbacks", ())).callbacks
        self.verbose = options.get("verbose", False)
        self._course: list | None = [] if options.get("history") else None
        given = stopping.rules() if stopping else ()
        if any(isinstance(rule, GradientTolerance | ValueChange) for rule in given):
            raise ValueError(
                "a recovery is judged by its certificate, not by a gradient or a change "
                "of value; its stopping takes MaxTime, MaxIterations and StopWhen"
            )
        limited = any(isinstance(rule, MaxTime | MaxIterations) for rule in given)
        self._work_left = np.inf if limited else _SATURATED_WORK
        self.status: Status | None = None
        self.iteration, self.saturated, self.step_work = -1, False, 0

    def follow(self, y: Array, gain: float, units: Array | None = None) -> None:
        """Take the measurements, and what the operator and its rows were divided by."""
        self.y, self.gain, self.units = y, gain, 1.0 if units is None else units
        self.factor = magnitude(y)

    def residual(self, image: Array) -> float:
        """Return ‖image − y‖ in the user's units."""
        return magnitude(self.units * (self.y - image))

    def history(self) -> RecoveryHistory | None:
        """Return the course so far, if it is kept."""
        if self._course is None:
            return None
        return RecoveryHistory(*np.reshape(self._course, (-1, 3)).T)

    def step(self, reached: Callable[[], Iterate]) -> bool:
        """Count a step, and tell whether to stop. Its point is built only on demand."""
        if self.status is not None:
            return True
        self.iteration += 1
        progress: Any = RecoveryProgress(self, reached)
        for callback in self.callbacks:
            callback(progress)
        if self.verbose:
            _print_step(progress)
        if self._course is not None:
            self._course.append((progress.value, progress.residual, progress.seconds))
        self._work_left -= self.saturated * self.step_work
        if self.rule.holds(progress):
            self.status = Status(int(self.rule.reason(progress)))
        elif self._work_left < 0:
            self.status = Status.MAX_ITERATIONS
        return self.status is not None
