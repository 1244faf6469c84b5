"""The solver: it lays out a batch, and hands each chunk of it to the loop."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.batching import (
    batch_of,
    common_batch,
    data_of,
    flatten_batch,
    flattened,
    sliced,
)
from manifoldkit._support.seeds import fixed_seed
from manifoldkit.arrays import (
    Array,
    Shape,
    convert_like,
    first_array,
    namespace,
    take,
    tree_map,
)
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.hooks import TunedCriterion, bind, hooks_of, prototype_of
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import as_ambient, batch_shape, count_entries
from manifoldkit.result import History, Result, Status, statuses
from manifoldkit.solver import chunks
from manifoldkit.solver.driver import solve_in_chunks
from manifoldkit.solver.loop import Loop
from manifoldkit.solver.options import (
    RUN_DEFAULTS,
    SETTINGS,
    Callback,
    RunOptions,
    SolverOptions,
    solver_options,
)
from manifoldkit.solver.outcomes import Outcome
from manifoldkit.solver.progress import print_iteration
from manifoldkit.solver.starts import (
    MOST_STARTS,
    Task,
    solve_from_starts,
    starts_at_once,
)
from manifoldkit.solver.stopping import StoppingRule, with_defaults
from manifoldkit.steppers import RetractionStepper, Stepper

if TYPE_CHECKING:
    from manifoldkit.constraints import ArrayConstraint

Constraints: TypeAlias = "ArrayConstraint | Sequence[ArrayConstraint]"
_DEFAULT_STEPPER = RetractionStepper()


def _as_callbacks(callbacks: Any) -> tuple[Callback, ...]:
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
        stepper: How to step; by default L-BFGS with Wolfe steps along retractions,
            unless the criterion is made of residuals or samples.
        stopping: When to stop. `GradientTolerance()` and `MaxIterations()` are added,
            unless the rule has its own.
        callbacks: Functions that get the `Progress` at the start and after each step.
        history: Whether the result keeps the course of the solve.
    """

    stepper: Stepper | None = attrs.field(
        default=None, validator=attrs.validators.optional(validators.part(Stepper))
    )
    stopping: StoppingRule = attrs.field(default=None, converter=with_defaults)
    callbacks: tuple[Callback, ...] = attrs.field(default=(), converter=_as_callbacks)
    history: bool = False

    @solver_options(RunOptions)
    def minimize(
        self,
        criterion: Criterion,
        manifold: Manifold,
        x0: Array | None = None,
        *,
        constraints: Constraints = (),
        **options: Unpack[RunOptions],
    ) -> Result:
        """Minimise `criterion` on `manifold`, as `solve` does."""
        return _solve(self, criterion, manifold, x0, False, constraints, options)

    @solver_options(RunOptions)
    def maximize(
        self,
        criterion: Criterion,
        manifold: Manifold,
        x0: Array | None = None,
        *,
        constraints: Constraints = (),
        **options: Unpack[RunOptions],
    ) -> Result:
        """Maximise `criterion` on `manifold`, as `solve` does."""
        return _solve(self, criterion, manifold, x0, True, constraints, options)

    @solver_options(RunOptions)
    def solve(
        self,
        criterion: Criterion,
        manifold: Manifold,
        x0: Array | None = None,
        *,
        maximize: bool,
        constraints: Constraints = (),
        **options: Unpack[RunOptions],
    ) -> Result:
        """Optimise each problem of the batch that the parts and `x0` broadcast to.

        Args:
            criterion: What is optimised.
            manifold: Where the points live.
            x0: The starts, which are brought onto the manifold. By default the
                criterion's own, or random ones.
            maximize: Whether to maximise.
            constraints: Each `Inequality` and `Equality` that the points must meet.
            **options: The `RunOptions`.

        Raises:
            ValueError: The parts do not fit, or a single problem cannot be started. In
                a batch, such a problem gets a status instead.
        """
        return _solve(self, criterion, manifold, x0, maximize, constraints, options)


_DEFAULT = Solver()


@solver_options()
def minimize(
    criterion: Criterion,
    manifold: Manifold,
    x0: Array | None = None,
    *,
    constraints: Constraints = (),
    **options: Unpack[SolverOptions],
) -> Result:
    """Minimise `criterion` on `manifold`, from `x0` or a start of the solver's choice.

    The options are the settings of `Solver`, and those of its `solve`.
    """
    return _solve(
        _solver(options), criterion, manifold, x0, False, constraints, options
    )


@solver_options()
def maximize(
    criterion: Criterion,
    manifold: Manifold,
    x0: Array | None = None,
    *,
    constraints: Constraints = (),
    **options: Unpack[SolverOptions],
) -> Result:
    """Maximise `criterion` on `manifold`; all else is as in `minimize`."""
    return _solve(_solver(options), criterion, manifold, x0, True, constraints, options)


def _solver(options: Any) -> Solver:
    settings = {name: options[name] for name in SETTINGS if name in options}
    return Solver(**settings) if settings else _DEFAULT


def _solve(
    solver: Solver,
    criterion: Criterion,
    manifold: Manifold,
    x0: Array | None,
    maximize: bool,
    constraints: Constraints,
    options: RunOptions,
) -> Result:
    options = RUN_DEFAULTS | options
    started, starts, n_jobs = time.monotonic(), options["starts"], options["n_jobs"]
    validators.check_part("criterion", criterion, Criterion)
    validators.check_part("manifold", manifold, Manifold)
    validators.check_count("starts", starts, most=MOST_STARTS)
    chunks.check_jobs(n_jobs)
    kind = Loop
    if constraints:
        from manifoldkit.constraints.lagrangian import Lagrangian
        from manifoldkit.constraints.rounds import ConstrainedLoop

        criterion, kind = (
            Lagrangian.of(criterion, constraints, maximize),
            ConstrainedLoop,
        )
    batch, x0, model = _lay_out(criterion, manifold, x0)
    seed = fixed_seed(options["rng"])
    task = Task(criterion, manifold, maximize, x0, model, seed, starts)
    stepper = solver.stepper
    if isinstance(criterion, TunedCriterion):
        stepper = criterion.stepper(stepper, seed)
    callbacks = solver.callbacks + (print_iteration,) * bool(options["verbose"])
    settings = solver.stopping, callbacks, solver.history, started
    loop = kind(stepper or _DEFAULT_STEPPER, *settings)
    if batch:
        if n_jobs is None and (
            loop.callbacks or not getattr(criterion, "thread_safe", 1)
        ):
            n_jobs = 1
        return _solve_batch(loop, task, batch, n_jobs, options["progress"])
    outcome = solve_from_starts(loop, task)
    if (status := Status(int(outcome.status))).failed:
        raise ValueError(status.message)
    return as_result(outcome, batch, time.monotonic() - started)


def _lay_out(
    criterion: Criterion, manifold: Manifold, x0: Array | None
) -> tuple[Shape, Array | None, Array | None]:
    """Return the batch shape, the flat starts, and an array for points to be like."""
    shapes = [batch_of(criterion), batch_of(manifold)]
    batch = common_batch(shapes, "the criterion and the manifold")
    if (model := prototype_of(criterion)) is None:
        model = prototype_of(manifold)
    if x0 is None:
        return batch, None, model
    x0 = as_ambient(manifold, x0, "the start x0")
    own = batch_shape(manifold, x0)
    batch = common_batch([batch, own], "the criterion and the start x0")
    if batch:
        x0 = tree_map(lambda x: flatten_batch(x, x.ndim - len(own), batch), x0)
    x0 = convert_like(x0, x0 if model is None else model)
    return batch, x0, first_array(x0)


def _solve_batch(
    loop: Loop, task: Task, batch: Shape, n_jobs: int | None, progress: bool
) -> Result:
    def present(outcome: Outcome) -> Result:
        return as_result(outcome, batch, time.monotonic() - loop.started)

    criterion, manifold = (
        flattened(task.criterion, batch),
        flattened(task.manifold, batch),
    )
    task, count = (
        task._replace(criterion=criterion, manifold=manifold),
        math.prod(batch),
    )
    if count == 0:
        return present(_empty_outcome(task, loop.history))
    # Data are read but seldom copied, so they weigh less than a point's many vectors.
    data = sum(
        math.prod(a.shape[1:]) for a, ndim in data_of(criterion) if a.ndim > ndim
    )
    entries = max(count_entries(manifold.shape), data // 16)
    entries *= starts_at_once(manifold, task.starts)
    parts, workers = chunks.plan(count, entries, task.model, n_jobs)

    def chunk(rows: slice) -> tuple[Loop, Task]:
        return loop, task._replace(
            criterion=sliced(criterion, rows),
            manifold=sliced(manifold, rows),
            x0=take(task.x0, rows),
            rows=rows,
        )

    return solve_in_chunks(solve_from_starts, chunk, parts, workers, present, progress)


def _empty_outcome(task: Task, history: bool) -> Outcome:
    x = task.manifold.random_point(np.random.default_rng(0), (0,))
    x = convert_like(x, x if task.model is None else task.model)
    xp, device = namespace(x), first_array(x).device
    numbers = convert_like(np.empty(0), x)
    counts = xp.empty(0, dtype=xp.int64, device=device)
    bounded = hooks_of(bind(task.criterion, task.manifold)[0]).upper_bound
    table = np.empty((0, 1, 3)) if history else None
    bound = numbers if bounded else None
    return Outcome(x, numbers, numbers, counts, counts, table, bound, counts)


def as_result(outcome: Outcome, batch: Shape, seconds: float) -> Result:
    """Return the outcome of a flat batch as users get it."""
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
        value=outcome.value,
        gradient_norm=outcome.gradient_norm,
        iterations=outcome.iterations,
        status=statuses(outcome.status),
        converged=outcome.status == int(Status.CONVERGED),
        upper_bound=outcome.upper_bound,
        history=history,
        seconds=seconds,
        evaluations=outcome.evaluations,
        violation=outcome.violation,
        multipliers=outcome.multipliers,
    )
