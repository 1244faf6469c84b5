import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

from manifoldkit.recovery import complete_matrix
from manifoldkit.recovery.spectrum import examine
from manifoldkit.recovery.vectors import gaussian


def sampled(rng, shape, rank, count, dtype=float):
    left, right = (gaussian(rng, (size, rank), dtype) for size in shape)
    known = (rng.permutation(shape[0] * shape[1]) < count).reshape(shape)
    return left @ right.T, known


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(("n", "count"), [(100, 4000), (200, 10_000), (500, 30_000)])
def test_completion_is_optimal(n, count, noise, rng, error):
    x, known = sampled(rng, (n, n), 5, count)
    added = known * rng.normal(size=x.shape)
    epsilon = noise * norm(x[known])
    given = np.where(known, x + added * epsilon / norm(added), np.nan)

    result = complete_matrix(given, epsilon)

    back = np.zeros(x.shape)
    back[known] = result.dual
    bound = (given[known] @ result.dual - epsilon * norm(back)) / norm(back, 2)
    assert result.certified
    assert result.lower_bound <= bound * (1 + 1e-12)
    assert_allclose(norm(result.x, "nuc"), bound, rtol=1e-6)
    assert norm((result.x - given)[known]) <= epsilon + 1e-6 * norm(given[known])
    assert error(result.x, x) < (0.07 if noise else 1e-5)
    assert result.rank > 5 if noise else result.rank == 5


@pytest.mark.parametrize("shape", [(30, 70), (70, 30), (420, 600)])
def test_sparse_input_of_any_shape(shape, dtype, rng, error):
    x, known = sampled(rng, shape, 2, 16 * sum(shape), dtype)

    result = complete_matrix(scipy.sparse.coo_array(x * known))

    assert (result.certified, result.rank) == (True, 2)
    assert error(result.x, x) < 1e-5
    assert_allclose(result.entries([[0], [-1]], [1, 2]), result.x[[[0], [-1]], [1, 2]])


def test_a_large_matrix_is_never_formed(rng, error):
    n = 3000
    left, right = rng.choice([-1.0, 1.0], (2, n))
    rows, columns = np.divmod(rng.choice(n * n, 25 * n, replace=False), n)
    known = scipy.sparse.coo_array((left[rows] * right[columns], (rows, columns)))

    tracemalloc.start()
    result = complete_matrix(known)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 8 * n * n / 3
    assert result.certified
    assert error(result.entries(columns, rows), left[columns] * right[rows]) < 1e-5


@pytest.mark.parametrize(
    "given",
    [
        [[1, 1], [1, np.nan]],
        [[1, 1], [1, None]],
        np.array([[1, 1], [1, np.nan]], ">f8"),
        np.ma.masked_equal([[1, 1], [1, 7]], 7),
        scipy.sparse.csr_matrix([[1, 1], [1, 0]]),
        scipy.sparse.dok_array(np.array([[1, 1], [1, np.nan]])),
    ],
)
def test_the_missing_corner_is_one(given):
    result = complete_matrix(given)

    assert result.certified
    assert_allclose(result.value, 2, rtol=1e-6)
    assert_allclose(result.x, 1, atol=1e-5)


def test_a_stored_zero_is_known():
    given = scipy.sparse.coo_array(([1, 1, 1, 0], ([0, 0, 1, 1], [0, 1, 0, 1])))

    assert_allclose(complete_matrix(given).x, [[1, 1], [1, 0]], atol=1e-5)


def test_empty_rows_and_columns_are_left_zero_and_named():
    given = np.full((3, 4), np.nan)
    given[:2, :2] = [[1, 2], [2, 4]]

    result = complete_matrix(given)

    assert_allclose(result.x, np.nan_to_num(given), atol=1e-5)
    assert "1 of the rows and 2 of the columns" in result.reason


@pytest.mark.parametrize("kind", [np.float32, np.complex64, float])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
def test_scale_and_precision_are_kept(kind, scale, rng, error):
    x, known = sampled(rng, (20, 30), 1, 400, kind)

    result = complete_matrix(np.where(known, scale * x, np.nan).astype(kind))

    assert result.certified
    assert result.x.dtype == kind
    assert error(result.x, scale * x) < 1e-3


def test_a_large_epsilon_gives_zero():
    result = complete_matrix([[3, np.nan, 4]], epsilon=5)

    assert (result.certified, result.rank) == (True, 0)
    assert_array_equal(result.x, [[0, 0, 0]])


@pytest.mark.parametrize("shape", [(30, 50), (450, 420)])
@pytest.mark.parametrize("hidden", [0.5, 1 + 1e-5, 2])
def test_the_spectral_bound_is_safe_and_tight_in_a_cluster(shape, hidden, dtype, rng):
    u, v = (np.linalg.qr(gaussian(rng, (size, 30), dtype)).Q for size in shape)
    values = np.r_[1 + 1e-7 * rng.normal(size=5), hidden, np.linspace(0.99, 0, 24)]
    matrix = (u * values) @ v.conj().T

    bound = examine(matrix, u[:, :5], v[:, :5], 1.0, 3, proof=True).norm

    assert 1 - 1e-13 <= bound / values.max() <= 1 + 1e-8


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (np.full((2, 2), np.nan), "no known entry"),
        (scipy.sparse.csr_array((2, 2)), "no known entry"),
        ([[1, np.inf]], "infinity"),
        ([1, np.nan], "2-dimensional"),
        ([[1, "a"]], "must hold numbers"),
        (scipy.sparse.coo_array(([1, 2], ([0, 0], [0, 0]))), "more than once"),
    ],
)
def test_bad_input_is_named(given, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        complete_matrix(given)


def test_far_too_few_entries_still_reach_the_optimum():
    """The optimum is degenerate: μ must rise again for the dual vector to converge."""
    rng = np.random.default_rng(38)
    (rows, columns), rank = rng.integers(8, 30, 2), rng.integers(1, 5)
    x = rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    hidden = rng.random(x.shape) > rng.uniform(0.15, 0.45)

    result = complete_matrix(np.where(hidden, np.nan, x))

    assert result.certified
    assert result.value < norm(x, "nuc")


def test_no_entries_may_be_asked_for():
    assert complete_matrix([[1, np.nan]]).entries([], []).shape == (0,)
