"""What the estimators share."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import (
    BaseEstimator,
    ClassNamePrefixFeaturesOutMixin,
    TransformerMixin,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from manifoldkit.result import Status

# Single precision is kept, and all else becomes double.
FLOATS = [np.float64, np.float32]


def warn_unless_converged(
    estimator: BaseEstimator, status: Status | np.ndarray
) -> bool:
    """Tell whether the solve behind a `fit` converged, and warn its caller if not."""
    if status != Status.CONVERGED:
        message = f"{type(estimator).__name__} has not converged: {status}"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return bool(status == Status.CONVERGED)


class LinearTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Maps samples to (X − `mean_`) `components_`ᵀ; a subclass's `fit` sets both."""

    components_: np.ndarray
    mean_: np.ndarray

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return the components of the samples, one row for each."""
        check_is_fitted(self)
        samples = validate_data(self, X, dtype=FLOATS, reset=False)
        return (samples - self.mean_) @ self.components_.T

    def _mix(self, X: ArrayLike, mixing: np.ndarray) -> np.ndarray:
        """Return X `mixing`ᵀ + `mean_`, for an `inverse_transform`."""
        components = check_array(X, dtype=FLOATS, input_name="X")
        if components.shape[1] != len(self.components_):
            raise ValueError(
                f"X has {components.shape[1]} columns, but {type(self).__name__} has "
                f"{len(self.components_)} components"
            )
        return components @ mixing.T + self.mean_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
