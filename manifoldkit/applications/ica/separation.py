"""Independent component analysis in one call."""

import functools
import math
from typing import Unpack

import attrs

from manifoldkit._support import validators
from manifoldkit.applications import contrasts
from manifoldkit.applications.ica.measures import contrast_for
from manifoldkit.applications.ica.noise_floor import draw_sources
from manifoldkit.applications.ica.non_gaussianity import (
    NonGaussianity,
)
from manifoldkit.applications.ica.recording import Recording
from manifoldkit.applications.ranks import solve_at_own_rank
from manifoldkit.applications.whitening import Solved
from manifoldkit.arrays import Array, adjoint, convert_like, is_complex
from manifoldkit.manifolds import Stiefel, twin
from manifoldkit.result import Result
from manifoldkit.solver import (
    GradientTolerance,
    SolverOptions,
    maximize,
    merged,
    solver_options,
)
from manifoldkit.steppers import LBFGS, RetractionStepper


@attrs.frozen(eq=False)
class Separation(Solved):
    """Independent components, in no special order. A failed problem holds NaN.

    Attributes:
        sources: The components `(..., T, p)`, uncorrelated and of unit variance.
        unmixing: U `(..., p, channels)`, with sources = (samples − mean) Uᵀ.
        mixing: M `(..., channels, p)`, with samples ≈ sources Mᵀ + mean.
        mean: The channels' means.
        result: The solver's result.
    """

    sources: Array
    unmixing: Array
    mixing: Array
    mean: Array
    result: Result

    @property
    def kurtosis(self) -> Array:
        """Each source's excess kurtosis: above 0 if it is super-, below if sub-Gaussian."""
        return contrasts.kurtosis(self.sources.mT).value


# The preconditioner is nearly the inverse Hessian, and old steps would mislead.
@solver_options(stepper=RetractionStepper(LBFGS(memory=1)))
def independent_components(
    samples: Array,
    p: int | None = None,
    *,
    contrast: str | None = None,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Separation:
    """Unmix linear mixtures of independent sources, sub- and super-Gaussian alike.

    Args:
        samples: Real or complex recordings, of shape `(..., T, channels)`.
        p: How many sources to draw out. By default one for each channel, less any
            channels that are constant or depend on others.
        contrast: As in `NonGaussianity`, but "skew" by default while real samples
            are searched for fewer sources than directions.
        x0: A start, as a point of `NonGaussianity`; all directions are then searched.
        **options: Those of `maximize`. Unless `stopping` is given, the search ends at a
            tenth of the sampling error, for which single precision is ample.

    Raises:
        ValueError: The samples are too few, constant or not finite, or their covariance
            has a rank below `p`. In a batch, such a problem gets a status instead.
    """
    if p is not None:
        p = validators.check_count("p", p)
    recording = Recording.of(samples, p)
    wanted, count = p or recording.dimension, recording.centred.shape[-1]

    # The difference of two skewed sources may be more peaked than either. Only with all
    # the outputs does the flatness of their sum make up for that.
    for_some = contrast_for(contrast, recording.mean, "skew")

    def solve(part: Recording) -> Result:
        n = part.dimension
        # Only turns among the outputs are probed for saddles, so fewer go further.
        tolerance = min(0.1 * math.sqrt(n / count), 2e-3) * (1 if wanted == n else 0.01)
        part = part if options.get("stopping") else part.in_single_precision()
        return maximize(
            NonGaussianity(part, contrast if wanted == n else for_some),
            twin(Stiefel, is_complex(part.mean))(n, wanted),
            x0,
            **merged(options, stopping=GradientTolerance(tolerance)),
        )

    if x0 is None:
        draw = functools.partial(draw_sources, p=wanted, contrast=for_some, solve=solve)
        result = solve_at_own_rank(recording, draw, wanted)
    else:
        result = solve(recording)
    x = convert_like(result.x, recording.mean)
    # One Newton step restores the orthonormality that single precision lacks.
    x = 1.5 * x - 0.5 * x @ (adjoint(x) @ x)
    unmixing = adjoint(recording.whitener @ x)
    sources, mixing = (unmixing @ recording.centred).mT, recording.colouring @ x
    answer = sources, unmixing, mixing, recording.mean, result
    return Separation(*convert_like(answer, recording.model))
