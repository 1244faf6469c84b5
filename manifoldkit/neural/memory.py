"""What the two memories share: they are transformers that repair patterns."""

import abc

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from manifoldkit._support.seeds import start_generator
from manifoldkit.neural.datasets import error_patterns
from manifoldkit.neural.patterns import PatternEstimator, binary_low, read_array


class Memory(OneToOneFeatureMixin, TransformerMixin, PatternEstimator, abc.ABC):
    """A network whose `recall` repairs damaged patterns."""

    @abc.abstractmethod
    def recall(self, probes: ArrayLike) -> np.ndarray:
        """Return the pattern that each probe leads to."""

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Recall each sample, with the default settings."""
        read_array(X, "X")
        return self.recall(X)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """Return the share of the samples that are recalled after one error in 20 entries.

        An error flips a bit, or else adds ±1. Each call makes the same errors.
        """
        patterns = self._read_probes(X, "X")[0].astype(float)
        (count, n), low = patterns.shape, binary_low(patterns)
        errors = error_patterns(count, n, max(1, n // 20), start_generator(0))
        if low is not None:
            errors = abs(errors) * (1 + low - 2 * patterns)
        recalled = self.recall((patterns + errors).reshape(count, 1, *self._shape))
        return float(
            np.mean(abs(recalled.reshape(count, n) - patterns).max(axis=1) < 0.5)
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
