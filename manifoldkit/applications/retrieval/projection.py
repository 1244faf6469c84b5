"""Dimension reduction for retrieval by correlation."""

from typing import Unpack

import attrs
import numpy as np

from manifoldkit._support import validators
from manifoldkit.applications.retrieval.loss import RetrievalLoss
from manifoldkit.applications.whitening import Solved
from manifoldkit.arrays import (
    Array,
    all_true,
    as_floating,
    convert_like,
    finite,
    is_complex,
    namespace,
    select,
)
from manifoldkit.manifolds import ComplexHypersphere, RealHypersphere, twin
from manifoldkit.manifolds.points import as_ambient
from manifoldkit.result import Result
from manifoldkit.solver import SolverOptions, minimize, solver_options
from manifoldkit.solver.stopping import GradientTolerance
from manifoldkit.steppers import LBFGS, RetractionStepper


@attrs.frozen(eq=False)
class Projection(Solved):
    """A learnt map from samples to short codes, which are compared by inner products.

    Attributes:
        x: The projection matrix, `(..., n, dimension)`, of unit Frobenius norm.
        mean: The mean of the training samples, `(..., n)`.
        result: The solve behind it, whose point is for the rescaled features.
    """

    x: Array
    mean: Array
    result: Result

    @np.errstate(all="ignore")
    def transform(self, samples: Array) -> Array:
        """Return (a − mean)x at unit length for each row a of `samples`, `(..., k, n)`.

        A row that projects to zero stays zero. One sample `(n,)` gives one code.

        Raises:
            ValueError: The number of features differs, or a sample is not finite. In
                a batch, such a sample gets a NaN code instead.
        """
        samples, n = as_floating(samples, "samples"), self.mean.shape[-1]
        if tuple(samples.shape[-1:]) != (n,):
            raise ValueError(
                f"samples has the shape {tuple(samples.shape)}, but each must have "
                f"the {n} features that the projection was learnt from"
            )
        if samples.ndim == 1:
            return self.transform(samples[None, :])[..., 0, :]
        if samples.ndim == 2 and not all_true(finite(samples)):
            raise ValueError("samples holds NaN or infinity")
        either = is_complex(samples) or is_complex(self.x)
        samples, x = convert_like((samples, self.x), self.x, either)
        codes = (samples - self.mean[..., None, :]) @ x
        units = ComplexHypersphere(x.shape[-1]).nearest_point(codes)
        return select(namespace(x).all(codes == 0, axis=-1), codes, units)


# Precision on new samples stops changing well before this tolerance is met.
@solver_options(stepper=RetractionStepper(LBFGS(20)), stopping=GradientTolerance(1e-5))
@np.errstate(all="ignore")
def learn_projection(
    samples: Array,
    labels: Array,
    dimension: int,
    temperature: float = 0.05,
    noise: float | None = None,
    *,
    rescale: bool = True,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Projection:
    """Learn a projection after which samples correlate most with their own class.

    Args:
        samples: Real or complex rows, `(..., m, n)`.
        labels: The class of each row, `(m,)`.
        dimension: The length of the codes, at most n.
        temperature: As in `RetrievalLoss`.
        noise: As in `RetrievalLoss`.
        rescale: As in `RetrievalLoss`. Without it, the features must be in one unit.
        x0: A first matrix, instead of the principal directions.
        **options: Those of `minimize`.
    """
    validators.check_count("dimension", dimension)
    criterion = RetrievalLoss(samples, labels, temperature, noise, rescale=rescale)
    kind = twin(RealHypersphere, is_complex(criterion.samples))
    sphere = kind(criterion.samples.shape[-1], dimension)
    xp, gains = namespace(criterion.gains), criterion.gains[..., None]
    gains = gains / xp.max(gains, axis=-2, keepdims=True)
    if x0 is not None:
        x0 = convert_like(as_ambient(sphere, x0, "the start x0"), gains)
        x0 = x0 / xp.where(gains > 0, gains, xp.inf)
    result = minimize(criterion, sphere, x0, **options)
    return Projection(sphere.nearest_point(gains * result.x), criterion.mean, result)
