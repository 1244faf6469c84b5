"""Running solvers of both libraries on the same problems, from the same starts."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pymanopt
from pymanopt import optimizers

from manifoldkit import steppers
from manifoldkit._support import validators
from manifoldkit._support.seeds import fixed_seed
from manifoldkit.adapters.contest import Contest
from manifoldkit.adapters.labels import Solvers, labelled
from manifoldkit.adapters.runs import Comparison
from manifoldkit.adapters.suite import Suite
from manifoldkit.arrays import Seed, Tree
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.solver.solving import Solver
from manifoldkit.solver.stopping import GradientTolerance, MaxIterations

_ARGUMENTS = "problem", "manifold", "x0", "maximize"


def compare(
    problem: Criterion | pymanopt.Problem,
    manifold: Manifold | None = None,
    solvers: Solvers | None = None,
    x0: Tree = None,
    *,
    maximize: bool = False,
    starts: int = 1,
    rng: Seed = 0,
    tolerance: float = 1e-6,
    clock: Callable[[], float] = time.perf_counter,
) -> Comparison:
    """Run solvers of both libraries from the same starts, and tabulate the runs.

    Calls are counted as they happen, and each final value and gradient norm is
    evaluated afresh, since Pymanopt's own figures can be stale. A solver that raises
    gets a run whose status says why.

    Args:
        problem: A criterion of one problem, or a `pymanopt.Problem`.
        manifold: Where a criterion's points live.
        solvers: A list, or a dictionary by name, of our `Solver`s and Pymanopt's
            optimisers. By default L-BFGS, conjugate gradients and trust regions here,
            and steepest descent, conjugate gradients and trust regions there.
        x0: A start, or a batch of them. By default `starts` random ones.
        maximize: Whether to maximise a criterion.
        starts: The number of random starts.
        rng: The seed or generator of the starts, and of randomised optimisers.
        tolerance: The gradient norm at which the default solvers stop.
        clock: Gives the time in seconds; `time.process_time` suits a busy machine.
    """
    if x0 is not None and starts != 1:
        raise ValueError("give x0 or starts, not both; x0 may be a batch")
    contest = Contest(problem, manifold, x0, maximize, starts, fixed_seed(rng))
    return contest.run(_entrants(solvers, tolerance), clock)


def compare_suite(
    problems: Mapping[Any, Any] | Iterable[Any],
    solvers: Solvers | None = None,
    *,
    maximize: bool = False,
    starts: int = 1,
    rng: Seed = 0,
    tolerance: float = 1e-6,
    accuracy: float = 1e-6,
    clock: Callable[[], float] = time.perf_counter,
) -> Suite:
    """Run `compare` on each of many problems, for tables and performance profiles.

    Args:
        problems: A dictionary by name, or a list. Each is a `pymanopt.Problem`, a tuple
            `(criterion, manifold)` or `(criterion, manifold, x0)`, or a dictionary with
            any of `compare`'s arguments `problem`, `manifold`, `x0` and `maximize`.
        solvers: As in `compare`.
        maximize: Whether to maximise the criteria that do not say.
        starts: The number of random starts of each problem without an `x0`.
        rng: As in `compare`.
        tolerance: As in `compare`.
        accuracy: How near to a problem's best value a run must end; see `Suite`.
        clock: As in `compare`.

    Raises:
        ValueError, TypeError: A problem cannot be posed. Nothing has run by then.
    """
    validators.check_number("accuracy", accuracy, high=1)
    entrants, seed, contests = _entrants(solvers, tolerance), fixed_seed(rng), {}
    if not isinstance(problems, Mapping):
        problems = {f"problem {i}": entry for i, entry in enumerate(problems, 1)}
    for name, entry in problems.items():
        try:
            contest = Contest(*_arguments(entry, maximize), starts, seed)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(f"{name!r}: {error}") from error
        contests[str(name)] = contest
    if not contests or len(contests) < len(problems):
        raise ValueError("problems must not be empty, and no two may have one name")
    found = {name: contest.run(entrants, clock) for name, contest in contests.items()}
    return Suite(found, accuracy)


def _arguments(entry: Any, maximize: bool) -> tuple[Any, Any, Tree, bool]:
    if isinstance(entry, pymanopt.Problem):
        entry = (entry,)
    if isinstance(entry, tuple | list) and 0 < len(entry) < len(_ARGUMENTS):
        entry = dict(zip(_ARGUMENTS, entry, strict=False))
    if not (isinstance(entry, Mapping) and {"problem"} <= set(entry) <= {*_ARGUMENTS}):
        raise TypeError(
            "a problem must be a pymanopt.Problem, a tuple (criterion, manifold) or "
            f"(criterion, manifold, x0), or a dictionary with keys among {_ARGUMENTS}"
        )
    problem, manifold, x0 = map(entry.get, _ARGUMENTS[:3])
    maximize = maximize and not isinstance(problem, pymanopt.Problem)
    return problem, manifold, x0, entry.get("maximize", maximize)


def _entrants(solvers: Solvers | None, tolerance: float) -> dict[str, Any]:
    if solvers is not None:
        return labelled(solvers)
    stopping = GradientTolerance(absolute=tolerance) | MaxIterations(1000)
    settings = {"verbosity": 0, "min_gradient_norm": tolerance, "max_iterations": 1000}
    conjugate = steppers.RetractionStepper(direction=steppers.ConjugateGradient())
    return {
        "manifoldkit L-BFGS": Solver(stopping=stopping),
        "manifoldkit CG": Solver(conjugate, stopping),
        "manifoldkit trust regions": Solver(steppers.TrustRegionStepper(), stopping),
        "Pymanopt steepest descent": optimizers.SteepestDescent(**settings),
        "Pymanopt CG": optimizers.ConjugateGradient(**settings),
        "Pymanopt trust regions": optimizers.TrustRegions(**settings),
    }
