"""Principal component analysis as a transformer."""

import numbers
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.extmath import svd_flip
from sklearn.utils.validation import check_is_fitted, validate_data

from manifoldkit._support.validators import check_count, check_number
from manifoldkit.applications.components import principal_components
from manifoldkit.estimators.linear_transformer import (
    FLOATS,
    LinearTransformer,
    warn_unless_converged,
)


@attrs.define(eq=False, slots=False, repr=False)
class PCA(LinearTransformer):
    """Projects samples onto their directions of most variance, by `principal_components`.

    Args:
        n_components: How many directions, or between 0 and 1 the share of the variance
            that they must exceed. By default the fewer of the samples and the features.
        whiten: Give each output the variance 1; one without variance becomes 0.

    Attributes:
        components_: The directions as rows, each with its largest entry positive.
        explained_variance_: The variance along each.
        explained_variance_ratio_: Its share of the total variance.
        n_components_: How many directions there are.
        mean_: The features' means.
        converged_: Whether the directions were found.
    """

    n_components: int | float | None = None
    whiten: bool = attrs.field(default=False, kw_only=True)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn the directions from `X`, of shape `(n_samples, n_features)`."""
        # `principal_components` finds NaN without a pass of its own over the samples.
        samples = validate_data(
            self, X, dtype=FLOATS, ensure_min_samples=2, ensure_all_finite=False
        )
        count, share = min(samples.shape), None
        if isinstance(self.n_components, numbers.Integral):
            count = check_count("n_components", self.n_components, most=count)
        elif (share := self.n_components) is not None:
            check_number("n_components", share, high=1)
        found = principal_components(samples, count)
        ratios = found.values / (found.total_variance or 1)
        if share is not None:
            count = min(count, 1 + int(np.sum(np.cumsum(ratios) <= share)))
        self.components_ = svd_flip(None, found.vectors[:, :count].T.copy(), False)[1]
        self.explained_variance_ = found.values[:count]
        self.explained_variance_ratio_, self.n_components_ = ratios[:count], count
        self.mean_ = found.mean
        self.converged_ = warn_unless_converged(self, found.status)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the components of the samples, one row for each."""
        components = super().transform(X)
        if not self.whiten:
            return components
        deviations = np.sqrt(self.explained_variance_)
        # What rounding leaves along a direction without variance must not be blown up.
        sizes = abs(self.mean_) + deviations @ abs(self.components_)
        rounding = 4 * np.finfo(sizes.dtype).eps * (abs(self.components_) @ sizes)
        return components / np.where(deviations > rounding, deviations, np.inf)

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """Return the samples in the principal subspace that have these components."""
        check_is_fitted(self)
        gains = np.sqrt(self.explained_variance_) if self.whiten else 1
        return self._mix(X, self.components_.T * gains)
