import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from manifoldkit.estimators import LowRankImputer
from manifoldkit.recovery import held_out
from tests.support.recovery import ratings

WINE, CULTIVARS = load_wine(return_X_y=True)


def with_gaps(table, share=0.2, seed=0):
    gaps = np.random.default_rng(seed).random(table.shape) < share
    return np.where(gaps, np.nan, table)


def error(filled, table, given):
    """The root mean square over the gaps, in standard deviations."""
    return np.sqrt(
        np.mean(((filled - table) / table.std(axis=0))[np.isnan(given)] ** 2)
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_fifth_of_the_wine_data_is_filled_in(seed):
    given = with_gaps(WINE, seed=seed)
    given.flags.writeable = False

    filled = LowRankImputer().fit_transform(given)

    assert error(filled, WINE, given) <= 0.8
    assert_array_equal(filled[~np.isnan(given)], WINE[~np.isnan(given)])


@pytest.mark.parametrize(
    ("shape", "share"), [((200, 20), 0.2), ((100, 150), 0.2), ((150, 100), 0.7)]
)
def test_a_table_of_low_rank_is_filled_exactly(shape, share):
    rng = np.random.default_rng(1)
    table = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1])) + 5
    given = with_gaps(table, share)

    assert error(LowRankImputer().fit_transform(given), table, given) < 1e-3


@pytest.mark.parametrize("share", [0.3, 0.7])
def test_a_fit_that_is_cut_short_says_so(share, monkeypatch):
    rng = np.random.default_rng(1)
    given = with_gaps(rng.normal(size=(150, 3)) @ rng.normal(size=(3, 100)), share)
    assert LowRankImputer().fit(given).converged_
    monkeypatch.setattr(held_out, "_MOST_ROUNDS", 1)
    monkeypatch.setattr(held_out, "_FALL", 0.05)

    with pytest.warns(ConvergenceWarning):
        assert not LowRankImputer().fit(given).converged_


def test_pure_noise_is_filled_with_about_the_means():
    table = np.random.default_rng(1).normal(size=(200, 20))
    given = with_gaps(table)

    assert error(LowRankImputer().fit_transform(given), table, given) < 1.05


def test_sparse_ratings_are_predicted_better_than_by_the_means():
    stars, known = ratings(300, 400, 15_000)
    stars, known = stars[:, known.sum(axis=0) > 1], known[:, known.sum(axis=0) > 1]
    given = np.where(known, stars, np.nan)

    filled = LowRankImputer().fit_transform(given)

    means = np.nanmean(given, axis=0)
    assert error(filled, stars, given) < 0.97 * error(means, stars, given)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_new_rows_get_their_gaussian_expectation(share):
    imputer = LowRankImputer().fit(with_gaps(WINE[::2]))
    given = with_gaps(WINE[1::2], share)
    sizes, axes = imputer.singular_values_ / imputer.shrinkage_, imputer.components_
    covariance = (axes.T * sizes * (sizes + 1) / 2) @ axes + np.eye(13)
    covariance *= np.outer(imputer.scale_, imputer.scale_)

    filled = imputer.transform(given)

    for row, answer in zip(given - imputer.mean_, filled - imputer.mean_, strict=True):
        gaps = np.isnan(row)
        weights = np.linalg.solve(covariance[~gaps][:, ~gaps], row[~gaps])
        assert_allclose(answer[gaps], covariance[gaps][:, ~gaps] @ weights, atol=1e-8)


def test_units_and_origins_do_not_matter():
    given, units = with_gaps(WINE), np.logspace(-200, 200, 13)

    filled = LowRankImputer().fit_transform((given + 1e6) * units)

    assert_allclose(
        filled / units - 1e6, LowRankImputer().fit_transform(given), atol=1e-5
    )


def test_constant_and_empty_features_and_rows_are_filled():
    given = with_gaps(np.c_[WINE, np.full(178, 0.1), np.full(178, np.nan)])
    given[0] = np.nan

    filled = LowRankImputer().fit_transform(given)

    assert_array_equal(filled[:, 13:], [[0.1, 0]] * 178)
    assert_allclose(filled[0, :13], np.nanmean(given[:, :13], axis=0))
    assert error(filled[1:, :13], WINE[1:], given[1:, :13]) <= 0.8


@pytest.mark.parametrize(
    "given", [[[3.0, np.nan]], [[3.0], [np.nan]], [[1, 2], [None, 2]]]
)
def test_tiny_tables_are_filled(given):
    assert np.isfinite(LowRankImputer().fit_transform(given)).all()


def test_a_data_frame_with_nullable_columns_comes_back_as_one():
    frame = pd.DataFrame(with_gaps(WINE), range(5, 183), load_wine().feature_names)
    nullable = frame.convert_dtypes()
    assert nullable["proline"].dtype == "Int64"

    filled = LowRankImputer().set_output(transform="pandas").fit_transform(nullable)

    frame[:] = LowRankImputer().fit_transform(frame.to_numpy())
    pd.testing.assert_frame_equal(filled, frame)


def test_it_serves_in_a_grid_search():
    pipeline = make_pipeline(LowRankImputer(), GaussianNB())
    search = GridSearchCV(pipeline, {"lowrankimputer__random_state": [0, 1]}, cv=3)

    assert search.fit(with_gaps(WINE), CULTIVARS).best_score_ > 0.9


@pytest.mark.parametrize(
    ("given", "cause"), [([[np.nan]], "no known entry"), ([[1, np.inf]], "infinity")]
)
def test_bad_input_is_named(given, cause):
    with pytest.raises(ValueError, match=cause):
        LowRankImputer().fit(given)
