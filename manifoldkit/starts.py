"""Solving one chunk from all its starts, and keeping each problem's best outcome."""

import numpy as np

from manifoldkit.arrays import (
    Array,
    ambient_norm,
    concatenate,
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
from manifoldkit.criteria.base import Criterion, flatten_batch
from manifoldkit.loop import Loop
from manifoldkit.manifolds.base import Manifold
from manifoldkit.outcomes import Outcome, best_of, join
from manifoldkit.problem import Problem
from manifoldkit.status import Status


# Trial points may leave a criterion's domain. That shows as NaN, and is handled.
@np.errstate(all="ignore")
def solve_from_starts(
    loop: Loop,
    criterion: Criterion,
    manifold: Manifold,
    maximize: bool,
    x0: Array | None,
    extra: Array | None,
    rows: slice | None = None,
) -> Outcome:
    """Solve a single problem, or the problems at `rows` of the user's flat batch.

    `x0` holds the first starts, or None for the criterion's own. `extra` holds further
    ones, along an axis after the batch's.
    """
    criterion, bound = criterion.bind(manifold)
    gives_tangents = criterion.riemannian or criterion.offers("precondition")
    working = bound if gives_tangents else bound.intrinsic()
    problem = Problem(criterion, working, maximize)
    if x0 is None:
        x = criterion.start(bound, maximize)
        if rows is not None:
            count, ndim = rows.stop - rows.start, len(bound.batch_shape(x))
            x = tree_map(lambda a: flatten_batch(a, a.ndim - ndim, (count,)), x)
    else:
        x = criterion.repair_start(bound, criterion.encode(manifold.nearest_point(x0)))
    model = first_array(x)
    xp = namespace(model)
    if rows is None:
        index = xp.zeros((), dtype=xp.int64, device=model.device)[()]
    else:
        index = xp.arange(rows.start, rows.stop, dtype=xp.int64, device=model.device)
    faults = _faults(criterion, bound, x, index)

    if extra is None:
        outcome = loop.run(problem, x, index, faults)
    else:
        outcome = _run_many(loop, problem, x, extra, index, faults)
    if x0 is None:
        outcome = _challenge(loop, problem, outcome, index)
    upper_bound = criterion.upper_bound(bound)
    if upper_bound is not None:
        upper_bound = upper_bound + 0 * outcome.value
    return outcome._replace(x=criterion.decode(outcome.x), upper_bound=upper_bound)


def _faults(criterion: Criterion, manifold: Manifold, x: Array, index: Array) -> Array:
    usable = finite(ambient_norm(x, index.ndim))
    faults = select(usable, filled(index, 0), filled(index, int(Status.BAD_START)))
    known = criterion.faults(manifold)
    if known is None:
        return faults
    known = known + filled(index, 0)
    return select(known != 0, known, faults)


def _run_many(
    loop: Loop, problem: Problem, x: Array, extra: Array, index: Array, faults: Array
) -> Outcome:
    """Run each problem's first start and its random ones as one batch."""
    xp, single = namespace(index), index.ndim == 0
    if single:
        x, extra, index, faults = tree_map(
            lambda a: a[None, ...], (x, extra, index, faults)
        )
    count, others = first_array(extra).shape[:2]
    owners = np.concatenate([np.arange(count), np.repeat(np.arange(count), others)])
    rows = xp.asarray(owners, device=index.device)
    # Random points need no encoding, but may need the bound manifold's shape.
    extra = tree_map(lambda a, b: xp.reshape(a, (-1, *b.shape[1:])), extra, x)
    runs = loop.run(
        problem.take(rows), concatenate([x, extra]), *take((index, faults), rows)
    )
    return _best(runs, owners, single)


def _challenge(loop: Loop, problem: Problem, outcome: Outcome, index: Array) -> Outcome:
    """Run the criterion's further starts, each only while it might still win."""
    further = problem.criterion.further_starts(
        problem.manifold, problem.maximize, outcome.x, problem.signed(outcome.value)
    )
    if further is None:
        return outcome
    rows, x = further
    single = index.ndim == 0
    if single and rows.shape[0] == 1:
        # Without a batch axis, each step costs about half.
        x = tree_map(lambda a: a[0, ...], x)
        runs = loop.run(problem, x, index, filled(index, 0), outcome.value).as_batch()
        outcome = outcome.as_batch()
    else:
        outcome, index = (
            outcome.as_batch(),
            take(index[None] if single else index, rows),
        )
        rival = take(outcome.value, rows)
        runs = loop.run(problem.take(rows), x, index, filled(index, 0), rival)
    owners = np.concatenate([np.arange(outcome.value.shape[0]), to_numpy(rows)])
    return _best(join([outcome, runs]), owners, single)


def _best(runs: Outcome, owners: np.ndarray, single: bool) -> Outcome:
    best = best_of(runs, owners, noise=32 * epsilon(runs.value))
    return (
        tree_map(lambda a: a[0, ...] if a.ndim > 1 else a[0], best) if single else best
    )
