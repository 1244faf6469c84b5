"""Sets of covariance matrices, drawn or measured."""

import numpy as np


def wishart(count, channels, samples):
    """Draw the sample covariances of `count` recordings of one process."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(channels, channels))
    recordings = mixing @ rng.normal(size=(count, channels, samples))
    return recordings @ recordings.mT / samples


def windows(rows, length, hop):
    """Return the covariance of each window of a table's rows."""
    firsts = range(0, len(rows) - length, hop)
    return np.stack([np.cov(rows[first : first + length].T) for first in firsts])
