"""Solving one chunk from all its starts, and keeping each problem's best outcome."""

from typing import NamedTuple

import numpy as np

from manifoldkit._support.batching import data_of, flatten_batch, sliced
from manifoldkit._support.overrides import wholly_built_in
from manifoldkit._support.seeds import start_generator
from manifoldkit.arrays import (
    Array,
    Shape,
    ambient_norm,
    concatenate,
    convert_like,
    epsilon,
    filled,
    finite,
    first_array,
    namespace,
    select,
    take,
    to_numpy,
    tree_map,
)
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.hooks import TunedCriterion, bind, decode, hooks_of
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import (
    batch_shape,
    count_entries,
    drawn_on_each,
    mirror_images,
)
from manifoldkit.manifolds.stand_in import as_components
from manifoldkit.manifolds.traits import working_form
from manifoldkit.problem import Problem, Tally, pose, problems_at
from manifoldkit.result import Status
from manifoldkit.solver.chunks import CHUNK_ENTRIES
from manifoldkit.solver.loop import Loop, in_order
from manifoldkit.solver.outcomes import Outcome, best_of, join
from manifoldkit.solver.shrinking import shrunk

# Each start takes a solve's time, so more are surely a slip.
MOST_STARTS = 10**7


class Task(NamedTuple):
    """A single problem, or the problems at `rows` of the user's flat batch.

    Attributes:
        x0: The user's starts, if any.
        model: An array whose library, device and precision random starts take, if any.
        seed: That of the random starts. All problems get the same ones, so that no
            answer depends on the batch around it.
    """

    criterion: Criterion
    manifold: Manifold
    maximize: bool
    x0: Array | None
    model: Array | None
    seed: int
    starts: int
    rows: slice | None = None


def starts_at_once(manifold: Manifold, starts: int) -> int:
    """Return how many of a problem's starts run side by side."""
    return min(starts, max(2, CHUNK_ENTRIES // count_entries(manifold.shape)))


# Trial points may leave a criterion's domain. That shows as NaN, and is handled.
@np.errstate(all="ignore")
def solve_from_starts(loop: Loop, task: Task) -> Outcome:
    """Solve each problem from its first start and its further ones."""
    criterion, manifold = bind(task.criterion, task.manifold)
    if isinstance(criterion, TunedCriterion):
        criterion = criterion.aimed(task.maximize)
    hooks, rows, given = hooks_of(criterion), task.rows, task.x0 is not None
    # Only parts that never look inside a tangent can take it in other coordinates.
    opaque = not (hooks.riemannian or hooks.precondition)
    working = working_form(manifold, opaque and wholly_built_in(loop.stepper))
    x = _first_start(task, criterion, manifold)
    xp, device = namespace(x), first_array(x).device
    if rows is None:
        index = own = xp.zeros((), dtype=xp.int64, device=device)[()]
    else:
        index = xp.arange(rows.start, rows.stop, dtype=xp.int64, device=device)
        own = index - rows.start
    tally = Tally(own, [])
    problem = pose(criterion, working, task.maximize)._replace(tally=tally)
    faults = _faults(criterion, manifold, x, index)
    if not (given or hooks.start):
        x = shrunk(problem, x)

    if task.starts == 1:
        finished: list[tuple[Array, Outcome]] = []
        try:
            outcome = loop.run(problem, x, index, faults, given, finished=finished)
        except BaseException as error:
            final = given or not (hooks.further_starts or mirror_images(manifold, x))
            if finished and rows and final:
                places, early = in_order(finished)
                early = _decoded(sliced(criterion, places), early)
                vars(error)["salvaged"] = rows.start + to_numpy(places), early
            raise
    else:
        outcome = _run_many(loop, problem, task, manifold, x, index, faults)
    if not (given or hooks.start):
        for i in range(len(mirror_images(manifold, x))):
            image = mirror_images(manifold, outcome.x)[i]
            outcome = _better(
                problem, outcome, loop.run(problem, image, index, faults, True)
            )
    if hooks.further_starts and not given:
        outcome = _challenge(loop, problem, task.maximize, outcome, index)
    bound = criterion.upper_bound(manifold) if hooks.upper_bound else None
    return _decoded(criterion, outcome)._replace(
        upper_bound=None if bound is None else bound + 0 * outcome.value,
        evaluations=_evaluations(tally),
    )


def _decoded(criterion: Criterion, outcome: Outcome) -> Outcome:
    """Return an outcome in the user's coordinates and precision."""
    x, numbers = decode(criterion, outcome.x), (outcome.value, outcome.gradient_norm)
    value, norm = (
        numbers if epsilon(x) == epsilon(numbers) else convert_like(numbers, x)
    )
    return outcome._replace(x=x, value=value, gradient_norm=norm)


def _first_start(task: Task, criterion: Criterion, manifold: Manifold) -> Array:
    """Return the user's start, or the bound criterion's own, or a random one."""
    batch = () if task.rows is None else (task.rows.stop - task.rows.start,)
    if task.x0 is not None:
        x = as_components(task.manifold.nearest_point(task.x0))
    elif hooks_of(criterion).start:
        return _spread(manifold, criterion.start(manifold, task.maximize), batch)
    else:
        x = _spread(task.manifold, _draw(task, task.manifold, 0, ()), batch)
    if isinstance(criterion, TunedCriterion):
        return criterion.repair_start(manifold, criterion.encode(x))
    return x


def _spread(manifold: Manifold, x: Array, batch: Shape) -> Array:
    if not batch or (own := batch_shape(manifold, x)) == batch:
        return x
    return tree_map(lambda a: 1 * flatten_batch(a, a.ndim - len(own), batch), x)


def _draw(task: Task, manifold: Manifold, stream: int, shape: Shape) -> Array:
    """Draw points of the batch shape `shape`, after the axis of the manifold's own data."""

    def draw(manifold: Manifold) -> Array:
        return manifold.random_point(start_generator(task.seed, stream), shape)

    x = drawn_on_each(manifold, draw)
    return x if task.model is None else convert_like(x, task.model)


def _faults(criterion: Criterion, manifold: Manifold, x: Array, index: Array) -> Array:
    usable = finite(ambient_norm(x, index.ndim))
    faults = select(usable, filled(index, 0), filled(index, int(Status.BAD_START)))
    for array, ndim in data_of(manifold):
        size = convert_like(ambient_norm(array, array.ndim - ndim), x)
        blame = filled(index, int(Status.BAD_DATA))
        faults = select(usable | finite(size), faults, blame)
    known = criterion.faults(manifold)
    if known is None:
        return faults
    known = known + filled(index, 0)
    return select(known != 0, known, faults)


def _run_many(
    loop: Loop,
    problem: Problem,
    task: Task,
    manifold: Manifold,
    x: Array,
    index: Array,
    faults: Array,
) -> Outcome:
    """Run the first starts and the random ones, as many at a time as fit in a chunk."""
    xp, single = namespace(index), index.ndim == 0
    best: Array = None
    if single:
        x, index, faults = tree_map(lambda a: a[None, ...], (x, index, faults))
    count, size = index.shape[0], starts_at_once(manifold, task.starts)
    for first in range(0, task.starts, size):
        drawn = min(first + size, task.starts) - max(first, 1)
        # Random points need no encoding, but may need the bound manifold's shape.
        points = tree_map(
            lambda a, b, batch=(count, drawn): flatten_batch(a, b.ndim - 1, batch),
            convert_like(_draw(task, manifold, 1 + first // size, (drawn,)), x),
            x,
        )
        owners = np.repeat(np.arange(count), drawn)
        if drawn:
            rows = xp.asarray(owners, device=index.device)
            points = shrunk(_copies(problem, rows), points)
        if not first:
            points, owners = concatenate([x, points]), np.r_[np.arange(count), owners]
        rows = xp.asarray(owners, device=index.device)
        given = task.x0 is not None and not first
        places, codes = take((index, faults), rows)
        runs = loop.run(_copies(problem, rows), points, places, codes, given)
        if best is not None:
            runs, owners = join([best, runs]), np.r_[np.arange(count), owners]
        best = best_of(runs, owners, problem.factor)
    return best.first() if single else best


def _copies(problem: Problem, rows: Array) -> Problem:
    """Return the problem of each row, of a flat batch or of a single problem."""
    tally = problem.tally
    return problems_at(problem, rows)._replace(
        tally=tally and tally._replace(rows=rows)
    )


def _challenge(
    loop: Loop, problem: Problem, maximize: bool, outcome: Outcome, index: Array
) -> Outcome:
    """Run the criterion's further starts, each only while it might still win."""
    further = problem.criterion.further_starts(
        problem.manifold, maximize, outcome.x, outcome.value
    )
    if further is None:
        return outcome
    rows, x = further
    if index.ndim == 0 and rows.shape[0] == 1:
        # Without a batch axis, each step costs about half.
        x = tree_map(lambda a: a[0, ...], x)
        run = loop.run(problem, x, index, filled(index, 0), rival=outcome.value)
        return _better(problem, outcome, run)
    first = outcome.as_batch()
    places = take(index if index.ndim else index[None], rows)
    rival = take(first.value, rows)
    runs = loop.run(_copies(problem, rows), x, places, filled(places, 0), rival=rival)
    owners = np.r_[np.arange(first.value.shape[0]), to_numpy(rows)]
    best = best_of(join([first, runs]), owners, problem.factor)
    return best if index.ndim else best.first()


def _better(problem: Problem, first: Outcome, second: Outcome) -> Outcome:
    """Return the better of two outcomes of each problem."""
    both = join([first.as_batch(), second.as_batch()])
    count = both.value.shape[0] // 2
    best = best_of(both, np.arange(2 * count) % count, problem.factor)
    return best if first.value.ndim else best.first()


def _evaluations(tally: Tally) -> Array:
    own, evaluated = tally
    if not own.ndim:
        return own + sum(rows.shape[0] if rows.ndim else 1 for rows in evaluated)
    counts = np.bincount(to_numpy(concatenate(evaluated)), minlength=own.shape[0])
    return namespace(own).asarray(counts, device=own.device)
