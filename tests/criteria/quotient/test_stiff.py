"""Quotients with conditions up to 1e12."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import manifoldkit as mk
from manifoldkit._support.operators import banded_copy
from tests.support.quotient_stress import draw, violations
from tests.support.quotients import gaussian, hermitian, paper_family


@pytest.mark.parametrize(
    ("seed", "rows"),
    [
        (14, [4, 5]),  # Curved ridges, at a large β.
        (42, [7, 23]),
        (50, [0, 20]),
        (4, [213, 294]),  # Values that are mostly rounding.
        (6, [12, 427]),
        (7, [277]),  # Steps towards a singular xᴴBx.
        (22, [369]),
        (21, [278]),  # A small gradient with much to gain.
    ],
)
def test_hard_problems_converge_soon(seed, rows):
    A, B, p, beta = draw(seed, 500)
    for promise, broken in violations(A[rows], B[rows], p, beta).items():
        assert not broken.any(), promise
    assert mk.maximize_quotient(A[rows], B[rows], p, beta).iterations.max() < 100


def test_a_stiff_problem_changes_no_other():
    A, B = paper_family(np.random.default_rng(0), 3)
    usual = mk.maximize_quotient(A, B, 5)
    A[0] = np.diag(np.logspace(0, -9, 8))
    mixed = mk.maximize_quotient(A, B, 5)
    assert_array_equal(mixed.x[1:], usual.x[1:])
    assert_allclose(mixed.value[0], mk.maximize_quotient(A[0], B[0], 5).value)


@pytest.mark.parametrize("kind", [sparse.csr_array, aslinearoperator])
def test_a_sparse_laplacian_gives_its_known_eigenvalues(kind):
    n = 20_000
    A, B = (
        kind(sparse.diags_array(row, offsets=[-1, 0, 1], shape=(n, n)))
        for row in ([-1.0, 2, -1], [1.0, 4, 1])
    )
    gaps = 4 * np.sin(np.arange(1, 6) * np.pi / (2 * n + 2)) ** 2
    result = mk.maximize_quotient(A, B, 5, beta=1)
    assert result.converged
    assert result.iterations < 10
    assert_allclose(result.value, np.log((6 - gaps) / gaps).sum(), atol=1e-6, rtol=0)


def test_operators_are_read_as_bands_only_where_they_are_bands():
    n, rng = 2000, np.random.default_rng(0)
    ends = np.where(np.arange(n - 7) < 50, 1j, 0)
    band = sparse.diags_array([rng.normal(size=n), ends], offsets=[0, 7]).tocsr()
    assert (banded_copy(aslinearoperator(band)) != band).nnz == 0
    corner = aslinearoperator(band + 1e-9 * sparse.eye_array(n, k=n - 1))
    assert banded_copy(corner) is corner


def test_a_nearly_flat_maximum_is_reached():
    A, B, p, beta = draw(120, 500)
    rule = mk.MaxIterations(2000)
    assert mk.maximize_quotient(A[189], B[189], p, beta, stopping=rule).converged


def test_single_precision_converges_as_far_as_it_can():
    rng = np.random.default_rng(0)
    bases = np.linalg.qr(gaussian(rng, 2, 50, 8, 8))[0]
    pair = hermitian(bases, 10 ** rng.uniform(-5.5, 0, (2, 50, 8))).astype("c8")
    result = mk.maximize_quotient(*pair, 5, stopping=mk.MaxIterations(100))
    assert result.converged.all()
    assert_allclose(
        result.value, mk.maximize_quotient(*pair.astype("c16"), 5).value, atol=0.01
    )


def test_a_batch_resolves_several_tiny_eigenvalues_as_a_single_problem_does():
    A, B, p, beta = draw(14, 100)
    A, B = A[[63, 81]], B[[63, 81]]
    alone = [
        mk.maximize_quotient(a, b, p, beta).value for a, b in zip(A, B, strict=True)
    ]
    np.testing.assert_allclose(
        mk.maximize_quotient(A, B, p, beta).value, alone, atol=0.1
    )


def test_rounding_does_not_lead_to_a_loss_of_rank_at_a_beta_near_1():
    A, B, p, beta = draw(283, 100)
    result = mk.maximize_quotient(A, B, p, beta)
    assert 1 < beta < 1.00001
    assert (result.value <= result.upper_bound).all()
    assert np.linalg.cond(result.x).max() < 2
