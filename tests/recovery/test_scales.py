"""A certificate holds for each measurement at its own scale."""

import numpy as np
import pytest
import scipy.sparse
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.sparse.linalg import aslinearoperator
from sklearn.datasets import load_breast_cancer

from manifoldkit.recovery import complete_matrix, minimize_l1, minimize_nuclear_norm
from tests.support.recovery import assert_optimal


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("unit", [1e-7, 1e7, 1e12])
@pytest.mark.parametrize("rows", [1, 30])
def test_rows_in_other_units_give_the_planted_vector(form, unit, rows, rng, error):
    matrix = rng.normal(size=(40, 100))
    x = rng.normal(size=100) * (rng.permutation(100) < 6)
    matrix[:rows] *= unit

    result = minimize_l1(form(matrix), matrix @ x)

    assert_optimal(result, matrix, matrix @ x, 0)
    assert error(result.x, x) < 1e-5


@pytest.mark.parametrize("epsilon", [0, 1e-3])
def test_a_row_in_other_units_gives_the_planted_matrix(epsilon, rng, error):
    x = rng.normal(size=(10, 2)) @ rng.normal(size=(2, 12))
    matrix = rng.normal(size=(90, 120))
    matrix[0] *= 1e7

    result = minimize_nuclear_norm(matrix, matrix @ x.ravel(), x.shape, epsilon)

    assert result.certified or epsilon
    assert error(result.x, x) < 1e-3


@pytest.mark.parametrize("seed", range(2))
def test_a_table_in_mixed_units_is_certified(seed):
    table = load_breast_cancer().data[:250]
    known = np.random.default_rng(seed).random(table.shape) >= 0.2

    result = complete_matrix(np.where(known, table, np.nan))

    picks = scipy.sparse.eye_array(table.size, format="csr")[np.flatnonzero(known)]
    assert_optimal(result, picks, table[known], 0)
    assert_allclose(result.x[known], table[known], 1e-5, 1e-6)


@pytest.mark.parametrize("small", [1, 10, 19])
def test_small_measurements_are_met_beside_large_ones(small, rng):
    for large in 1e4, 1e6, 1e8, 1e10:
        y = rng.uniform(1, 2, 20) * np.where(np.arange(20) < small, 1, large)

        result = minimize_l1(np.eye(20), y)

        # Past 1e6, the gap that a proof needs can be below rounding.
        assert result.certified or large > 1e6
        assert np.allclose(result.x, y, rtol=1e-3) or not result.certified


def test_a_small_column_is_completed_at_its_own_scale(rng, error):
    x = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 30))
    x[:, 0] *= 1e-6

    result = complete_matrix(np.where(rng.random(x.shape) < 0.6, x, np.nan))

    assert result.certified
    assert error(result.x[:, 0], x[:, 0]) < 1e-3


def test_a_large_column_does_not_certify_the_others(rng, error):
    """The least norm leaves that column's gaps near zero, so x itself is out of reach."""
    x = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 30))
    x[:, 0] *= 1e6
    known = rng.random(x.shape) < 0.6

    result = complete_matrix(np.where(known, x, np.nan))

    assert not result.certified
    assert_allclose(result.x[known], x[known], rtol=1e-4, atol=1e-4)
    assert error(result.x[:, 1:], x[:, 1:]) < 0.05


def test_measurements_that_are_zero_but_for_rounding_set_no_scale(rng):
    wave = np.fft.ifft(rng.normal(size=64) * (rng.permutation(64) < 5))
    matrix = np.fft.fft(np.eye(64))[::2]
    y = matrix @ wave

    assert 0 < np.median(abs(y)) < 1e-14 * norm(y)
    assert minimize_l1(matrix, y).certified
