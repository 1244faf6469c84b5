"""The only loop over iterations: test, record, drop finished problems, step."""

import contextlib
import itertools
from collections.abc import Callable
from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    all_true,
    any_true,
    concatenate,
    filled,
    finite,
    namespace,
    rows_where,
    scale,
    select,
    smaller,
    take,
)
from manifoldkit.linesearch.ledger import FalseEstimateError, Ledger
from manifoldkit.outcomes import Outcome, Recorder
from manifoldkit.problem import Point, Problem
from manifoldkit.progress import Progress
from manifoldkit.status import Status
from manifoldkit.steppers.base import Stepper
from manifoldkit.stopping import StoppingRule
from manifoldkit.units import evaluate_start

# A power of two. Most solves end sooner, and pay nothing for being watched.
WATCHED_FROM = 32


class Loop(NamedTuple):
    """A solver's settings, and the time at which its solve began."""

    stepper: Stepper
    stopping: StoppingRule
    callbacks: tuple[Callable[[Progress], object], ...]
    history: bool
    started: float

    def run(
        self,
        problem: Problem,
        x: Array,
        index: Array,
        faults: Array,
        rival: Array = None,
    ) -> Outcome:
        """Iterate from the points `x`, with one batch axis or none, until all stop.

        Args:
            problem: The bound problem.
            x: The starts.
            index: Each problem's position in the user's batch.
            faults: The status code of each problem that must not run, else 0.
            rival: Values to beat. A run that plainly will not is abandoned.
        """
        watched = self.history or self.callbacks or self.stopping.needs_values()
        if not (watched or index.ndim) and problem.criterion.offers("gradient_alone"):
            with contextlib.suppress(FalseEstimateError):
                frugal = problem._replace(ledger=Ledger())
                return self._iterate(frugal, x, index, faults, rival)
        return self._iterate(problem, x, index, faults, rival)

    def _iterate(
        self, problem: Problem, x: Array, index: Array, faults: Array, rival: Array
    ) -> Outcome:
        problem, point = evaluate_start(problem, x)
        problem = problem.calibrate(point)
        sound = (faults != 0) | finite(point.value + point.gradient_norm)
        faults = select(sound, faults, filled(faults, int(Status.NOT_FINITE)))
        xp = namespace(index)
        count = index.shape[0] if index.ndim else 1
        running = xp.arange(count, device=index.device)
        recorder = Recorder(count) if self.history else None
        finished, order = [], []
        stalled, memory, previous = filled(sound, False), None, (None, None)
        watch = None

        for iteration in itertools.count():
            progress = Progress(
                iteration, index, stalled, self.started, problem, point, *previous
            )
            if recorder:
                recorder.record(progress, running)
            for callback in self.callbacks:
                callback(progress)
            ruled = self.stopping.holds(progress)
            done = ruled | stalled if iteration else ruled | (faults != 0)
            if rival is not None and iteration:
                done = done | _outpaced(progress, rival)
            if any_true(done):
                outcome = self._outcome(progress, ruled, None if iteration else faults)
                last = all_true(done)
                finished.append(outcome if last else outcome.take(rows_where(done)))
                order.append(running if last else take(running, rows_where(done)))
                if last:
                    break
                rows = rows_where(~done)
                problem = problem.take(rows)
                state = point, memory, index, running, rival, watch
                point, memory, index, running, rival, watch = take(state, rows)
            del progress  # It holds an old point, which may be large.
            previous = point.x, point.value
            point, memory, stalled = self.stepper.step(problem, point, memory)
            if not hasattr(stalled, "ndim"):
                stalled = filled(point.value < 0, stalled)
            if iteration >= WATCHED_FROM:
                watch, idle = _Watch.update(watch, problem, point, iteration)
                if idle is not None and any_true(idle):
                    problem, renewed = _renew_scales(problem, point, idle)
                    stalled = stalled | (idle & ~renewed)

        outcome = concatenate(finished)
        if len(finished) > 1:
            outcome = outcome.take(xp.argsort(concatenate(order)))
        if recorder:
            table = recorder.table()
            outcome = outcome._replace(history=table if index.ndim else table[0])
        return outcome

    def _outcome(self, progress: Progress, ruled: Array, faults: Array) -> Outcome:
        index, (x, value, _, norm, *_) = progress.index, progress.point
        if ledger := progress.problem.ledger:
            value = ledger.final_value(progress.problem, progress.point)
        value, norm = map(progress.problem.in_user_units, (value, norm))
        stalled = filled(index, int(Status.STALLED))
        status = select(ruled, self.stopping.reason(progress), stalled)
        if faults is not None and any_true(faults != 0):
            status = select(faults != 0, faults, status)
            blank = select(faults != 0, filled(value, float("nan")), filled(value, 1))
            x, value, norm = scale(blank, x), blank * value, blank * norm
        return Outcome(x, value, norm, filled(index, progress.iteration), status)


class _Watch(NamedTuple):
    """Finds the problems that only wander in rounding, taking steps to no effect.

    They are those whose value and least gradient stay put while the iterations double.
    """

    value: Array
    least_before: Array
    least: Array

    @staticmethod
    def update(
        watch: "_Watch | None",
        problem: Problem,
        point: Point,
        iteration: int,
    ) -> "tuple[_Watch, Array | None]":
        """Return the next watch and, at each doubling, which problems are idle."""
        norm = point.gradient_norm
        if watch is None:
            return _Watch(point.value, norm, norm), None
        least = smaller(norm, watch.least)
        if iteration.bit_count() > 1:
            return _Watch(watch.value, watch.least_before, least), None
        level = abs(point.value - watch.value) <= problem.noise(point)
        idle = level & (least > 0.9 * watch.least_before)
        return _Watch(point.value, least, least), idle


def _renew_scales(problem: Problem, point: Point, idle: Array) -> tuple[Problem, Array]:
    """Replace the scales of a far start, beside which real progress looks like rounding."""
    here = problem.recalibrate(point)
    renewed = idle & (here.noise(point) < 1e-3 * problem.noise(point))
    length, gradient_scale = select(
        renewed,
        (here.length, here.gradient_scale),
        (problem.length, problem.gradient_scale),
    )
    return problem._replace(length=length, gradient_scale=gradient_scale), renewed


def _outpaced(progress: Progress, rival: Array) -> Array:
    """Tell which runs would not clearly beat their rival in many steps like the last."""
    problem, value = progress.problem, progress.point.value
    rival = rival if problem.unit is None else rival / problem.unit
    margin = 1e-6 * problem.gradient_scale * problem.length
    return (value > rival) & (
        value - 500 * (progress.previous_value - value) > rival - margin
    )
