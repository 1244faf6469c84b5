import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.arrays import to_numpy
from manifoldkit.manifolds.manifold import gaussian

WEIGHTS = [3, -1, -0.5]


def wishart(shape, n, complex_valued=True):
    samples = gaussian(0, (*shape, n, 2 * n), complex_valued)
    return samples @ samples.conj().mT


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("sphere", [mk.RealHypersphere, mk.ComplexHypersphere])
def test_it_passes_the_checks(batch, sphere):
    matrices = wishart((*batch, 3), 5, sphere.is_complex)
    criterion = mk.WeightedLogDeterminants(matrices, WEIGHTS)
    report = mk.check_criterion(criterion, sphere(5, 2, alpha=3))
    assert report.ok, report


def test_two_terms_are_the_quotient():
    A, B = wishart((4,), 6), wishart((), 6)[::-1, ::-1]
    criterion = mk.WeightedLogDeterminants([A, B], [-1, 2])
    best = mk.maximize(criterion, mk.ComplexHypersphere(6, 3, alpha=3))
    assert_allclose(best.value, mk.maximize_quotient(A, B, 3, 2).value)


@pytest.mark.parametrize("weights", [WEIGHTS, [2, -1, -1], [-3, 1, 0.5]])
def test_commuting_matrices_give_the_best_eigenvectors(weights):
    spectra = np.random.default_rng(1).uniform(1, 2, size=(3, 6))
    spectra[0] = np.arange(1, 7) ** 2
    turn = np.linalg.qr(wishart((), 6))[0]
    matrices = turn * spectra[:, None] @ turn.conj().T
    criterion = mk.WeightedLogDeterminants(matrices, weights)
    solve, pick = (mk.maximize, max) if weights[0] > 0 else (mk.minimize, min)
    best = solve(criterion, mk.ComplexHypersphere(6, 2, alpha=2))
    logs = weights @ np.log(spectra)
    assert best.converged
    assert_allclose(best.value, pick(map(sum, itertools.combinations(logs, 2))))


def test_one_term_gives_the_leading_eigenvalues():
    matrix = wishart((), 5)
    best = mk.maximize(
        mk.WeightedLogDeterminants([matrix], [1]), mk.ComplexStiefel(5, 2)
    )
    assert_allclose(best.value, np.log(np.linalg.eigvalsh(matrix)[-2:]).sum())


@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_units_only_shift_the_value(size):
    matrices, sphere = wishart((3,), 5), mk.ComplexHypersphere(5, 2)
    plain = mk.maximize(mk.WeightedLogDeterminants(matrices, WEIGHTS), sphere)
    matrices[1] *= size
    scaled = mk.maximize(mk.WeightedLogDeterminants(matrices, WEIGHTS), sphere)
    assert scaled.converged
    assert_allclose(scaled.value, plain.value - 2 * np.log(size))


@pytest.mark.parametrize("library", ["numpy", "torch", "array_api_strict"])
def test_a_bad_problem_gets_a_status_and_spoils_no_other(library):
    xp, sphere = pytest.importorskip(library), mk.ComplexHypersphere(4, 2)
    matrices = wishart((6, 3), 4)
    expected = mk.maximize(mk.WeightedLogDeterminants(matrices, WEIGHTS), sphere)
    matrices[0, 0, 0, 0], matrices[1, 1, 0, 1] = np.nan, 50
    matrices[2, 2], matrices[3, 0] = np.diag([1, 1, 1, -1]), 1
    best = mk.maximize(
        mk.WeightedLogDeterminants(xp.asarray(matrices), WEIGHTS), sphere
    )
    assert [status.name for status in best.status[:4]] == [
        "BAD_DATA",
        *["MATRIX_NOT_SEMIDEFINITE"] * 2,
        "MATRIX_RANK_TOO_LOW",
    ]
    assert_allclose(to_numpy(best.value)[4:], expected.value[4:])


@pytest.mark.parametrize(
    ("matrices", "weights", "cause"),
    [
        (np.eye(4), [1], "terms, n, n"),
        ([np.eye(4), np.eye(3)], [2, -1], "sizes that differ"),
        ([np.eye(4)] * 2, [1], "1 weights, but 2"),
        ([np.eye(4)] * 2, [1, np.nan], "finite"),
        ([np.eye(4)] * 2, [0, 0], "all be zero"),
        ([np.eye(4)] * 2, [1, -2], "no maximum"),
        ([np.eye(3)] * 2, [2, -1], "3×p"),
        ([np.eye(4), -np.eye(4)], [2, -1], "semidefinite"),
        (wishart((2,), 4), [2, -1], "complex"),
    ],
)
def test_bad_input_is_named(matrices, weights, cause):
    with pytest.raises(ValueError, match=cause):
        mk.maximize(
            mk.WeightedLogDeterminants(matrices, weights), mk.RealHypersphere(4, 2)
        )
