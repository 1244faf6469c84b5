"""Filling the gaps of a table from a low-rank fit."""

from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from manifoldkit._support.seeds import start_generator
from manifoldkit.arrays import Seed
from manifoldkit.estimators.linear_transformer import FLOATS, warn_unless_converged
from manifoldkit.recovery.held_out import validated_fit

# The most numbers that are gathered at once.
_PIECE = 2**20


@attrs.define(eq=False, slots=False, repr=False)
class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills NaN from a completion of least nuclear norm, and keeps the known entries.

    The features are centred and scaled first, so their units do not matter. The noise
    level is the one that best predicts entries that are held out. A feature with no
    known entry is filled with zeros.

    Args:
        random_state: The seed or generator that chooses the entries to hold out.

    Attributes:
        mean_: The features' means.
        scale_: Their standard deviations.
        components_: The orthonormal axes of the fit, of shape `(rank, n_features)`.
        singular_values_: The fit's singular values, in standard deviations.
        shrinkage_: How much each of them has been lowered for the noise.
        error_: The root mean square error on the held-out entries, in standard
            deviations. Filling in the means gives about 1.
        converged_: Whether the fit became as accurate as that error calls for.
    """

    random_state: Seed = attrs.field(default=0, kw_only=True)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Learn from `X`, of shape `(n_samples, n_features)`, with NaN for its gaps."""
        table = self._table(X, reset=True)
        if np.isnan(table).all():
            raise ValueError("X has no known entry")
        self.mean_, self.scale_ = _moments(table)
        point, self.shrinkage_, self.error_, status = validated_fit(
            self._standardized(table), start_generator(self.random_state)
        )
        self.singular_values_, self.components_ = point.values, point.frame[1].T
        self.converged_ = warn_unless_converged(self, status)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Return a copy of `X` whose gaps are filled, each from its own row alone."""
        check_is_fitted(self)
        table = self._table(X, reset=False)
        # Each axis's variance over that of the noise. The fit's shrinkage removes noise,
        # but also part of the strong axes, so they get it back.
        sizes = self.singular_values_ / self.shrinkage_
        ratios = sizes * (sizes + 1) / 2
        expected = _expected(self._standardized(table), self.components_.T, ratios)
        filled = expected * self.scale_ + self.mean_
        return np.where(np.isnan(table), filled, table).astype(table.dtype, copy=False)

    def _table(self, X: ArrayLike, reset: bool) -> np.ndarray:
        return validate_data(
            self, X, dtype=FLOATS, ensure_all_finite="allow-nan", reset=reset
        )

    def _standardized(self, table: np.ndarray) -> np.ndarray:
        # A constant feature says nothing about the others.
        return (table - self.mean_) / np.where(self.scale_, self.scale_, np.inf)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _moments(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the standard deviation of each column's known entries."""
    rows, columns = np.nonzero(~np.isnan(table))
    values, width = table[rows, columns].astype(float), table.shape[1]
    counts = np.maximum(np.bincount(columns, minlength=width), 1)

    def mean(entries: np.ndarray) -> np.ndarray:
        return np.bincount(columns, entries, width) / counts

    # Measured from one of its entries, a constant column has no spread, not rounding.
    origin = np.zeros(width)
    origin[columns] = values
    values -= origin[columns]
    shift, size = mean(values), mean(np.abs(values))
    # In units of that size, the squares neither overflow nor vanish.
    relative = (values - shift[columns]) / np.where(size, size, 1)[columns]
    return origin + shift, size * np.sqrt(mean(relative**2))


def _expected(table: np.ndarray, axes: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """Return the Gaussian expectation of each row with gaps, given its known entries."""
    gaps, (width, rank) = np.isnan(table), axes.shape
    # In these units, the matrix of a row's normal equations is I − w[gaps]ᵀ · w[gaps].
    w, prior = axes * np.sqrt(ratios / (ratios + 1)), np.diag(1 / (ratios + 1))
    scores, counts = np.where(gaps, 0, table) @ w, gaps.sum(axis=1)
    # Rows with equally many gaps are solved together, through whichever side is smaller.
    for count in np.unique(counts[counts > 0]) if rank else ():
        alike, few = np.flatnonzero(counts == count), count < min(rank, width / 2)
        size = count if few else width - count
        step = 1 + _PIECE // (width + rank * max(size, rank))
        for rows in (alike[i : i + step] for i in range(0, alike.size, step)):
            part = w[np.nonzero(gaps[rows] == few)[1].reshape(rows.size, size)]
            pull = scores[rows, :, None]
            if few:
                system = np.eye(count) - part @ part.mT
                pull += part.mT @ np.linalg.solve(system, part @ pull)
            else:
                pull = np.linalg.solve(prior + part.mT @ part, pull)
            scores[rows] = pull[..., 0]
    return scores @ w.T
