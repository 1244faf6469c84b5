"""Running solvers of both libraries on one problem, from the same starts."""

import copy
import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymanopt
from pymanopt import optimizers
from pymanopt.optimizers.optimizer import Optimizer

from manifoldkit import steppers
from manifoldkit._support import validators
from manifoldkit._support.batching import flatten_batch
from manifoldkit.adapters.bridge import Bridge
from manifoldkit.adapters.conventions import as_tree, seeded
from manifoldkit.adapters.counting import CallCount, CountedCriterion, CountedProblem
from manifoldkit.adapters.exported_problem import pymanopt_problem
from manifoldkit.adapters.imported_problem import imported_criterion
from manifoldkit.adapters.table import Comparison, Curve, Run
from manifoldkit.arrays import Seed, Tree, to_numpy, tree_map
from manifoldkit.criteria.calling import unstack
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.manifolds.points import as_ambient, batch_shape
from manifoldkit.solver.solving import Solver
from manifoldkit.solver.stopping import GradientTolerance, MaxIterations

# Pymanopt gives its reason as prose; ours are the names of `Status`.
_REASONS = {
    "min grad norm": "converged",
    "max iterations": "max iterations",
    "max time": "max time",
    "min step_size": "stalled",
    "max cost evals": "max evaluations",
}


def compare(
    problem: Criterion | pymanopt.Problem,
    manifold: Manifold | None = None,
    solvers: Any = None,
    x0: Any = None,
    *,
    maximize: bool = False,
    starts: int = 1,
    rng: Seed = 0,
    tolerance: float = 1e-6,
    clock: Callable[[], float] = time.perf_counter,
) -> Comparison:
    """Run solvers of both libraries from the same starts, and tabulate the runs.

    Calls are counted as they happen, and each final value and gradient norm is
    evaluated afresh, since Pymanopt's own figures can be stale.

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
    contest = _Contest(problem, manifold, maximize, clock)
    generator = np.random.default_rng(rng)
    named = _named(_default_solvers(tolerance) if solvers is None else solvers)
    points = _starts(contest.manifold, x0, starts, generator)
    # The first call of a function may import or compile, which is no solver's time.
    contest.measure(points[0])
    runs = [
        contest.run(name, solver, index, x, generator)
        for name, solver in named.items()
        for index, x in enumerate(points)
    ]
    return Comparison(tuple(runs), maximize)


def _default_solvers(tolerance: float) -> dict[str, Any]:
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


def _named(solvers: Any) -> dict[str, Any]:
    if isinstance(solvers, Mapping):
        named = {str(name): solver for name, solver in solvers.items()}
    else:
        named = {}
        for solver in solvers if isinstance(solvers, list | tuple) else [solvers]:
            name = f"Pymanopt {type(solver).__name__}"
            if isinstance(solver, Solver):
                part = getattr(solver.stepper, "direction", solver.stepper)
                name = f"manifoldkit {type(part).__name__}"
            named[f"{name} ({len(named) + 1})" if name in named else name] = solver
    if not named:
        raise ValueError("solvers is empty")
    for solver in named.values():
        if not isinstance(solver, Optimizer):
            validators.check_part("a solver that is not Pymanopt's", solver, Solver)
    return named


def _starts(manifold: Manifold, x0: Any, count: int, rng: Seed) -> list[Tree]:
    validators.check_count("starts", count)
    if x0 is None:
        return list(
            unstack(manifold.random_point(np.random.default_rng(rng), (count,)))
        )
    if count > 1:
        raise ValueError("give x0 or starts, not both; x0 may be a batch")
    x0 = tree_map(to_numpy, as_ambient(manifold, x0, "the start x0"))
    batch = batch_shape(manifold, x0)
    if 0 in batch:
        raise ValueError("x0 is an empty batch")
    flat = tree_map(lambda a: flatten_batch(a, a.ndim - len(batch), batch), x0)
    with np.errstate(all="ignore"):
        return list(unstack(manifold.nearest_point(flat)))


class _Contest:
    """One problem, in the forms that the two libraries take."""

    def __init__(self, problem: Any, manifold: Any, maximize: bool, clock: Any) -> None:
        self.maximize, self.clock, self.foreign = maximize, clock, None
        if isinstance(problem, pymanopt.Problem):
            if manifold is not None or maximize:
                raise TypeError(
                    "a pymanopt.Problem has its own manifold, and is minimised; "
                    "give the solvers by keyword"
                )
            self.foreign, bridge = problem, Bridge(problem.manifold)
            problem, manifold = imported_criterion(problem, bridge), bridge.ours
        self.criterion = problem
        self.referee = pymanopt_problem(problem, manifold, maximize)
        self.manifold = self.referee.manifold.original
        self.bridge = Bridge((self.foreign or self.referee).manifold)

    def measure(self, x: Tree) -> tuple[float, float]:
        """Return the criterion's value and gradient norm."""
        point = self.referee.evaluate(x)
        sign = self.referee.bound.factor
        return float(sign * point.value), float(point.gradient_norm)

    def run(self, name: str, solver: Any, start: int, x0: Tree, rng: Seed) -> Run:
        """Run one solver from one start."""
        x, tolerance, tally = None, np.inf, CallCount(self.clock)
        counted: Any = CountedCriterion(self.criterion, tally)
        try:
            if isinstance(solver, Solver):
                result = solver.solve(
                    counted, self.manifold, x0, maximize=self.maximize
                )
                x, status = result.x, result.status.name.lower().replace("_", " ")
            else:
                x, status, tolerance = self._optimize(solver, counted, tally, x0, rng)
        except NotImplementedError as error:
            status = f"cannot run: {error}"
        except Exception as error:
            # Pymanopt raises on some of its own manifolds, and outside a domain.
            if isinstance(solver, Solver):
                raise
            status = f"failed: {type(error).__name__}: {error}".splitlines()[0]
        seconds = self.clock() - tally.started
        value, norm = (np.nan, np.nan) if x is None else self.measure(x)
        if status == "converged" and not norm <= tolerance:
            status = "stopped above its tolerance"
        counts = tally.values, tally.gradients, tally.hessians
        curve = self._curve(tally)
        return Run(name, start, value, norm, *counts, seconds, status, x, curve)

    def _optimize(
        self, optimizer: Optimizer, counted: Any, tally: CallCount, x0: Tree, rng: Seed
    ) -> tuple[Tree, str, float]:
        if self.foreign is None:
            problem = pymanopt_problem(counted, self.manifold, self.maximize)
        else:
            problem = CountedProblem(self.foreign, tally)
        # Every optimiser starts from the manifold's first random point, and the
        # derivative-free ones would take no single point any other way.
        manifold, first = copy.copy(problem.manifold), [self.bridge.their_point(x0)]
        draw = problem.manifold.random_point
        manifold.random_point = lambda: first.pop() if first else draw()
        vars(problem)["manifold"] = manifold
        with seeded(rng):
            result = copy.copy(optimizer).run(problem)
        prose = result.stopping_criterion
        status = next((word for key, word in _REASONS.items() if key in prose), prose)
        limits = (result.log or {}).get("stopping_criteria", {})
        return as_tree(result.point), status, limits.get("min_gradient_norm", np.inf)

    def _curve(self, tally: CallCount) -> Curve:
        rows = [
            (*row, v.real) for *row, value in tally.trace for v in to_numpy(value).flat
        ]
        calls, seconds, values = np.reshape(rows, (-1, 3)).T
        best = (np.fmax if self.maximize else np.fmin).accumulate(values)
        return Curve(calls.astype(int), seconds, best)
