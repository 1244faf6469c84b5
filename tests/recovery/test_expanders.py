import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from manifoldkit.recovery import (
    RankExpander,
    expander_size,
    in_algebraic_region,
    recover_psd,
)
from manifoldkit.recovery.vectors import gaussian


def test_the_operator_and_its_adjoint_match_the_kronecker_matrix(rng, dtype):
    expander = RankExpander.gaussian(7, 4, 3, dtype=dtype, rng=rng)
    x, y = gaussian(rng, (7, 7), dtype), gaussian(rng, (4, 4), dtype)
    matrix = sum(np.kron(a, a.conj()) for a in expander.operators)

    assert_allclose(expander(x).ravel(), matrix @ x.ravel())
    assert_allclose(expander.adjoint(y).ravel(), matrix.conj().T @ y.ravel())


@pytest.mark.parametrize("kind", [np.float32, float, np.complex64, complex])
def test_constructions_have_their_shape_type_and_seed(kind):
    dense = RankExpander.gaussian(60, 30, 4, dtype=kind, rng=1).operators
    sparse = RankExpander.sparse(60, 30, 4, 2, dtype=kind, rng=1).operators

    assert dense.shape == sparse.shape == (4, 30, 60)
    assert dense.dtype == sparse.dtype == kind
    assert np.mean(np.abs(dense) ** 2) == pytest.approx(1, abs=0.05)
    assert_array_equal(np.count_nonzero(sparse, axis=1), 2)
    assert_array_equal(
        dense, RankExpander.gaussian(60, 30, 4, dtype=kind, rng=1).operators
    )


def test_gaussian_operators_expand_until_they_run_out_of_rows(dtype):
    expander = RankExpander.gaussian(60, 30, 4, dtype=dtype, rng=0)

    assert expander.check_expansion(7, epsilon=0, samples=4, rng=0).ok
    report = expander.check_expansion(15, samples=2, rng=0)
    assert not report.ok
    assert report.epsilon == pytest.approx(1 - 30 / 60)


def test_a_refutation_comes_with_its_witness():
    expander = RankExpander.sparse(40, 8, 4, nonzeros=1, rng=0)

    report = expander.check_expansion(2, epsilon=0.1, rng=0)

    assert not report.ok
    rank = np.linalg.matrix_rank(expander(report.witness @ report.witness.T))
    assert rank == pytest.approx((1 - report.epsilon) * 4 * report.witness.shape[1])


@pytest.mark.parametrize(("n", "rank"), [(1, 1), (5, 3), (30, 1), (60, 3), (101, 7)])
def test_the_chosen_size_is_the_least_and_recovers(n, rank, rng, error):
    m, d = expander_size(n, rank)
    factor = rng.normal(size=(n, rank))
    expander = RankExpander.gaussian(n, m, d, rng=rng)

    result = recover_psd(expander, expander(factor @ factor.T))

    assert result.certified
    assert error(result.x, factor @ factor.T) < 1e-10
    assert in_algebraic_region(n, m, d, rank)
    assert all(other * (m - 1 - other * rank) < n for other in range(1, n + 1))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: RankExpander(np.ones((3, 4))), "3-dimensional"),
        (lambda: RankExpander([np.ones((2, 3)), np.ones((2, 4))]), "different lengths"),
        (lambda: RankExpander.gaussian(5, 0, 2), "m must be at least 1"),
        (lambda: RankExpander.sparse(5, 3, 2, 4), "nonzeros must be at most 3"),
        (lambda: RankExpander.gaussian(5, 3, 2)(np.eye(3)), r"shape \(5, 5\)"),
        (lambda: expander_size(5, 6), "rank must be at most 5"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.mark.parametrize(("entry", "expected"), [(np.uint8(200), 80_000), (True, 2)])
def test_small_integers_do_not_wrap_around(entry, expected):
    operators = np.full((1, 1, 2), entry)
    assert RankExpander(operators)(np.eye(2, dtype=operators.dtype)) == expected
