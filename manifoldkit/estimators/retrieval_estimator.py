"""A projection for retrieval as a transformer."""

from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from manifoldkit._support.validators import check_count
from manifoldkit.applications.retrieval import learn_projection
from manifoldkit.arrays import Seed
from manifoldkit.estimators.linear_transformer import (
    FLOATS,
    LinearTransformer,
    warn_unless_converged,
)
from manifoldkit.solver import StoppingRule


@attrs.define(eq=False, slots=False, repr=False)
class RetrievalProjection(LinearTransformer):
    """Maps samples to unit codes that lie near their own class's, by `learn_projection`.

    Args:
        n_components: The length of the codes. By default the fewer of the samples and
            the features.
        temperature: As in `learn_projection`.
        noise: As in `learn_projection`.
        rescale: As in `learn_projection`.
        stopping: A stopping rule for the solver.
        starts: The number of starts, of which all but the first are random.
        random_state: The seed or generator of those.

    Attributes:
        components_: The projection, of shape `(n_components, n_features)`.
        mean_: The features' means.
        converged_: Whether no projection nearby is better.
        n_iter_: The solver's steps.
    """

    n_components: int | None = None
    temperature: float = attrs.field(default=0.05, kw_only=True)
    noise: float | None = attrs.field(default=None, kw_only=True)
    rescale: bool = attrs.field(default=True, kw_only=True)
    stopping: StoppingRule | None = attrs.field(default=None, kw_only=True)
    starts: int = attrs.field(default=1, kw_only=True)
    random_state: Seed = attrs.field(default=0, kw_only=True)

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the projection from the rows of `X` and their classes `y`."""
        samples, labels = validate_data(self, X, y, dtype=FLOATS, ensure_min_samples=3)
        check_classification_targets(labels)
        count = min(samples.shape)
        if self.n_components is not None:
            count = check_count("n_components", self.n_components, most=count)
        self._projection = found = learn_projection(
            *(samples, labels, count, self.temperature, self.noise),
            rescale=self.rescale,
            stopping=self.stopping,
            starts=self.starts,
            rng=self.random_state,
        )
        self.components_, self.mean_ = found.x.T, found.mean
        self.n_iter_ = int(found.result.iterations)
        self.converged_ = warn_unless_converged(self, found.status)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return a code of unit length for each sample."""
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=FLOATS, reset=False)
        return self._projection.transform(samples)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
