"""Points and lines that are as far apart as can be found, from many starts at once."""

import math
import time
from typing import Any

import attrs
import numpy as np

from manifoldkit._support import validators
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
from manifoldkit.manifolds import ComplexOblique, Manifold, Oblique
from manifoldkit.manifolds.points import as_ambient
from manifoldkit.result import Result, Status
from manifoldkit.solver.solving import Solver, minimize
from manifoldkit.solver.stopping import GradientTolerance, MaxIterations
from manifoldkit.steppers import LBFGS, RetractionStepper

STEPPER = RetractionStepper(LBFGS(memory=8))

# Each start has its own first power. Low ones find the symmetric packings, and high
# ones the irregular packings that smoothing would melt.
FIRST_POWERS = 64, 2
# Each heat's least power, its steps, and the share of all starts that goes on.
HEATS = ((2, 150, 1), (16, 40, 1), (64, 40, 1 / 2), (256, 60, 1 / 8), (1024, 60, 0))
FINAL_POWER, FINAL_STEPS, FINAL_ROUNDS = 4096, 500, 12
# How far a converged packing's coherence may exceed that of its binding pairs.
SLACK = 1e-6


def pack_points(
    d: int, n: int, exponent: float = 1.0, starts: int = 64, **options: Any
) -> Result:
    """Spread n charges over the unit sphere in R^d; d = 3 is Thomson's problem.

    Args:
        d: The length of each point.
        n: The number of points.
        exponent: s in the energy Σ 1/‖xᵢ − xⱼ‖^s.
        starts: The number of random starts, which run as one batch.
        **options: Those of `minimize`.

    Returns:
        The best start's result: `x` is d×n, and `value` its energy.
    """
    _check_sizes(d, n)
    options = {"stepper": STEPPER, "starts": starts} | options
    return minimize(ThomsonEnergy(exponent), Oblique(d, n), **options)


def pack_lines(
    d: int,
    n: int,
    real: bool = False,
    starts: int = 64,
    rng: Seed = 0,
    x0: Any = None,
    n_jobs: int | None = None,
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

    Returns:
        A result whose `x` is d×n, and whose `value` is its exact coherence. It has
        converged if it is stationary for the exact problem, to 1e-6 in the value.
    """
    started = time.monotonic()
    _check_sizes(d, n)
    validators.check_count("starts", starts)
    manifold = (Oblique if real else ComplexOblique)(d, n)
    if x0 is None:
        x = manifold.random_point(rng, (starts,))
    else:
        x = as_ambient(manifold, x0, "the start x0")
        x = namespace(x).reshape(x, (-1, d, n))
    result = _sharpen(manifold, *_race(manifold, x, n_jobs))
    return attrs.evolve(result, seconds=time.monotonic() - started)


def _race(manifold: Manifold, x: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """Run the starts `x` through the heats; return the winner and its count of steps."""
    xp, starts = namespace(x), x.shape[0]
    steps = xp.zeros(starts, dtype=xp.int64, device=x.device)
    powers = convert_like(np.geomspace(*FIRST_POWERS, starts), x)
    for least, limit, share in HEATS:
        powers = xp.maximum(powers, xp.full_like(powers, least))
        solver = Solver(STEPPER, GradientTolerance(1e-4) | MaxIterations(limit))
        heat = solver.minimize(Coherence(powers), manifold, x, n_jobs=n_jobs)
        if not any_true(finite(heat.value)):
            raise ValueError(
                "x0 must hold a start whose columns are finite and not zero"
            )
        best = xp.argsort(heat.value)[: max(1, math.ceil(share * starts))]
        x, powers, steps = take((heat.x, powers, steps + heat.iterations), best)
    return x[0, ...], steps[0]


def _sharpen(manifold: Manifold, x: Array, steps: Array) -> Result:
    """Reweight the pairs until the power mean meets the exact coherence.

    This is the method of multipliers, with powers as its penalty.
    """
    # The power multiplies the rounding of the gradient.
    flat = GradientTolerance(max(1e-7, 2 * FINAL_POWER * epsilon(x)))
    solver = Solver(RetractionStepper(LBFGS(20)), flat | MaxIterations(FINAL_STEPS))
    criterion, rounds = Coherence(FINAL_POWER), []
    # Without some weight, a pair could close in unnoticed.
    floor = 0.01 / x.shape[-1] ** 2
    for _ in range(FINAL_ROUNDS):
        smooth = solver.minimize(criterion, manifold, x)
        x, steps = smooth.x, steps + smooth.iterations
        coherence, weights = Coherence.exact(x), criterion.multipliers(x)
        rounds.append(attrs.evolve(smooth, value=coherence, iterations=steps))
        # At a solution, only the closest pairs have multipliers.
        slack = coherence - Coherence(1, weights).value(x)
        if smooth.converged and slack < max(SLACK, 100 * epsilon(x)):
            return rounds[-1]
        criterion = Coherence(FINAL_POWER, weights + floor)
    best = min(rounds, key=lambda result: float(result.value))
    unfinished = filled(best.converged, False)
    return attrs.evolve(best, status=Status.MAX_ITERATIONS, converged=unfinished)


def _check_sizes(d: int, n: int) -> None:
    validators.check_count("d", d, least=2)
    validators.check_count("n", n, least=2)
