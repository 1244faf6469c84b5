"""Points and lines that are as far apart as can be found, from many starts at once."""

import math
import time
from typing import Any

import attrs
import numpy as np

from manifoldkit import validators
from manifoldkit.arrays import (
    Seed,
    convert_like,
    epsilon,
    namespace,
    take,
)
from manifoldkit.criteria.packings import Coherence, ThomsonEnergy
from manifoldkit.manifolds import ComplexOblique, Oblique
from manifoldkit.result import Result
from manifoldkit.solver import minimize
from manifoldkit.steppers import LBFGS, RetractionStepper
from manifoldkit.stopping import GradientTolerance, MaxIterations

STEPPER = RetractionStepper(LBFGS(memory=8))

# Each start has its own first power. Low ones find the symmetric packings, and high
# ones the irregular packings that smoothing would melt.
FIRST_POWERS = 2, 64
# Each heat's least power, its steps, and the share of all starts that goes on.
HEATS = ((2, 150, 1), (16, 40, 1), (64, 40, 1 / 2), (256, 60, 1 / 8), (1024, 60, 0))
FINAL_POWER, FINAL_STEPS, FINAL_ROUNDS = 256, 1000, 8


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
        x0: A d×n packing to use as one of the starts. The work is done with its array
            library, device and precision.
        n_jobs: As in `minimize`.

    Returns:
        A result whose `x` is d×n, and whose `value` is its exact coherence. The status
        and gradient are those of the last smooth problem.
    """
    started = time.monotonic()
    _check_sizes(d, n)
    validators.check_count("starts", starts)
    manifold = (Oblique if real else ComplexOblique)(d, n)
    x = manifold.random_point(rng, (starts,))
    xp = namespace(x)
    powers = convert_like(np.geomspace(*FIRST_POWERS, starts), x)
    steps = 0
    for least, limit, share in HEATS:
        powers = xp.maximum(powers, xp.full_like(powers, least))
        stopping = GradientTolerance(1e-4) | MaxIterations(limit)
        heat = minimize(
            Coherence(powers),
            manifold,
            x,
            stepper=STEPPER,
            stopping=stopping,
            n_jobs=n_jobs,
        )
        best = xp.argsort(heat.value)[: max(1, math.ceil(share * starts))]
        x, powers, steps = take((heat.x, powers, steps + heat.iterations), best)

    x, steps = x[0, ...], steps[0]
    criterion = Coherence(least)
    for _ in range(FINAL_ROUNDS):
        # A pair of weight 0 could close in unnoticed.
        criterion = Coherence(FINAL_POWER, criterion.multipliers(x) + 1e-6 / n**2)
        result = minimize(
            criterion,
            manifold,
            x,
            stepper=RetractionStepper(LBFGS(20)),
            stopping=MaxIterations(FINAL_STEPS),
        )
        x, steps, coherence = (
            result.x,
            steps + result.iterations,
            Coherence.exact(result.x),
        )
        if coherence - result.value < max(1e-8, 100 * epsilon(x)):
            break
    seconds = time.monotonic() - started
    return attrs.evolve(result, value=coherence, iterations=steps, seconds=seconds)


def _check_sizes(d: int, n: int) -> None:
    validators.check_count("d", d, least=2)
    validators.check_count("n", n, least=2)
