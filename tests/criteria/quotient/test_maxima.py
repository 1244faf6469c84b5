"""The maximum of the quotient against independent answers."""

import numpy as np
import pymanopt
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigvalsh
from scipy.optimize import minimize_scalar

import manifoldkit as mk
from tests.support.quotient_stress import stress
from tests.support.quotients import (
    best_known,
    gaussian,
    hard_family,
    hermitian,
    log_quotient,
    measured_family,
    paper_family,
)

fields = pytest.mark.parametrize(
    "field", [np.real, np.asarray], ids=["real", "complex"]
)


def pair(field, n=6):
    factors = field(gaussian(np.random.default_rng(0), 2, n, n + 2))
    return factors @ factors.conj().mT


def assert_maximum(A, B, p, beta, expected):
    result = mk.maximize_quotient(A, B, p, beta)
    assert result.converged
    assert result.x.dtype == A.dtype
    assert_allclose(result.value, expected, rtol=0, atol=1e-9)
    assert_allclose(log_quotient(A, B, beta, result.x)[0], expected, rtol=0, atol=1e-9)
    assert result.upper_bound >= max(expected, result.value)
    return result


@fields
@pytest.mark.parametrize("p", [1, 3, 5])
def test_beta_one_gives_the_largest_generalised_eigenvalues(field, p):
    A, B = pair(field)
    result = assert_maximum(A, B, p, 1, np.log(eigvalsh(B, A)[-p:]).sum())
    assert result.upper_bound - result.value < 1e-9


@fields
@pytest.mark.parametrize("kind", ["generic", "identity", "equal"])
@pytest.mark.parametrize("beta", [1.5, 7])
def test_commuting_matrices_give_the_best_ratios(field, kind, beta):
    b, vectors = np.linalg.eigh(pair(field)[1])
    a = {
        "generic": np.random.default_rng(1).uniform(0.1, 9, 6),
        "identity": np.ones(6),
        "equal": b,
    }[kind]
    expected = np.sort(np.log(b**beta / a))[-3:].sum()
    assert_maximum(hermitian(vectors, a), hermitian(vectors, b), 3, beta, expected)


@fields
def test_all_columns_give_the_determinants(field):
    A, B = pair(field)
    assert_maximum(
        A, B, 6, 2.5, 2.5 * np.linalg.slogdet(B)[1] - np.linalg.slogdet(A)[1]
    )


@fields
@pytest.mark.parametrize("beta", [1.3, 2, 5])
def test_one_column_matches_a_scan_over_one_variable(field, beta):
    A, B = pair(field)

    def loss(t):
        tangent = A / (beta * t) + (1 - 1 / beta) * np.eye(6)
        return np.log(t) - beta * np.log(eigvalsh(B, tangent)[-1])

    grid = np.geomspace(*eigvalsh(A)[[0, -1]], 100)
    best = min(grid, key=loss)
    peak = minimize_scalar(
        loss, bounds=(best / 1.2, best * 1.2), options={"xatol": 1e-9}
    )
    assert_maximum(A, B, 1, beta, -peak.fun)


@fields
def test_pymanopt_finds_nothing_better_from_many_starts(field):
    A, B = pair(field)
    starts = np.linalg.qr(field(gaussian(np.random.default_rng(2), 6, 6, 3)))[0]
    spaces = pymanopt.manifolds
    space = (spaces.ComplexGrassmann if np.iscomplexobj(A) else spaces.Grassmann)(6, 3)
    wrap = pymanopt.function.numpy(space)
    problem = pymanopt.Problem(
        space,
        wrap(lambda x: -log_quotient(A, B, 2, x)[0]),
        euclidean_gradient=wrap(lambda x: -log_quotient(A, B, 2, x)[1]),
    )
    peer = pymanopt.optimizers.ConjugateGradient("PolakRibiere", verbosity=0)
    assert_maximum(
        A, B, 3, 2, -min(peer.run(problem, initial_point=x).cost for x in starts)
    )


@pytest.mark.parametrize("alpha", [1e-6, 1, 1e6])
def test_alpha_only_shifts_the_value(alpha):
    A, B = pair(np.asarray)
    unit, result = (
        mk.maximize_quotient(A, B, 3, 2.5),
        mk.maximize_quotient(A, B, 3, 2.5, alpha),
    )
    shift = 3 * 1.5 * np.log(alpha / 3)
    assert_allclose(
        [result.value, result.upper_bound],
        [unit.value + shift, unit.upper_bound + shift],
    )
    assert_allclose(result.x.conj().T @ result.x * 3 / alpha, np.eye(3), atol=1e-5)


def test_a_local_maximum_is_avoided():
    A, B = np.diag([1, 0.01]), np.diag([1, 0.12])
    assert_allclose(
        abs(assert_maximum(A, B, 1, 2, np.log(1.44)).x), [[0], [1]], atol=1e-9
    )


def test_a_batch_gives_what_its_problems_give_alone():
    A, B = hard_family(np.random.default_rng(3), 12, 0.05)
    result = mk.maximize_quotient(A.reshape(3, 4, 8, 8), B.reshape(3, 4, 8, 8), 5)
    alone = [mk.maximize_quotient(a, b, 5) for a, b in zip(A, B, strict=True)]
    assert_allclose(result.value.ravel(), [r.value for r in alone], atol=1e-9)
    assert_allclose(result.upper_bound.ravel(), [r.upper_bound for r in alone])


def assert_share_reached(result, best, share):
    assert result.converged.all()
    assert np.mean(result.value > best - 1e-6) >= share
    assert np.all(result.upper_bound >= np.maximum(best, result.value))


@pytest.mark.parametrize("one_call", [True, False])
def test_measured_problems_reach_the_best_known_values(data, one_call):
    A, B = (np.load(data / "mimo/techtile_quotients.npz")[name] for name in "AB")
    if one_call:
        result = mk.maximize_quotient(A, B, 5, 2)
    else:
        result = mk.maximize(
            mk.DeterminantQuotient(A, B, 2), mk.ComplexHypersphere(8, 5, 5)
        )
    assert_share_reached(
        result, np.loadtxt(data / "mimo/techtile_quotients_best.txt"), 0.99
    )


@pytest.mark.parametrize(("n", "p", "beta"), [(8, 3, 1.3), (6, 2, 1.5), (10, 4, 3)])
def test_other_measured_problems_reach_the_best_of_many_starts(data, n, p, beta):
    A, B = measured_family(np.random.default_rng(n), 200, data, n, p)
    assert_share_reached(
        mk.maximize_quotient(A, B, p, beta), best_known(A, B, p, beta, 8), 0.99
    )


@pytest.mark.parametrize("turn", [0.01, 0.05])
def test_the_hard_family_reaches_the_best_of_many_starts(turn):
    A, B = hard_family(np.random.default_rng(5), 100, turn)
    assert_share_reached(
        mk.maximize_quotient(A, B, 5), best_known(A, B, 5, 2, 16), 0.98
    )


def test_single_precision_converges_at_its_own_precision():
    A, B = paper_family(np.random.default_rng(6), 300)
    single = mk.maximize_quotient(A.astype("c8"), B.astype("c8"), 5)
    assert single.converged.all()
    assert (single.x.dtype, single.value.dtype) == (np.complex64, np.float32)
    assert_allclose(single.value, mk.maximize_quotient(A, B, 5).value, atol=3e-3)


def test_extreme_problems_break_no_promise():
    broken = stress(range(16, 28), 25)
    assert not any(broken.values()), broken
