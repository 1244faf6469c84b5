"""The networks as scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import null_space
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, StandardScaler
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

from manifoldkit.neural import (
    ConstraintNetwork,
    HebbianMemory,
    HigherOrderPerceptron,
    error_patterns,
    planted_constraints,
)

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*may not span"
)


class Adapted:
    """Turns the checks' random tables into patterns that a memory can hold."""

    def _read_patterns(self, patterns, name):
        return self.adapt(super()._read_patterns(patterns, name))

    def _read_probes(self, probes, name):
        rows, batch = super()._read_probes(probes, name)
        return self.adapt(rows), batch


class HebbianMemoryOfSigns(Adapted, HebbianMemory):
    def adapt(self, rows):
        return (rows > 0.5).astype(rows.dtype)


class ConstraintNetworkOfTwins(Adapted, ConstraintNetwork):
    def adapt(self, rows):
        return np.c_[rows[:, :-1], rows[:, :1] * (rows.shape[1] > 1)]


@parametrize_with_checks(
    [
        HigherOrderPerceptron(max_epochs=20),
        HebbianMemoryOfSigns(1, self_connections=True),
        ConstraintNetworkOfTwins(),
    ],
    expected_failed_checks=lambda each: (
        {"check_fit2d_predict1d": "a single sample is taken without a batch axis"}
        if isinstance(each, HigherOrderPerceptron)
        else {}
    ),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    ("memory", "reason"),
    [(HebbianMemory(), "must be coded 0/1"), (ConstraintNetwork(), "no null space")],
)
def test_unadapted_checks_fail_only_where_their_tables_are_no_patterns(memory, reason):
    outcomes = check_estimator(memory, on_fail=None)
    assert sum(each["status"] == "passed" for each in outcomes) > 10
    for each in outcomes:
        if each["status"] == "failed":
            error = each["exception"]
            assert reason in f"{error} {error.__cause__}", each["check_name"]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_pipeline_tells_wines_apart(dtype):
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), HigherOrderPerceptron())
    search = GridSearchCV(pipeline, {"higherorderperceptron__order": [1, 2]}, cv=3)
    assert search.fit(X.astype(dtype), y).best_score_ > 0.9
    assert search.best_estimator_[-1].converged_


def test_a_search_finds_the_order_that_holds_ten_digits():
    X, stored = load_digits().data[:10], [(np.arange(10), np.arange(10))]
    pipeline = make_pipeline(Binarizer(threshold=7), HebbianMemory())
    search = GridSearchCV(pipeline, {"hebbianmemory__order": [1, 8]}, cv=stored).fit(X)
    assert search.best_params_ == {"hebbianmemory__order": 8}
    assert search.best_score_ >= 0.9
    assert_array_equal(search.transform(X), X > 7)


def planted_patterns(count=200):
    weights = planted_constraints(100, 50, rng=0)
    return np.random.default_rng(1).normal(size=(count, 50)) @ null_space(weights).T


def test_a_search_finds_the_noise_level_on_unseen_patterns():
    x = planted_patterns(300).round(3)
    search = GridSearchCV(ConstraintNetwork(max_rounds=3), {"tol": [0.9, 0.005]}, cv=2)
    assert search.fit(x).best_params_ == {"tol": 0.005}
    assert search.best_score_ > 0.95


def test_a_data_frame_is_repaired_and_keeps_its_columns():
    table = pd.DataFrame(planted_patterns()).add_prefix("sensor ")
    network = ConstraintNetwork().set_output(transform="pandas").fit(table)
    repaired = network.transform(table + error_patterns(200, 100, 2, rng=0))
    pd.testing.assert_frame_equal(repaired, table, atol=1e-9)
    with pytest.raises(ValueError, match="feature names"):
        network.transform(table.iloc[:, ::-1])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("decades", [2, 4, 8])
def test_constraints_are_found_in_mixed_units(dtype, decades):
    units = np.logspace(-decades / 2, decades / 2, 100)
    x = planted_patterns()
    weights = ConstraintNetwork().fit((x * units).astype(dtype)).constraints_ * units
    assert weights.shape == (50, 100)
    assert np.count_nonzero(weights) == 400
    assert_allclose(x @ weights.T / abs(weights).max(axis=1), 0, atol=1e-4)
