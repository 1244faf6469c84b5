"""What the quotient accepts, what it refuses, and the parts that it offers."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import manifoldkit as mk
from tests.support.memory import peak_megabytes
from tests.support.quotients import gaussian, paper_family

A = np.array([[2, 1j, 0], [-1j, 2, 1], [0, 1, 3]])
B = np.array([[1, 0, 1j], [0, 2, 0], [-1j, 0, 1]])
MAXIMA = {1: 1.632408638, 2: 1.720657224}
SKEWED, INDEFINITE = A + np.eye(3, k=1), np.diag([1, 1, -0.1])


@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize("factor", [1, 1e-30, 1e30, 1e-250, 1e250])
@pytest.mark.parametrize("dtype", ["c16", "c8"])
def test_scaling_keeps_the_subspace_and_shifts_the_value(p, factor, dtype):
    if dtype == "c8":
        factor = np.clip(factor, 1e-35, 1e35)
    result = mk.maximize_quotient(
        (factor * A).astype(dtype), (factor * B).astype(dtype), p
    )
    tolerance = 1e-9 if dtype == "c16" else 1e-4
    assert_allclose(
        result.value, MAXIMA[p] + p * np.log(factor), rtol=0, atol=tolerance
    )
    x = mk.maximize_quotient(A, B, p).x
    assert_allclose(result.x @ result.x.conj().T, x @ x.conj().T, atol=tolerance**0.5)


@pytest.mark.parametrize("seed", range(10))
def test_rounded_matrices_are_accepted(seed):
    turn = np.linalg.qr(gaussian(np.random.default_rng(seed), 3, 3))[0]
    turned = turn @ np.array([A, B]) @ turn.conj().T
    as_text = np.vectorize(lambda z: complex(f"{z:.5g}"))
    for a, b in (turned.astype("c8"), as_text(turned)):
        assert_allclose(mk.maximize_quotient(a, b, 2).value, MAXIMA[2], atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((A, B, 3), "B's rank is below p"),
        ((A, 0 * B, 1), "B's rank is below p"),
        ((np.diag([1, 1, 1e-12]), np.diag([1, 1, 1e-17]), 3), "B's rank is below p"),
        ((SKEWED, B, 1), "A is not Hermitian"),
        ((A, SKEWED, 1), "B is not Hermitian"),
        ((INDEFINITE, B, 1), "A is not positive definite"),
        ((B, B, 1), "A is not positive definite"),
        ((0 * A, B, 1), "A is not positive definite"),
        ((A, INDEFINITE, 1), "B is not positive semidefinite"),
        ((A * np.nan, B, 1), "A is not finite"),
        ((A, B + np.inf, 1), "B is not finite"),
        ((A, np.eye(4), 1), r"shapes that differ: \(3, 3\) and \(4, 4\)"),
        (([A] * 2, [B] * 3, 1), "batch shapes that differ"),
        ((A[:2], B, 1), "A must be square"),
        ((A, [[1, 2], [3]], 1), "B has rows of different lengths"),
        ((None, B, 1), "A must hold numbers"),
        ((A, B, 4), "p = 4 must not exceed n = 3"),
        ((np.empty((0, 3, 3)), B, 4), "p = 4 must not exceed n = 3"),
        ((A, B, 0), "p must be at least 1"),
        ((A, B, None), "p must be a whole number"),
        ((A, B, 2, 0.9), "beta must be at least 1"),
        ((A, B, 2, 2, -1), "alpha must be above 0"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mk.maximize_quotient(*arguments)


def test_complex_matrices_need_the_complex_sphere():
    with pytest.raises(ValueError, match="ComplexHypersphere"):
        mk.maximize(mk.DeterminantQuotient(A, B), mk.RealHypersphere(3, 2))


@pytest.mark.parametrize("starts", [1, 2])
def test_bad_problems_spoil_no_others(starts):
    bad = {
        "A_NOT_FINITE": (A * np.nan, B),
        "A_NOT_HERMITIAN": (SKEWED, B),
        "A_NOT_POSITIVE_DEFINITE": (INDEFINITE, B),
        "B_NOT_FINITE": (A, B + np.inf),
        "B_NOT_HERMITIAN": (A, SKEWED),
        "B_NOT_POSITIVE_SEMIDEFINITE": (A, INDEFINITE),
        "B_RANK_TOO_LOW": (A, np.ones((3, 3))),
    }
    pairs = np.tile([A, B], (1000, 1, 1, 1))
    rows = np.arange(len(bad)) * 99
    pairs[rows] = list(bad.values())
    result = mk.maximize_quotient(pairs[:, 0], pairs[:, 1], 2, starts=starts)
    assert [status.name for status in result.status[rows]] == list(bad)
    assert np.isnan([result.value[rows], result.upper_bound[rows]]).all()
    assert_allclose(np.delete(result.value, rows), MAXIMA[2], atol=1e-9)
    assert result.converged.sum() == 1000 - len(bad)


def test_an_empty_batch_gives_an_empty_result():
    result = mk.maximize_quotient(np.empty((0, 3, 3)), np.empty((0, 3, 3)), 2)
    assert result.x.shape == (0, 3, 2)
    assert result.value.shape == result.upper_bound.shape == result.status.shape == (0,)


@pytest.mark.parametrize(
    "convert",
    [
        np.asarray,
        np.ndarray.tolist,
        sparse.csr_array,
        sparse.coo_matrix,
        aslinearoperator,
    ],
)
def test_other_containers_give_the_float_arrays_result(convert):
    a, b = np.array([[2, 1, 0], [1, 2, 1], [0, 1, 3]]), np.diag([1, 2, 3])
    expected = mk.maximize_quotient(1.0 * a, 1.0 * b, 2)
    assert_array_equal(mk.maximize_quotient(convert(a), convert(b), 2).x, expected.x)


def test_one_matrix_can_serve_a_whole_batch():
    many = np.array([B, 2 * B, np.eye(3)])
    expected = mk.maximize_quotient([np.eye(3)] * 3, many, 2).value
    assert_allclose(mk.maximize_quotient(np.eye(3), many, 2).value, expected)
    assert_allclose(
        mk.maximize_quotient([A, 4 * A], B, 2).value, MAXIMA[2] - np.log([1, 16])
    )


@pytest.mark.parametrize(
    ("manifold", "p"),
    [
        (mk.ComplexHypersphere(3), 1),
        (mk.ComplexHypersphere(3, 2, 2), 2),
        (mk.ComplexGrassmann(3, 2), 2),
        (mk.ComplexStiefel(3, 2), 2),
        (mk.ComplexOblique(3, 2), 2),
    ],
    ids=repr,
)
@pytest.mark.parametrize("log", [True, False])
@pytest.mark.parametrize("stepper", [mk.RetractionStepper(), mk.TrustRegionStepper()])
def test_the_criterion_serves_other_manifolds_and_steppers(manifold, p, log, stepper):
    criterion = pickle.loads(pickle.dumps(mk.DeterminantQuotient(A, B, log=log)))
    assert mk.check_criterion(criterion, manifold).ok
    for start in (None, manifold.random_point(0), manifold.random_point(0, (2,))):
        result = mk.maximize(criterion, manifold, start, stepper=stepper)
        assert np.all(result.converged)
        assert_allclose(
            result.value if log else np.log(result.value), MAXIMA[p], atol=1e-9
        )


@pytest.mark.parametrize("log", [True, False])
@pytest.mark.parametrize(
    "start",
    [[[1, 0], [0, 1], [1j, 0]], [[1, 1], [0, 0], [0, 0]]],
    ids=["null", "rank one"],
)
def test_a_singular_start_is_perturbed(log, start):
    result = mk.maximize(
        mk.DeterminantQuotient(A, B, log=log), mk.ComplexHypersphere(3, 2, 2), start
    )
    assert_allclose(result.value if log else np.log(result.value), MAXIMA[2], atol=1e-9)


@pytest.mark.parametrize("beta", [1, 2])
def test_the_raw_gradient_exists_where_the_numerator_is_singular(beta):
    x = np.array([[1, 0], [0, 1], [1j, 0]])
    value, gradient, _ = mk.DeterminantQuotient(A, B, beta, log=False).evaluate(x)
    assert_allclose(value, 0, atol=1e-15)
    assert_allclose(gradient, 0, atol=1e-14)


def test_memory_does_not_grow_with_the_batch():
    pairs = paper_family(np.random.default_rng(0), 12_000)
    peaks = [
        peak_megabytes(
            lambda k=k: mk.maximize_quotient(pairs[0][:k], pairs[1][:k], 5, n_jobs=1)
        )[0]
        for k in (2000, 12_000)
    ]
    # The results take 0.7 kB a problem.
    assert peaks[1] < peaks[0] + 15


def banded(n, bands):
    lower = sparse.diags_array(
        [1.0 * band for band in bands[1:]],
        offsets=-np.arange(1, len(bands)),
        shape=(n, n),
    )
    return sparse.csr_array(
        sparse.diags_array(bands[0] * np.ones(n)) + lower + lower.conj().T
    )


@pytest.mark.parametrize("beta", [1, 2])
@pytest.mark.parametrize("coupling", [-1, 1j])
def test_large_toeplitz_matrices_reach_their_closed_form(beta, coupling):
    n = 5000
    cosines = np.cos(np.pi * np.arange(1, n + 1) / (n + 1))
    logs = beta * np.log(3 + cosines) - np.log(4 - 2 * cosines)
    result = mk.maximize_quotient(
        banded(n, [4, coupling]), banded(n, [3, -0.5 * coupling]), 3, beta
    )
    assert result.converged
    assert_allclose(result.value, np.sort(logs)[-3:].sum(), atol=1e-7)


def test_large_diagonal_matrices_avoid_their_many_local_maxima():
    rng = np.random.default_rng(0)
    a = 10 ** rng.uniform(-3, 0, 3000)
    b = np.sqrt(a) * rng.uniform(0.1, 1, 3000)
    b[[5, 50, 500]] = 1.5 * np.sqrt(a[[5, 50, 500]])
    result = mk.maximize_quotient(sparse.diags_array(a), sparse.diags_array(b), 3)
    assert_allclose(result.value, 6 * np.log(1.5), atol=1e-9)


def test_large_operators_give_the_sparse_matrices_result():
    n = 2000
    a = banded(n, [4, 1j])
    b = banded(n, [1 + 9 * 0.8 ** np.arange(n), 0.3])
    expected = mk.maximize_quotient(a, b, 3)
    # Shuffled, they are no longer banded.
    order = np.random.default_rng(0).permutation(n)
    operators = (aslinearoperator(m.tocsr()[order][:, order]) for m in (a, b))
    result = mk.maximize_quotient(*operators, 3, starts=2)
    assert result.converged
    assert_allclose(result.value, expected.value, atol=1e-9)
    assert_allclose(
        expected.value, mk.maximize_quotient(a[:99, :99], b[:99, :99], 3).value
    )


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [
        ([1, 1], [1, 0], "A is not positive definite"),
        ([3, 1], [1, 1], "B is not positive semidefinite"),
        ([3, 1], [0, 0], "B's rank is below p"),
        ([3, np.nan], [1, 0], "A is not finite"),
        ([3, 1], [1j, 0], "B is not Hermitian"),
    ],
)
def test_bad_large_matrices_are_named(a, b, message):
    with pytest.raises(ValueError, match=message):
        mk.maximize_quotient(banded(2000, a), banded(2000, b), 2)
