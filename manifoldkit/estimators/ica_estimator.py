"""Independent component analysis as a transformer."""

from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from manifoldkit._support.validators import check_count
from manifoldkit.applications.ica import independent_components
from manifoldkit.applications.ica.recording import SAMPLES_PER_SOURCE
from manifoldkit.arrays import Seed
from manifoldkit.estimators.linear_transformer import (
    FLOATS,
    LinearTransformer,
    warn_unless_converged,
)
from manifoldkit.solver import StoppingRule


@attrs.define(eq=False, slots=False, repr=False)
class ICA(LinearTransformer):
    """Unmixes samples into sources of unit variance, by `independent_components`.

    Args:
        n_components: How many sources to draw out. By default the rank of the samples,
            but at most one for every four samples.
        contrast: "gauss", "skew" or "kurtosis", as in `independent_components`.
        stopping: A stopping rule for the solver.
        starts: The number of starts, of which all but the first are random.
        random_state: The seed or generator of those.

    Attributes:
        components_: The unmixing matrix, of shape `(n_components, n_features)`.
        mixing_: The mixing matrix, of shape `(n_features, n_components)`.
        mean_: The features' means.
        converged_: Whether no unmixing nearby is better.
        n_iter_: The solver's steps.
    """

    n_components: int | None = None
    contrast: str | None = attrs.field(default=None, kw_only=True)
    stopping: StoppingRule | None = attrs.field(default=None, kw_only=True)
    starts: int = attrs.field(default=1, kw_only=True)
    random_state: Seed = attrs.field(default=0, kw_only=True)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the unmixing from `X`, of shape `(n_samples, n_features)`."""
        self.fit_transform(X)
        return self

    def fit_transform(self, X: ArrayLike, y: object = None) -> np.ndarray:
        """Learn the unmixing, and return the sources in `X`."""
        if self.n_components is not None:
            check_count("n_components", self.n_components)
        samples = validate_data(
            self, X, dtype=FLOATS, ensure_min_samples=SAMPLES_PER_SOURCE
        )
        count, p = len(samples) // SAMPLES_PER_SOURCE, self.n_components
        found = independent_components(
            samples,
            count if p is None and count < samples.shape[1] else p,
            contrast=self.contrast,
            stopping=self.stopping,
            starts=self.starts,
            rng=self.random_state,
        )
        self.components_, self.mixing_ = found.unmixing, found.mixing
        self.mean_, self.n_iter_ = found.mean, int(found.result.iterations)
        self.converged_ = warn_unless_converged(self, found.status)
        return found.sources

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Mix sources again; a column of zeros leaves its source out."""
        check_is_fitted(self)
        return self._mix(X, self.mixing_)
