"""The solver: it lays out a batch, picks the starts, and runs the loop on each chunk."""

import math
import time
from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from manifoldkit import chunks, validators
from manifoldkit.arrays import (
    Array,
    Seed,
    Shape,
    convert_like,
    detached,
    first_array,
    namespace,
    take,
    tree_map,
)
from manifoldkit.criteria.base import Criterion, common_batch, flatten_batch
from manifoldkit.loop import Loop
from manifoldkit.manifolds.base import Manifold
from manifoldkit.outcomes import Outcome, gather
from manifoldkit.progress import Progress
from manifoldkit.result import History, Result, statuses
from manifoldkit.starts import solve_from_starts
from manifoldkit.status import Status
from manifoldkit.steppers import RetractionStepper, Stepper
from manifoldkit.stopping import StoppingRule, with_defaults


def _as_callbacks(callbacks: Any) -> tuple[Callable[[Progress], object], ...]:
    listed = tuple(callbacks) if isinstance(callbacks, list | tuple) else (callbacks,)
    if not all(map(callable, listed)):
        raise TypeError(
            "callbacks must be a function of the progress, or a list of them"
        )
    return listed


@attrs.frozen(eq=False)
class Solver:
    """Optimises each problem of a batch until it stops on its own.

    Attributes:
        stepper: How to step; by default L-BFGS with Wolfe steps along retractions.
        stopping: When to stop. `GradientTolerance()` and `MaxIterations()` are added,
            unless the rule has its own.
        callbacks: Functions that get the `Progress` at the start and after each step.
        history: Whether the result keeps the course of the solve.
    """

    stepper: Stepper = attrs.field(
        factory=RetractionStepper, validator=validators.part(Stepper)
    )
    stopping: StoppingRule = attrs.field(default=None, converter=with_defaults)
    callbacks: tuple[Callable[[Progress], object], ...] = attrs.field(
        default=(), converter=_as_callbacks
    )
    history: bool = False

    def minimize(
        self, criterion: Criterion, manifold: Manifold, x0: Any = None, **options: Any
    ) -> Result:
        """Minimise `criterion` on `manifold`; the options are those of `solve`."""
        return self.solve(criterion, manifold, x0, maximize=False, **options)

    def maximize(
        self, criterion: Criterion, manifold: Manifold, x0: Any = None, **options: Any
    ) -> Result:
        """Maximise `criterion` on `manifold`; the options are those of `solve`."""
        return self.solve(criterion, manifold, x0, maximize=True, **options)

    def solve(
        self,
        criterion: Criterion,
        manifold: Manifold,
        x0: Any = None,
        *,
        maximize: bool,
        rng: Seed = 0,
        starts: int = 1,
        n_jobs: int | None = None,
    ) -> Result:
        """Optimise each problem of the batch that `criterion` and `x0` broadcast to.

        Args:
            criterion: What is optimised.
            manifold: Where the points live.
            x0: The starts, which are brought onto the manifold. By default the
                criterion's own, or random ones.
            maximize: Whether to maximise.
            rng: The seed or generator of random starts.
            starts: How many starts each problem gets, of which the best outcome is
                returned. All but the first are random.
            n_jobs: How many cores share a batch; -1 is all. By default all for a large
                batch, unless there are callbacks or plain functions, which may not be
                safe in threads.

        Raises:
            ValueError: The parts do not fit, or a single problem cannot be started. In
                a batch, such a problem gets a status instead.
        """
        started = time.monotonic()
        validators.check_part("criterion", criterion, Criterion)
        validators.check_part("manifold", manifold, Manifold)
        validators.check_count("starts", starts)
        chunks.check_jobs(n_jobs)
        batch, x0, extra = _lay_out(criterion, manifold, x0, rng, starts)
        loop = Loop(self.stepper, self.stopping, self.callbacks, self.history, started)
        if batch:
            if n_jobs is None and (self.callbacks or not criterion.thread_safe):
                n_jobs = 1
            problems = criterion.flatten(batch), manifold, maximize
            outcome = _solve_batch(loop, *problems, x0, extra, batch, starts, n_jobs)
        else:
            outcome = solve_from_starts(loop, criterion, manifold, maximize, x0, extra)
            if (status := Status(int(outcome.status))).failed:
                raise ValueError(status.message)
        return _result(outcome, batch, maximize, time.monotonic() - started)


def _lay_out(
    criterion: Criterion, manifold: Manifold, x0: Any, rng: Seed, starts: int
) -> tuple[Shape, Array | None, Array | None]:
    """Return the batch shape, the flat first starts, and the flat extra starts.

    All randomness is drawn here, so the answers do not depend on the chunks.
    """
    batch, model = criterion.batch_shape, criterion.prototype
    if x0 is not None:
        x0 = tree_map(detached, manifold.as_ambient(x0, "the start x0"))
        own = manifold.batch_shape(x0)
        batch = common_batch([batch, own], "the criterion and the start x0")
        if batch:
            x0 = tree_map(lambda x: flatten_batch(x, x.ndim - len(own), batch), x0)
    flat = (math.prod(batch),) if batch else ()
    draws_first = x0 is None and (0 in batch or not criterion.offers("start"))
    generator = np.random.default_rng(rng) if draws_first or starts > 1 else None
    if draws_first:
        x0 = manifold.random_point(generator, flat)
    extra = (
        manifold.random_point(generator, (*flat, starts - 1)) if starts > 1 else None
    )
    if model is None:
        model = x0
    if model is not None:
        x0, extra = convert_like((x0, extra), model)
    return batch, x0, extra


def _solve_batch(
    loop: Loop,
    criterion: Criterion,
    manifold: Manifold,
    maximize: bool,
    x0: Array | None,
    extra: Array | None,
    batch: Shape,
    starts: int,
    n_jobs: int | None,
) -> Outcome:
    count = math.prod(batch)
    if count == 0:
        return _empty_outcome(criterion.bind(manifold)[0], x0, loop.history)
    model = criterion.prototype if x0 is None else first_array(x0)
    # Data are read but seldom copied, so they weigh less than a point's many vectors.
    data = sum(math.prod(a.shape[1:]) for a, ndim in criterion.data() if a.ndim > ndim)
    entries = starts * max(_entries(manifold.shape), data // 16)
    parts, workers = chunks.plan(count, entries, model, n_jobs)
    tasks = (
        (loop, criterion.take(rows), manifold, maximize, *take((x0, extra), rows), rows)
        for rows in parts
    )
    return gather(chunks.run_chunks(solve_from_starts, tasks, workers), parts)


def _entries(shape: tuple) -> int:
    """Count the entries of a point, whose shape is a tuple of shapes on a product."""
    if shape and isinstance(shape[0], tuple):
        return sum(map(_entries, shape))
    return math.prod(shape)


def _empty_outcome(criterion: Criterion, x: Array, history: bool) -> Outcome:
    model = first_array(x)
    xp = namespace(model)
    numbers = convert_like(np.empty(0), model)
    counts = xp.empty(0, dtype=xp.int64, device=model.device)
    bound = numbers if criterion.offers("upper_bound") else None
    table = np.empty((0, 1, 3)) if history else None
    return Outcome(x, numbers, numbers, counts, counts, table, bound)


def _result(outcome: Outcome, batch: Shape, maximize: bool, seconds: float) -> Result:
    if len(batch) > 1:
        outcome = tree_map(
            lambda x: namespace(x).reshape(x, (*batch, *x.shape[1:])), outcome
        )
    history = None
    if outcome.history is not None:
        history = History(*np.moveaxis(outcome.history, (-1, -2), (0, 1)))
        if not batch:
            history = History(*(row[: int(outcome.iterations) + 1] for row in history))
    return Result(
        x=outcome.x,
        value=-outcome.value if maximize else outcome.value,
        gradient_norm=outcome.gradient_norm,
        iterations=outcome.iterations,
        status=statuses(outcome.status),
        converged=outcome.status == int(Status.CONVERGED),
        upper_bound=outcome.upper_bound,
        history=history,
        seconds=seconds,
    )


def minimize(
    criterion: Criterion, manifold: Manifold, x0: Any = None, **options: Any
) -> Result:
    """Minimise with the default solver.

    The options are the settings of `Solver` (`stepper`, `stopping`, `callbacks`,
    `history`) and those of `Solver.solve` (`rng`, `starts`, `n_jobs`).
    """
    return _solver(options).minimize(criterion, manifold, x0, **options)


def maximize(
    criterion: Criterion, manifold: Manifold, x0: Any = None, **options: Any
) -> Result:
    """Maximise with the default solver; the options are those of `minimize`."""
    return _solver(options).maximize(criterion, manifold, x0, **options)


_DEFAULT = Solver()


def _solver(options: dict[str, Any]) -> Solver:
    """Remove the solver's own settings from `options`, and return that solver."""
    settings = {
        field.name: options.pop(field.name)
        for field in attrs.fields(Solver)
        if field.name in options
    }
    return Solver(**settings) if settings else _DEFAULT
