import pickle

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from manifoldkit.recovery import (
    RankExpander,
    in_algebraic_region,
    recover_hermitian,
    recover_psd,
)
from manifoldkit.recovery.algebraic import DOUBLE, recover_exactly
from manifoldkit.recovery.hermitian_fit import ExpanderMisfit
from manifoldkit.recovery.vectors import gaussian


def planted(n, m, d, rank, dtype=float, seed=0, weights=1, noise=0):
    rng = np.random.default_rng(seed)
    operators = gaussian(rng, (d, m, n), dtype)
    factor = gaussian(rng, (n, rank), dtype)
    x = (factor * weights) @ factor.conj().T
    y = RankExpander(operators)(x)
    error = gaussian(rng, (m, m), dtype)
    error = error + error.conj().T
    return operators, y + error * noise * np.linalg.norm(y) / np.linalg.norm(error), x


def printed_algorithm(operators, y):
    """Algorithm 1 as printed, with Kronecker products. Also return the size of Q."""
    null = scipy.linalg.null_space(y, rcond=1e-10)
    q = scipy.linalg.null_space(np.concatenate(null.conj().T @ operators), rcond=1e-9)
    system = sum(np.kron(b, b.conj()) for b in operators @ q)
    core = np.linalg.lstsq(system, y.ravel(), rcond=1e-10)[0].reshape(q.shape[1], -1)
    return q @ core @ q.conj().T, q.shape[1]


@pytest.mark.parametrize(("rank", "q"), [(1, 1), (2, 2), (3, 3), (4, 4), (5, 20)])
def test_the_algebraic_region_is_exact_and_certified(rank, q, dtype, error):
    operators, y, x = planted(60, 30, 4, rank, dtype)

    result = recover_psd(operators, y)

    assert (result.certified, result.method, result.rank) == (True, "algebraic", rank)
    assert error(result.x, x) < 1e-10
    reference, size = printed_algorithm(operators, y)
    assert size == q
    assert error(result.x, reference) < 1e-8


def test_mixed_signs_are_recovered_without_a_claim_of_uniqueness(dtype, error):
    operators, y, x = planted(60, 30, 4, 5, dtype, weights=np.array([1, -1, 1, -1, 1]))

    result = recover_hermitian(operators, y)

    assert error(result.x, x) < 1e-8
    assert (result.certified, result.method) == (False, "algebraic")
    assert "positivity" in result.reason
    assert "negative eigenvalues" in recover_psd(operators, y, rank=1).reason


def test_an_injective_operator_certifies_any_hermitian_matrix(dtype, error):
    operators, y, x = planted(4, 6, 2, 4, dtype, weights=np.array([1, -1, 2, -3]))

    result = recover_hermitian(operators, y)

    assert result.certified
    assert error(result.x, x) < 1e-10


@pytest.mark.parametrize("nonzeros", [1, 2, 3, 4, 5])
def test_sparse_operators_recover(nonzeros, rng, error):
    expander = RankExpander.sparse(60, 30, 4, nonzeros, rng=rng)
    factor = rng.normal(size=(60, 3))
    as_sparse = [scipy.sparse.csr_array(a) for a in expander.operators]

    result = recover_psd(as_sparse, expander(factor @ factor.T))

    assert error(result.x, factor @ factor.T) < 1e-8


@pytest.mark.parametrize("size", [(60, 30, 4, 6), (40, 20, 3, 4)])
def test_outside_the_region_the_fit_recovers_and_is_flagged(size, error):
    for seed in range(10):
        operators, y, x = planted(*size, (float, complex)[seed % 2], seed)

        result = recover_psd(operators, y)

        assert error(result.x, x) < 1e-8
        assert (result.certified, result.method) == (False, "fit")
        assert "outside the algebraic region" in result.reason


def test_the_printed_algorithm_is_wrong_with_no_residual_where_ours_is_right(error):
    operators, y, x = planted(40, 20, 3, 4)

    wrong, _ = printed_algorithm(operators, y)

    assert error(RankExpander(operators)(wrong), y) < 1e-10
    assert error(wrong, x) > 0.3
    assert error(recover_psd(operators, y).x, x) < 1e-8


@pytest.mark.parametrize("size", [(40, 20, 2, 1), (50, 10, 2, 1)])
def test_an_unidentifiable_matrix_is_flagged(size, dtype):
    operators, y, _ = planted(*size, dtype)

    result = recover_psd(operators, y)

    assert not result.certified
    assert "other matrices may fit" in result.reason
    assert result.residual < 1e-8 * np.linalg.norm(y)


def test_the_predicted_region_is_the_certified_one():
    for d in (2, 3, 4):
        for m in range(6, 20, 3):
            for rank in (1, 2, 3):
                operators, y, _ = planted(20, m, d, rank)
                estimate, gap = recover_exactly(operators, y, True, DOUBLE)
                inside = in_algebraic_region(20, m, d, rank)
                assert (estimate is not None) == (not gap) == inside


@pytest.mark.parametrize(("rank", "most"), [(3, 0.015), (5, 0.03)])
@pytest.mark.parametrize("rank_given", [True, False])
def test_noisy_data_is_polished(rank, most, rank_given, error):
    operators, y, x = planted(60, 30, 4, rank, noise=0.01)

    result = recover_psd(operators, y, rank if rank_given else None)

    assert (result.certified, result.converged, result.rank) == (False, True, rank)
    assert error(result.x, x) < most
    assert result.residual == pytest.approx(
        np.linalg.norm(RankExpander(operators)(result.x) - y)
    )


def test_noisy_indefinite_data_keeps_its_signs(dtype, error):
    operators, y, x = planted(40, 24, 4, 3, dtype, 0, np.array([1, -1, -1]), 0.01)

    result = recover_hermitian(operators, y, 3)

    assert error(result.x, x) < 0.025
    assert sorted(np.sign(result.values)) == [-1, -1, 1]


def test_a_measurement_of_full_rank_is_fitted(error):
    operators, y, x = planted(30, 20, 8, 3)

    assert error(recover_psd(operators, y).x, x) < 1e-8


@pytest.mark.parametrize("least", [1e-6, 1e-8, 1e-10, 1e-12])
def test_spread_eigenvalues_are_recovered(least, error):
    operators, y, x = planted(60, 30, 4, 3, weights=np.array([1, 1e-3, least]))

    assert error(recover_psd(operators, y, rank=3).x, x) < 1e-8


def test_cancelling_terms_are_flagged(rng):
    operators = rng.normal(size=(4, 30, 60))
    u = rng.normal(size=60)
    v = np.linalg.lstsq(operators[1], operators[0] @ u)[0]
    y = RankExpander(operators)(np.outer(u, u) - np.outer(v, v))

    result = recover_hermitian(operators, y)

    assert (result.certified, result.method) == (False, "fit")
    assert "cancel" in result.reason


@pytest.mark.parametrize("gain", [1e-30, 1, 1e30])
@pytest.mark.parametrize("scale", [1e-30, 1e30])
@pytest.mark.parametrize("rank", [2, 4])
def test_units_decide_nothing(gain, scale, rank, error):
    operators, y, x = planted(40, 20, 3, rank)

    result = recover_psd(gain * operators, gain**2 * scale * y)

    assert result.certified == (rank == 2)
    assert error(result.x, scale * x) < 1e-8


@pytest.mark.parametrize("kind", [np.float32, np.complex64])
def test_single_precision_is_kept_and_certified(kind, error):
    operators, _, x = planted(60, 30, 4, 3, kind)
    operators = operators.astype(kind)

    result = recover_psd(operators, RankExpander(operators)(x.astype(kind)))

    assert result.certified
    assert result.x.dtype == kind
    assert error(result.x, x) < 1e-4


@pytest.mark.parametrize("precision", [np.complex64, complex])
def test_nearly_blind_operators_never_certify_a_wrong_matrix(precision, error):
    """X has a large part along a direction that the operators barely see."""
    certified = 0
    for seed in range(24):
        operators, _, x = planted(12, 12, 2, 1, complex, seed)
        operators[..., 1] = operators[..., 0] + 10 ** (-seed / 2) * operators[..., 1]
        x[:2, :2] += [[1, -1], [-1, 1]]
        y = RankExpander(operators)(x)

        result = recover_psd(operators.astype(precision), y.astype(precision), rank=1)

        if result.certified:
            certified += 1
            assert error(result.x, x) < (1e-6 if precision is complex else 2e-3)
    assert 0 < certified < 24


def test_a_coordinate_that_no_operator_sees_prevents_the_proof(error):
    operators, _, x = planted(20, 16, 3, 1)
    operators[..., 0] = 0

    result = recover_psd(operators, RankExpander(operators)(x))

    assert not result.certified
    assert error(result.x[1:, 1:], x[1:, 1:]) < 1e-8


def test_zero_and_impossible_measurements():
    operators, y, _ = planted(20, 16, 3, 2)

    zero = recover_psd(operators, 0 * y)
    assert zero.certified
    assert_array_equal(zero.x, np.zeros((20, 20)))
    assert not recover_psd(operators[:1], 0 * y).certified
    assert not recover_psd(0 * operators, y).certified
    negative = recover_psd(operators, -y)
    assert "negative eigenvalues" in negative.reason
    assert_allclose(negative.residual, np.linalg.norm(y), rtol=1e-3)


def test_inputs_are_unchanged_and_the_result_pickles():
    operators, y, _ = planted(40, 20, 3, 4)
    operators.flags.writeable = y.flags.writeable = False

    result = recover_psd(operators, y)

    assert_array_equal(
        pickle.loads(pickle.dumps(result)).x, recover_psd(operators, y).x
    )


def test_the_misfit_has_the_right_gradient(rng):
    stacked, y = gaussian(rng, (12, 5), complex), planted(5, 4, 3, 2, complex)[1]
    misfit = ExpanderMisfit(stacked, y, np.array([1.0, -1.0]), 1e-7)
    x, v = gaussian(rng, (2, 5, 2), complex)

    slope = (misfit.value(x + 1e-6 * v) - misfit.value(x - 1e-6 * v)) / 2e-6

    assert_allclose(np.vdot(misfit.evaluate(x).gradient, v).real, slope, rtol=1e-6)


@pytest.mark.parametrize(
    ("y", "rank", "cause"),
    [
        (np.eye(4), None, r"Y must have shape \(3, 3\)"),
        (np.full((3, 3), np.nan), None, "Y contains NaN"),
        (np.triu(np.ones((3, 3))), None, "Y must be Hermitian"),
        (np.eye(3), 6, "rank must be at most 5"),
        (1e-305 * np.eye(3), 1, "range of floating-point"),
    ],
)
def test_bad_input_is_named(y, rank, cause):
    with pytest.raises(ValueError, match=cause):
        recover_psd(planted(5, 3, 2, 1)[0], y, rank)
