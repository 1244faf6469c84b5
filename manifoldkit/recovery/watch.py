"""Stopping rules and callbacks for a recovery, whichever method takes the steps."""

import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from manifoldkit.recovery.model import Iterate
from manifoldkit.recovery.vectors import Array, magnitude
from manifoldkit.result import Status
from manifoldkit.solver.solving import Solver
from manifoldkit.solver.stopping import (
    GradientTolerance,
    MaxIterations,
    MaxTime,
    StoppingRule,
    ValueChange,
    with_defaults,
)

# Several times what the exact ℓ1 fit of a photograph takes.
_MOST_STEPS = MaxIterations(50_000)
# An answer that merely interpolates is seldom worth a longer wait.
_SATURATED_SECONDS = 20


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


RecoveryCallback: TypeAlias = Callable[[RecoveryProgress], object]
Callbacks: TypeAlias = RecoveryCallback | Sequence[RecoveryCallback]


class Watch:
    """Counts the steps of one recovery, and says when to stop.

    Attributes:
        status: Why it must stop, or None while it may go on.
        saturated: Whether the answer has a free number for each measurement.
        factor: What the methods' points are multiplied by, for their images to fit y.
    """

    def __init__(self, stopping: StoppingRule | None, callbacks: Callbacks) -> None:
        self.started = time.monotonic()
        self.rule = with_defaults(stopping, _MOST_STEPS)
        self.callbacks = Solver(callbacks=callbacks).callbacks
        given = stopping.rules() if stopping else ()
        if any(isinstance(rule, GradientTolerance | ValueChange) for rule in given):
            raise ValueError(
                "a recovery is judged by its certificate, not by a gradient or a change "
                "of value; its stopping takes MaxTime, MaxIterations and StopWhen"
            )
        limited = any(isinstance(rule, MaxTime | MaxIterations) for rule in given)
        self.patience = np.inf if limited else _SATURATED_SECONDS
        self.status: Status | None = None
        self.iteration, self.saturated = -1, False

    def follow(self, y: Array, gain: float, units: Array | None = None) -> None:
        """Take the measurements, and what the operator and its rows were divided by."""
        self.y, self.gain, self.units = y, gain, 1.0 if units is None else units
        self.factor = magnitude(y)

    def residual(self, image: Array) -> float:
        """Return ‖image − y‖ in the user's units."""
        return magnitude(self.units * (self.y - image))

    def step(self, reached: Callable[[], Iterate]) -> bool:
        """Count a step, and tell whether to stop. Its point is built only on demand."""
        if self.status is not None:
            return True
        self.iteration += 1
        progress: Any = RecoveryProgress(self, reached)
        for callback in self.callbacks:
            callback(progress)
        if self.rule.holds(progress):
            self.status = Status(int(self.rule.reason(progress)))
        elif self.saturated and progress.seconds > self.patience:
            self.status = Status.MAX_TIME
        return self.status is not None
