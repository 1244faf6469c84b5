"""The only loop over iterations: judge, record, drop finished problems, step."""

import itertools
import math
import threading
from contextvars import ContextVar
from typing import NamedTuple

from manifoldkit.arrays import (
    Array,
    Tree,
    all_true,
    any_true,
    concatenate,
    filled,
    finite,
    namespace,
    put,
    rows_where,
    scale,
    select,
    take,
)
from manifoldkit.problem import Point, Problem, as_estimate, on_rows, problems_at
from manifoldkit.result import Status
from manifoldkit.solver.convergence import Judge, Verdict
from manifoldkit.solver.doubt import Previous
from manifoldkit.solver.options import Callback
from manifoldkit.solver.outcomes import Outcome, Recorder
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.scales import evaluate_start
from manifoldkit.solver.stopping import StoppingRule
from manifoldkit.steppers.stepper import Stepper

# Set in the threads of a batch, so that it reaches the solves nested in a chunk too.
CANCELLED: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class CancelledError(Exception):
    """Ends a worker's solve, because another part of the batch has raised."""


class Loop(NamedTuple):
    """A solver's settings, and the time at which its solve began."""

    stepper: Stepper
    stopping: StoppingRule
    callbacks: tuple[Callback, ...]
    history: bool
    started: float

    def run(
        self,
        problem: Problem,
        x: Array,
        index: Array,
        faults: Array,
        chosen: bool = False,
        rival: Array = None,
        finished: list[tuple[Array, Outcome]] | None = None,
    ) -> Outcome:
        """Iterate from the points `x`, with one batch axis or none, until all stop.

        Args:
            problem: The bound problem.
            x: The starts.
            index: Each problem's position in the user's batch.
            faults: The status code of each problem that must not run, else 0.
            chosen: The starts are neither random nor the criterion's own.
            rival: The criterion's values to beat. A run that plainly will not ends.
            finished: Gets the positions and outcomes of problems as they stop.
        """
        whole, opening = problem.criterion, self.stepper._opening(problem)
        problem, point = evaluate_start(opening, x)
        sound = (faults != 0) | finite(point.value + point.gradient_norm)
        faults = select(sound, faults, filled(faults, int(Status.NOT_FINITE)))
        judge = Judge.at_start(
            problem, point, self.stepper, self.stopping, chosen, faults
        )
        if opening.criterion is not whole:
            problem = problem._replace(criterion=whole)
            point = as_estimate(point)
        xp, count = namespace(index), index.shape[0] if index.ndim else 1
        running = xp.arange(count, device=index.device)
        recorder = Recorder(count) if self.history else None
        finished, cancelled = [] if finished is None else finished, CANCELLED.get()
        # The stepper's memory has a row for each problem that is `stepping`.
        stepping, stalled = filled(sound, True), filled(sound, False)
        memory = previous = None
        modelled = self.stepper._remaining(None) is not None

        for iteration in itertools.count():
            if cancelled and cancelled.is_set():
                raise CancelledError
            left = self._remaining(point, memory, stepping) if modelled else None
            judge, verdict = judge.examine(
                problem, point, previous, stalled, left, iteration
            )
            before: Array = previous and previous.value
            if verdict.ended is not None:
                before = _as_if_stepped(before, point.value, verdict)
            progress = Progress(
                iteration,
                index,
                verdict.converged,
                self.started,
                problem,
                point,
                before,
            )
            if recorder:
                recorder.record(progress, running)
            for callback in self.callbacks:
                callback(progress)
            ruled = self.stopping.holds(progress)
            done = ruled if verdict.ended is None else ruled | (verdict.ended != 0)
            if rival is not None and iteration:
                done = done | _outpaced(progress, rival)
            improved, better = verdict.improved, verdict.better
            if some_done := any_true(done):
                outcome, last = (
                    self._outcome(progress, ruled, verdict.ended),
                    all_true(done),
                )
                if last:
                    finished.append((running, outcome))
                    break
                rows = rows_where(done)
                finished.append((take(running, rows), outcome.take(rows)))
            if some_done or better is not None:
                staying = stepping & ~done if better is None else ~(improved | done)
                if index.ndim:
                    memory = take(memory, rows_where(staying[stepping]))
                stepping = staying
            if some_done:
                rows = rows_where(~done)
                problem = problems_at(problem, rows)
                state = point, better, judge, stepping, index, running, rival
                point, better, judge, stepping, index, running, rival = take(
                    state, rows
                )
            del progress, verdict  # They hold old points, which may be large.
            previous = Previous(point.x, point.value, point.gradient)
            if better is None:
                point, memory, stalled = self._step(problem, point, memory)
            else:
                point, memory, stalled = self._step_some(
                    problem, better, memory, stepping
                )

        _, outcome = in_order(finished)
        if recorder:
            table = recorder.table()
            outcome = outcome._replace(history=table if index.ndim else table[0])
        return outcome

    def _step(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Point, Tree, Array]:
        point, memory, stalled = self.stepper.step(problem, point, memory)
        if not hasattr(stalled, "ndim"):
            stalled = filled(point.value < 0, stalled)
        return point, memory, stalled

    def _step_some(
        self, problem: Problem, point: Point, memory: Tree, stepping: Array
    ) -> tuple[Point, Tree, Array]:
        """Step the problems that the judge has not moved itself."""
        if not any_true(stepping):
            return point, None, stepping
        rows = rows_where(stepping)
        end, memory, stalled = self._step(
            problems_at(problem, rows), take(point, rows), memory
        )
        return put(point, stepping, end), memory, put(stepping, stepping, stalled)

    def _remaining(self, point: Point, memory: Tree, stepping: Array) -> Array | None:
        share = self.stepper._remaining(memory)
        if memory is not None and all_true(stepping):
            return share
        unknown = filled(point.value, float("inf"))
        return unknown if memory is None else put(unknown, stepping, share)

    def _outcome(self, progress: Progress, ruled: Array, ended: Array) -> Outcome:
        index, x = progress.index, progress.point.x
        status = select(
            ruled, self.stopping.reason(progress), filled(index, int(Status.STALLED))
        )
        point = progress.point
        if not all_true(known := point.gradient_norm >= 0):
            done = ruled if ended is None else ruled | (ended != 0)
            estimated = done & ~known & finite(point.value)
            point = on_rows(estimated, Problem.evaluate, point, progress.problem, x)
            progress = progress._replace(point=point)
            ended = filled(index, 0) if ended is None else ended
            lost = estimated & (ended == 0) & ~finite(point.value)
            ended = select(lost, filled(index, int(Status.BAD_DATA)), ended)
        value, norm = progress.value, progress.gradient_norm
        if ended is not None:
            plain = (ended == 0) | (ended == int(Status.STALLED))
            status = select(plain, status, ended)
            failed = ~plain & (ended != int(Status.UNBOUNDED))
            if any_true(failed):
                blank = select(failed, filled(value, float("nan")), filled(value, 1))
                x, value, norm = scale(blank, x), blank * value, blank * norm
        return Outcome(x, value, norm, filled(index, progress.iteration), status)


def in_order(finished: list[tuple[Array, Outcome]]) -> tuple[Array, Outcome]:
    """Return the positions and outcomes that a run has collected, as a sorted batch."""
    places, outcome = concatenate(finished)
    if len(finished) == 1:
        return places, outcome
    order = namespace(places).argsort(places)
    return take(places, order), outcome.take(order)


def _as_if_stepped(before: Array | None, value: Array, verdict: Verdict) -> Array:
    """Let a rule see that a further step would leave a converged value as it is."""
    final = verdict.converged & (verdict.ended == int(Status.STALLED))
    if not any_true(final):
        return before
    return select(final, value, filled(value, math.nan) if before is None else before)


def _outpaced(progress: Progress, rival: Array) -> Array:
    """Tell which runs would not clearly beat their rival in 50 steps like the last."""
    problem, value = progress.problem, progress.point.value
    rival, margin = (
        problem.factor * rival,
        1e-5 * problem.gradient_scale * problem.length,
    )
    return (value > rival) & (
        value - 50 * (progress.previous_value - value) > rival - margin
    )
