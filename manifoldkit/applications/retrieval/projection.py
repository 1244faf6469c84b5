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
from manifoldkit.result import Result
from manifoldkit.solver import SolverOptions, minimize, solver_options
from manifoldkit.solver.stopping import GradientTolerance
from manifoldkit.steppers import LBFGS, RetractionStepper


@attrs.frozen(eq=False)
class Projection(Solved):
    """A learnt map from samples to short codes, which are compared by inner products.

    Attributes:
        mean: The mean of the training samples, `(..., n)`.
        result: The solve that found the matrix, with its status.
    """

    mean: Array
    result: Result

    @property
    def x(self) -> Array:
        """The projection matrix, `(..., n, dimension)`, of unit Frobenius norm."""
        return self.result.x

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
@solver_options(stepper=RetractionStepper(LBFGS(10)), stopping=GradientTolerance(1e-5))
def learn_projection(
    samples: Array,
    labels: Array,
    dimension: int,
    temperature: float = 0.05,
    noise: float | None = None,
    *,
    x0: Array | None = None,
    **options: Unpack[SolverOptions],
) -> Projection:
    """Learn a projection after which samples correlate most with their own class.

    Args:
        samples: Real or complex rows, `(..., m, n)`, with features in comparable units.
        labels: The class of each row, `(m,)`.
        dimension: The length of the codes, at most n.
        temperature: As in `RetrievalLoss`.
        noise: As in `RetrievalLoss`.
        x0: A first matrix, instead of the principal directions.
        **options: Those of `minimize`.
    """
    validators.check_count("dimension", dimension)
    criterion = RetrievalLoss(samples, labels, temperature, noise)
    kind = twin(RealHypersphere, is_complex(criterion.samples))
    sphere = kind(criterion.samples.shape[-1], dimension)
    return Projection(criterion.mean, minimize(criterion, sphere, x0, **options))
