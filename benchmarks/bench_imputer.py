"""LowRankImputer against soft-thresholded SVD iterations

Both standardise the table, lower the threshold while the error on 15% of the entries
falls, starting each fit from the last, and then fit all the entries. The iterations stop
at the loosest relative change that comes within 1% of our error, or of their own least if
that is higher. The error is the root mean square over the missing entries, in standard
deviations.
"""

import numpy as np
from numpy.linalg import norm
from sklearn import datasets

from benchmarks.harness import Row, best_time
from manifoldkit.estimators import LowRankImputer
from tests.support.recovery import ratings


def soft_impute(table, known, fit, threshold, change):
    while True:
        u, values, vh = np.linalg.svd(np.where(known, table, fit), full_matrices=False)
        kept = values > threshold
        fit, last = (u[:, kept] * (values[kept] - threshold)) @ vh[kept], fit
        if norm(fit - last) <= change * norm(fit):
            return fit


def validated_soft_impute(with_nans, change):
    mean, scale = np.nanmean(with_nans, axis=0), np.nanstd(with_nans, axis=0)
    table, known = (with_nans - mean) / np.where(scale, scale, 1), ~np.isnan(with_nans)
    held = known & (np.random.default_rng(1).random(table.shape) < 0.15)
    rest, fit, least = known & ~held, np.zeros_like(table), np.inf
    threshold = norm(np.where(rest, table, 0), 2)
    while True:
        trial = soft_impute(table, rest, fit, 0.6 * threshold, change)
        if (error := norm((trial - table)[held])) >= 0.998 * least:
            return soft_impute(table, known, fit, threshold, change) * scale + mean
        fit, least, threshold = trial, error, 0.6 * threshold


def row(name, table, known, peer=True):
    table, known = table[:, known.any(axis=0)], known[:, known.any(axis=0)]
    with_nans, scale = np.where(known, table, np.nan), table.std(axis=0)

    def error(filled):
        misses = (filled - table) / np.where(scale, scale, 1)
        return np.sqrt(np.mean(misses[~known] ** 2))

    seconds, filled = best_time(lambda: LowRankImputer().fit_transform(with_nans))
    note = (
        f"error {error(filled):.3f}; column means {error(np.nanmean(with_nans, 0)):.3f}"
    )
    if not peer:
        return Row(name, seconds, note=note)
    tries = []
    for change in (1e-1, 3e-2, 1e-2, 3e-3):
        theirs, found = best_time(lambda c=change: validated_soft_impute(with_nans, c))
        tries.append((error(found), theirs))
    aim = 1.01 * max(min(tries)[0], error(filled))
    reached, theirs = next(attempt for attempt in tries if attempt[0] <= aim)
    note += f"; SVD iterations {reached:.3f}"
    return Row(name, seconds, "SVD iterations", theirs, 2, note)


def rows():
    for name in ("wine", "breast_cancer", "digits"):
        table = getattr(datasets, f"load_{name}")().data
        known = np.random.default_rng(0).random(table.shape) >= 0.2
        yield row(f"scikit-learn's {name} data, a fifth missing", table, known)
    yield row("20,000 simulated ratings, 400 × 600", *ratings(400, 600, 20_000))
    yield row(
        "100,000 simulated ratings, 943 × 1,682", *ratings(943, 1682, 100_000), False
    )
