"""Points and lines that are as far apart as can be found, from many starts at once."""

import math
import time
from collections.abc import Callable
from typing import Unpack, cast

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit._support.linalg import lengths
from manifoldkit._support.seeds import start_generator
from manifoldkit.applications.packings.energies import Coherence, ThomsonEnergy
from manifoldkit.arrays import (
    Array,
    Seed,
    any_true,
    convert_like,
    epsilon,
    filled,
    finite,
    namespace,
    take,
)
from manifoldkit.manifolds import Oblique, twin
from manifoldkit.manifolds.points import as_ambient
from manifoldkit.result import Result, Status
from manifoldkit.solver import (
    GradientTolerance,
    MaxIterations,
    Progress,
    SolverOptions,
    StoppingRule,
    merged,
    minimize,
    solver_options,
)
from manifoldkit.solver.starts import MOST_STARTS
from manifoldkit.steppers import LBFGS, RetractionStepper

# Long, shallow valleys are usual here. A long memory follows them in far less time than
# second-order steps, which each need the whole Hessian.
STEPPER = RetractionStepper(LBFGS(memory=40), finish=False)
# The heats are too short for that.
_HEAT_STEPPER = RetractionStepper(LBFGS(memory=8), finish=False)

# A steeper energy may overflow at a random start, so it starts from a milder one's optimum.
STEEPEST = 64

# Each start has its own first power. Low ones find the symmetric packings, and high
# ones the irregular packings that smoothing would melt.
FIRST_POWERS = 64, 2
# Each heat's least power, its steps, and the share of all starts that goes on.
HEATS = ((2, 150, 1), (16, 40, 1), (64, 40, 1 / 2), (256, 60, 1 / 8), (1024, 60, 0))
FINAL_POWER, FINAL_STEPS, FINAL_ROUNDS = 4096, 500, 12
# How far a converged packing's coherence may exceed that of its binding pairs.
SLACK = 1e-6
# How far a user's starts are moved: far above rounding, and far less than a heat does.
SHAKE = 1e-2


@solver_options(stepper=STEPPER)
def pack_points(  # type: ignore[misc]
    d: int,
    n: int,
    exponent: float = 1.0,
    starts: int = 64,
    *,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Spread n charges over the unit sphere in R^d; d = 3 is Thomson's problem.

    Args:
        d: The length of each point.
        n: The number of points.
        exponent: s in the energy Σ 1/‖xᵢ − xⱼ‖^s.
        starts: The number of random starts, which run as one batch.
        x0: The first start.
        **options: Those of `minimize`.

    Returns:
        The best start's result: `x` is d×n, and `value` its energy.
    """
    _check_sizes(d, n)
    energy, manifold = ThomsonEnergy(exponent), Oblique(d, n)
    options["starts"], milder = starts, STEEPEST if x0 is None else math.inf
    while milder < exponent:
        x0 = minimize(ThomsonEnergy(milder), manifold, x0, **options).x
        options["starts"], milder = 1, 2 * milder
    return minimize(energy, manifold, x0, **options)


@solver_options()
@np.errstate(all="ignore")
def pack_lines(  # type: ignore[misc]
    d: int,
    n: int,
    real: bool = False,
    starts: int = 64,
    rng: Seed = 0,
    x0: Array | None = None,
    n_jobs: int | None = None,
    **options: Unpack[SolverOptions],
) -> Result:
    """Find n lines in C^d of the least coherence, max |xᵢᴴxⱼ|.

    All starts minimise `Coherence` as one batch at rising powers, and the worse ones
    drop out. The winner is taken to the exact problem's optimum by reweighting its pairs
    with their multipliers.

    Args:
        d: The length of each vector.
        n: The number of lines.
        real: Pack lines in R^d instead.
        starts: The number of starts.
        rng: The seed or generator of the random starts.
        x0: Starts `(..., d, n)` to use instead of random ones. The work is done with
            their array library, device and precision.
        n_jobs: As in `minimize`.
        **options: Those of `minimize`, for each stage. A time limit is for all together.

    Returns:
        A result whose `x` is d×n, and whose `value` is its exact coherence. It has
        converged if it is stationary for the exact problem, to 1e-6 in the value.
    """
    started = time.monotonic()
    _check_sizes(d, n)
    validators.check_count("starts", starts, most=MOST_STARTS)
    manifold = twin(Oblique, not real)(d, n)
    if x0 is None:
        x = manifold.random_point(start_generator(rng), (starts,))
    else:
        x = as_ambient(manifold, x0, "the start x0")
        x = namespace(x).reshape(x, (-1, d, n))
        # Steps never leave a start's symmetry, such as real entries or a lower rank.
        shake = convert_like(manifold.random_point(start_generator(rng)), x)
        x = x + SHAKE * lengths(x)[..., None, :] * shake
    given, evaluations = cast(SolverOptions, options | {"n_jobs": n_jobs}), []

    def solve(criterion: Coherence, x: Array, **own: Unpack[SolverOptions]) -> Result:
        settings = merged(given, **own)
        if options.get("stopping") and (rule := settings["stopping"]):
            settings["stopping"] = _Since(rule, started)
        result = minimize(criterion, manifold, x, **settings)
        evaluations.append(namespace(x).sum(result.evaluations))
        return result

    result = _sharpen(solve, *_race(solve, x))
    seconds = time.monotonic() - started
    return attrs.evolve(result, seconds=seconds, evaluations=sum(evaluations))


@attrs.frozen(eq=False)
class _Since(StoppingRule):
    """A rule whose clock has run since before the solve."""

    rule: StoppingRule
    started: float

    def holds(self, progress: Progress) -> Array:
        return self.rule.holds(progress._replace(started=self.started))

    def reason(self, progress: Progress) -> Array:
        return self.rule.reason(progress._replace(started=self.started))

    def rules(self) -> tuple[StoppingRule, ...]:
        return self.rule.rules()


def _race(solve: Callable[..., Result], x: Array) -> tuple[Array, Array]:
    """Run the starts `x` through the heats; return the winner and its count of steps."""
    xp, starts = namespace(x), x.shape[0]
    steps = xp.zeros(starts, dtype=xp.int64, device=x.device)
    powers = convert_like(np.geomspace(*FIRST_POWERS, starts), x)
    for least, limit, share in HEATS:
        powers = xp.maximum(powers, xp.full_like(powers, least))
        stopping = GradientTolerance(absolute=1e-4) | MaxIterations(limit)
        heat = solve(Coherence(powers), x, stepper=_HEAT_STEPPER, stopping=stopping)
        if not any_true(finite(heat.value)):
            raise ValueError(
                "x0 must hold a start whose columns are finite and not zero"
            )
        best = xp.argsort(heat.value)[: max(1, math.ceil(share * starts))]
        x, powers, steps = take((heat.x, powers, steps + heat.iterations), best)
    return x[0, ...], steps[0]


def _sharpen(solve: Callable[..., Result], x: Array, steps: Array) -> Result:
    """Reweight the pairs until the power mean meets the exact coherence.

    This is the method of multipliers, with powers as its penalty.
    """
    # The power multiplies the rounding of the gradient.
    flat = GradientTolerance(max(1e-7, 2 * FINAL_POWER * epsilon(x)))
    stopping = flat | MaxIterations(FINAL_STEPS)
    criterion, rounds = Coherence(FINAL_POWER), []
    # Without some weight, a pair could close in unnoticed.
    floor = 0.01 / x.shape[-1] ** 2
    for _ in range(FINAL_ROUNDS):
        smooth = solve(criterion, x, stepper=STEPPER, stopping=stopping)
        x, steps = smooth.x, steps + smooth.iterations
        coherence, weights = Coherence.exact(x), criterion.multipliers(x)
        rounds.append(attrs.evolve(smooth, value=coherence, iterations=steps))
        # At a solution, only the closest pairs have multipliers.
        slack = coherence - Coherence(1, weights).value(x)
        solved = smooth.converged and slack < max(SLACK, 100 * epsilon(x))
        if solved or smooth.status in (Status.MAX_TIME, Status.STOPPED):
            return rounds[-1]
        criterion = Coherence(FINAL_POWER, weights + floor)
    best = min(rounds, key=lambda result: float(result.value))
    unfinished = filled(best.converged, False)
    return attrs.evolve(best, status=Status.MAX_ITERATIONS, converged=unfinished)


def _check_sizes(d: int, n: int) -> None:
    validators.check_count("d", d, least=2)
    validators.check_count("n", n, least=2)
