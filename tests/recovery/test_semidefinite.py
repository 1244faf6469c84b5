import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator

from manifoldkit import Status
from manifoldkit.recovery import complete_matrix, minimize_nuclear_norm
from manifoldkit.recovery.spectrum import examine_hermitian
from manifoldkit.recovery.vectors import gaussian
from tests.support.recovery import intensities


def assert_least_trace(result, operator, y, epsilon):
    back = (operator.conj().T @ result.dual).reshape(result.x.shape)
    top = np.linalg.eigvalsh(back + back.conj().T)[-1] / 2
    bound = (np.vdot(y, result.dual).real - epsilon * norm(result.dual)) / top
    assert result.certified, result.reason
    assert_array_equal(result.left, result.right)
    assert result.values.min() > 0
    assert_allclose(np.trace(result.x).real, bound, rtol=1.01e-6)
    assert norm(operator @ result.x.ravel() - y) <= epsilon + 1.01e-6 * norm(y)


def test_phases_are_retrieved_from_intensities(rng, error):
    operator, y, v = intensities(64, 384, rng)
    steps = []

    result = minimize_nuclear_norm(
        operator, y, (64, 64), psd=True, callbacks=steps.append
    )

    assert_least_trace(result, operator, y, 0)
    assert error(result.x, np.outer(v, v.conj())) < 1e-4
    assert len(steps) < 700


def test_an_operator_need_only_be_right_on_hermitian_matrices(rng, error):
    matrix, y, v = intensities(12, 96, rng)
    operator = LinearOperator(
        matrix.shape, lambda x: (matrix @ x).real, matrix.conj().T.dot, dtype=complex
    )

    result = minimize_nuclear_norm(operator, y, (12, 12), psd=True)

    assert error(result.x, np.outer(v, v.conj())) < 1e-4


@pytest.mark.parametrize("n", [8, 40])
def test_noisy_intensities_give_the_least_trace(n, rng):
    operator, y, _ = intensities(n, 6 * n, rng)
    noise = rng.normal(size=y.size) * 0.02 * y.mean()

    result = minimize_nuclear_norm(operator, y + noise, (n, n), norm(noise), psd=True)

    assert_least_trace(result, operator, y + noise, norm(noise))


@pytest.mark.parametrize("noise", [0, 0.05])
def test_too_few_measurements_match_scs(noise, rng):
    cvxpy = pytest.importorskip("cvxpy")
    factor, operator = rng.normal(size=(10, 5)), rng.normal(size=(25, 100))
    y = operator @ (factor @ factor.T).ravel()
    x, epsilon = cvxpy.Variable((10, 10), PSD=True), noise * norm(y)
    fits = cvxpy.norm(operator @ cvxpy.vec(x, order="C") - y) <= epsilon
    problem = cvxpy.Problem(cvxpy.Minimize(cvxpy.trace(x)), [fits])

    result = minimize_nuclear_norm(operator, y, (10, 10), epsilon, psd=True)

    assert_least_trace(result, operator, y, epsilon)
    assert_allclose(result.value, problem.solve(solver="SCS", eps=1e-8), rtol=1e-5)


@pytest.mark.parametrize("n", [30, 450])
def test_one_triangle_of_a_gram_matrix_is_enough(n, dtype, rng, error):
    factor = gaussian(rng, (n, 2), dtype)
    x = factor @ factor.conj().T
    known = np.triu(rng.random(x.shape) < 24 / n)

    result = complete_matrix(np.where(known, x, np.nan), psd=True)

    assert (result.certified, result.rank) == (True, 2)
    assert error(result.x, x) < 1e-5


def test_positivity_decides_the_diagonal():
    given = [[None, 1], [1, None]]

    assert_allclose(complete_matrix(given, psd=True).x, 1, atol=1e-5)
    assert_allclose(complete_matrix([[4, 1], [1, None]], psd=True).x[1, 1], 0.25, 1e-4)


@pytest.mark.parametrize(
    ("given", "nearest"),
    [
        ([[-1, None], [None, -1]], [[0, 0], [0, 0]]),
        ([[1, 2], [2, 1]], [[1.5, 1.5], [1.5, 1.5]]),
        ([[1, 1], [2, 9]], [[1, 1.5], [1.5, 9]]),
    ],
)
def test_entries_of_no_semidefinite_matrix_are_flagged(given, nearest):
    result = complete_matrix(given, psd=True)

    assert (result.status, result.certified) == (Status.INFEASIBLE, False)
    assert_allclose(result.x, nearest, atol=0.05)


def test_noise_that_epsilon_leaves_out_is_soon_refuted(rng, error):
    operator, y, v = intensities(32, 192, rng)
    y += rng.normal(size=y.size) * 0.02 * y.mean()

    result = minimize_nuclear_norm(operator, y, (32, 32), psd=True, history=True)

    back = (operator.conj().T @ result.dual).reshape(32, 32)
    top = np.linalg.eigvalsh(back + back.conj().T)[-1] / 2
    assert result.status is Status.INFEASIBLE
    assert np.vdot(y, result.dual).real > 30 * result.value * max(top, 0)
    assert error(result.x, np.outer(v, v.conj())) < 0.05
    assert result.history.value.size < 1000


@pytest.mark.parametrize("corner", [1e-1, 1e-2, 1e-3])
def test_a_completion_far_larger_than_its_data_is_not_refuted(corner):
    result = complete_matrix([[corner, 1], [1, None]], psd=True)

    assert result.certified
    assert_allclose(result.x[1, 1], 1 / corner, 1e-4)


@pytest.mark.parametrize("side", [30, 420])
@pytest.mark.parametrize("hidden", [0.5, 1 + 1e-5, 2])
def test_the_eigenvalue_bound_is_safe_and_ignores_negative_ones(
    side, hidden, dtype, rng
):
    v = np.linalg.qr(gaussian(rng, (side, 30), dtype)).Q
    values = np.r_[1 + 1e-7 * rng.normal(size=5), hidden, np.linspace(0.98, -9, 24)]

    bound = examine_hermitian((v * values) @ v.conj().T, v[:, :5], 1.0, 3, True).norm

    assert 1 - 1e-13 <= bound / values.max() <= 1 + 1e-8


def test_the_matrix_must_be_square():
    with pytest.raises(ValueError, match="square"):
        complete_matrix(np.ones((2, 3)), psd=True)
    with pytest.raises(ValueError, match="square"):
        minimize_nuclear_norm(np.ones((1, 6)), [1], (2, 3), psd=True)
