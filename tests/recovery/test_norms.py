"""Nuclear-norm and ℓ1 minimisation. Each certificate is checked again from scratch."""

import numpy as np
import pytest
import scipy.fft
import scipy.optimize
import scipy.sparse
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from manifoldkit import Status
from manifoldkit.recovery import minimize_l1, minimize_nuclear_norm
from manifoldkit.recovery.vectors import gaussian
from tests.support.recovery import assert_optimal

FORMS = [np.asarray, scipy.sparse.csr_array, aslinearoperator]


def low_rank(rng, shape, rank, dtype=float):
    return gaussian(rng, (shape[0], rank), dtype) @ gaussian(
        rng, (rank, shape[1]), dtype
    )


def sparse_vector(rng, n, nonzeros, dtype=float):
    return gaussian(rng, (n,), dtype) * (rng.permutation(n) < nonzeros)


def measured(rng, x, count, noise=0.0):
    matrix = gaussian(rng, (count, x.size), x.dtype)
    y, error = matrix @ x.ravel(), gaussian(rng, (count,), x.dtype)
    epsilon = noise * norm(y)
    return matrix, y + error * epsilon / norm(error), epsilon


@pytest.fixture(params=["nuclear", "l1"])
def solve(request):
    """Either solver, for twelve unknowns."""
    if request.param == "l1":
        return minimize_l1
    return lambda a, y, *rest, **options: minimize_nuclear_norm(
        a, y, (3, 4), *rest, **options
    )


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("n", "rank", "count"), [(20, 2, 240), (60, 3, 1200), (20, 4, 200)]
)
def test_gaussian_measurements_of_square_matrices(n, rank, count, noise, rng, error):
    x = low_rank(rng, (n, n), rank)
    matrix, y, epsilon = measured(rng, x, count, noise)

    result = minimize_nuclear_norm(matrix, y, (n, n), epsilon)

    assert_optimal(result, matrix, y, epsilon)
    if noise or rank == 4:
        assert result.rank > rank
    else:
        assert result.rank == rank
        assert error(result.x, x) < 1e-5


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(8, 25), (25, 8)])
def test_each_form_of_operator_recovers_a_rectangular_matrix(
    form, shape, dtype, rng, error
):
    x = low_rank(rng, shape, 2, dtype)
    matrix, y, _ = measured(rng, x, 150)

    assert error(minimize_nuclear_norm(form(matrix), y, shape).x, x) < 1e-5


def test_a_large_complex_matrix_is_solved_to_a_tight_tolerance(rng):
    """Its inner products run in single precision, which must not limit the answer."""
    matrix, y, epsilon = measured(rng, low_rank(rng, (20, 35), 2, complex), 400, 0.05)

    result = minimize_nuclear_norm(matrix, y, (20, 35), epsilon, tol=1e-10)

    assert_optimal(result, matrix, y, epsilon, tol=1e-10)


def test_identity_measurements_shrink_the_values():
    values, shrunk = [3, 2, 1], [2.5, 1.5, 0.5]

    matrix = minimize_nuclear_norm(
        np.eye(9), np.diag(values).ravel(), (3, 3), 0.75**0.5
    )

    assert_allclose(matrix.x, np.diag(shrunk), atol=1e-5)
    assert_allclose(minimize_l1(np.eye(3), values, 0.75**0.5).x, shrunk, atol=1e-5)


@pytest.mark.parametrize(("rank", "count", "noise"), [(2, 240, 0.05), (4, 200, 0)])
def test_the_objective_matches_scs(rank, count, noise, rng):
    cvxpy = pytest.importorskip("cvxpy")
    matrix, y, epsilon = measured(rng, low_rank(rng, (20, 20), rank), count, noise)
    x = cvxpy.Variable((20, 20))
    fits = cvxpy.norm(matrix @ cvxpy.vec(x, order="C") - y) <= epsilon
    problem = cvxpy.Problem(cvxpy.Minimize(cvxpy.normNuc(x)), [fits])

    result = minimize_nuclear_norm(matrix, y, (20, 20), epsilon)

    assert_allclose(result.value, problem.solve(solver="SCS", eps=1e-8), rtol=1e-5)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_gaussian_measurements_of_a_sparse_vector(noise, dtype, rng, error):
    x = sparse_vector(rng, 2000, 50, dtype)
    matrix, y, epsilon = measured(rng, x, 500, noise)

    result = minimize_l1(matrix, y, epsilon)

    assert_optimal(result, matrix, y, epsilon)
    assert error(result.x, x) < (0.15 if noise else 1e-5)


@pytest.mark.parametrize("form", FORMS)
def test_an_unrecoverable_vector_matches_linear_programming(form, rng):
    matrix, y, _ = measured(rng, sparse_vector(rng, 100, 25), 40)
    split = np.hstack([matrix, -matrix])
    reference = scipy.optimize.linprog(np.ones(200), A_eq=split, b_eq=y)

    result = minimize_l1(form(matrix), y)

    assert_optimal(result, matrix, y, 0)
    assert_allclose(result.value, reference.fun, rtol=2e-6)


@pytest.mark.parametrize("noise", [0, 1e-5, 1e-2])
def test_a_coherent_dictionary_is_solved(noise, rng):
    steering = np.exp(1j * np.pi * np.outer(np.arange(12), np.linspace(-1, 1, 150)))
    y = steering[:, [40, 47, 100]] @ gaussian(rng, (3,), complex)

    assert_optimal(minimize_l1(steering, y, noise), steering, y, noise)


def test_a_fast_transform_is_used_without_its_matrix(rng, error):
    n = 2**14
    x, rows = sparse_vector(rng, n, 100), rng.permutation(n)[:2000]
    operator = LinearOperator(
        (2000, n),
        lambda v: scipy.fft.dct(v, norm="ortho")[rows],
        lambda w: scipy.fft.idct(np.bincount(rows, w, n), norm="ortho"),
    )

    assert error(minimize_l1(operator, operator @ x).x, x) < 1e-5


@pytest.mark.parametrize("seed", range(24))
def test_random_problems_at_any_scale_are_certified_rightly(solve, seed):
    rng = np.random.default_rng(seed)
    x = gaussian(rng, (12,), (float, complex)[seed % 2])
    noise = (0, 1e-3, 0.1, 3)[seed // 2 % 4]
    matrix, y, epsilon = measured(rng, x, rng.integers(1, 16), noise)
    gain, scale = 10.0 ** rng.integers(-30, 31, 2)
    matrix, y, epsilon = gain * matrix, scale * y, scale * min(epsilon, 0.99 * norm(y))

    assert_optimal(solve(FORMS[seed % 3](matrix), y, epsilon), matrix, y, epsilon)


def test_rows_in_different_units_are_solved(solve, rng):
    matrix = rng.normal(size=(9, 12)) * np.logspace(-2, 2, 9)[:, None]
    y = matrix @ rng.normal(size=12)

    assert_optimal(solve(matrix, y), matrix, y, 0)


@pytest.mark.parametrize("noise", [0, 1e-4, 0.05])
def test_an_ill_conditioned_operator_is_solved(solve, noise, rng):
    mixing = np.linalg.qr(rng.normal(size=(9, 9))).Q * np.logspace(0, -4, 9)
    matrix = mixing @ rng.normal(size=(9, 12))
    y = matrix @ rng.normal(size=12)

    assert_optimal(solve(matrix, y, noise * norm(y)), matrix, y, noise * norm(y))


@pytest.mark.parametrize("kind", [np.float32, np.complex64])
@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_single_precision_is_kept(solve, kind, scale, rng, error):
    x = gaussian(rng, (12,), kind)
    matrix = (scale * gaussian(rng, (30, 12), kind)).astype(kind)

    result = solve(matrix, matrix @ x.astype(kind))

    assert result.certified
    assert result.x.dtype == kind
    assert error(result.x.ravel(), x) < 1e-3


def test_a_real_operator_measures_complex_unknowns(solve, rng, error):
    matrix, x = rng.integers(-3, 4, (20, 12)), gaussian(rng, (12,), complex)

    assert error(solve(matrix.tolist(), matrix @ x).x.ravel(), x) < 1e-5


@pytest.mark.parametrize(("y", "epsilon"), [([3, 4], 5), ([3, 4], np.inf), ([0, 0], 0)])
def test_zero_is_the_answer_when_it_fits(solve, y, epsilon):
    result = solve(np.ones((2, 12)), y, epsilon)

    assert result.certified
    assert result.x.size == 12
    assert not result.x.any()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_inconsistent_measurements_give_the_closest_fit(solve, form, epsilon, rng):
    matrix, y = rng.normal(size=(30, 12)), rng.normal(size=30)

    result = solve(form(matrix), y, epsilon)

    assert (result.certified, result.converged) == (False, False)
    assert result.status is Status.INFEASIBLE
    assert "inconsistent" in result.reason
    assert_allclose(result.x.ravel(), np.linalg.lstsq(matrix, y)[0], atol=1e-4)


def test_inconsistency_is_found_in_an_operator_too_large_to_decompose():
    twice = scipy.sparse.vstack([scipy.sparse.eye_array(3000)] * 2)

    result = minimize_l1(twice, np.repeat([1, 3], 3000))

    assert "inconsistent" in result.reason
    assert_allclose(result.x, 2, atol=1e-5)


@pytest.mark.parametrize("entry", [0, 1])
def test_measurements_outside_the_range_give_zero(solve, entry):
    result = solve(np.full((2, 12), entry), [1, -1])

    assert "inconsistent" in result.reason
    assert not result.x.any()


def test_inputs_are_unchanged_and_answers_repeat(solve, rng):
    matrix, y, epsilon = measured(rng, rng.normal(size=12), 8, 0.1)
    matrix.flags.writeable = y.flags.writeable = False

    assert_array_equal(solve(matrix, y, epsilon).x, solve(matrix, y, epsilon).x)


ONES = np.ones((2, 12))
FAULTY = [
    (ONES, [1, np.nan], {}, "y contains NaN"),
    (ONES, [1, 2, 3], {}, "one row for each of the 3 entries"),
    (ONES, [[1], [2]], {}, "y must be 1-dimensional"),
    (ONES, [], {}, "y is empty"),
    (ONES, ["a", "b"], {}, "y must hold numbers"),
    (ONES[0], [1], {}, "operator must be 2-dimensional"),
    (ONES * np.inf, [1, 2], {}, "operator contains NaN or infinity"),
    (scipy.sparse.csr_array(ONES * np.nan), [1, 2], {}, "operator contains NaN"),
    (aslinearoperator(ONES * np.nan), [1, 2], {}, "operator returned NaN"),
    (LinearOperator((2, 12), ONES.dot), [1, 2], {}, "needs rmatvec"),
    (
        LinearOperator((2, 12), (1j * ONES).dot, (1j * ONES.T).dot),
        [1, 2],
        {},
        "conjugate",
    ),
    (ONES, [1, 2], {"epsilon": -1}, "epsilon must be from 0"),
    (ONES, [1, 2], {"epsilon": np.nan}, "epsilon must be from 0"),
    (ONES, [1, 2], {"tol": 0}, "tol must be from 1e-12"),
]


@pytest.mark.parametrize(("operator", "y", "options", "cause"), FAULTY)
def test_bad_input_is_named(solve, operator, y, options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        solve(operator, y, **options)


@pytest.mark.parametrize("shape", [(4, 4), (12,), 12, (-3, -4)])
def test_a_wrong_shape_is_named(shape):
    with pytest.raises(ValueError, match="shape"):
        minimize_nuclear_norm(ONES, [1, 2], shape)
