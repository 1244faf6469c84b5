import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator

import manifoldkit as mk

FIELDS = pytest.mark.parametrize("field", [float, complex])
ENDS = pytest.mark.parametrize("top", [True, False], ids=["principal", "minor"])


def normal(rng, shape, field):
    return rng.normal(size=shape) + (
        1j * rng.normal(size=shape) if field is complex else 0
    )


def with_spectrum(values, field=float, seed=0):
    *batch, n = np.shape(values)
    q = np.linalg.qr(normal(np.random.default_rng(seed), (*batch, n, n), field))[0]
    return (q * np.asarray(values)[..., None, :]) @ q.mT.conj()


def covariance(n, field=float, batch=(), seed=0):
    z = normal(np.random.default_rng(seed), (*batch, n, 2 * n), field)
    return z @ z.mT.conj() / (2 * n)


def twin(name, field):
    if name == "Hypersphere":
        return mk.ComplexHypersphere if field is complex else mk.RealHypersphere
    return getattr(mk, ("Complex" if field is complex else "") + name)


def outermost(values, p, top):
    return values[::-1][:p] if top else values[:p]


def solve(criterion, manifold, top, x0=None, **options):
    return (mk.maximize if top else mk.minimize)(criterion, manifold, x0, **options)


@FIELDS
@pytest.mark.parametrize("batch", [(), (6,)])
@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("Hypersphere", (6,)),
        ("Hypersphere", (6, 2, 3.0)),
        ("Stiefel", (6, 3, [3, 1, 2])),
    ],
)
def test_derivatives_restrictions_and_preconditioners_are_right(
    field, batch, name, size
):
    A, B = covariance(6, field, batch), covariance(6, field, seed=1)
    for criterion in (
        mk.RayleighQuotient(A),
        mk.RayleighQuotient(A, B),
        mk.RelativeUncertainty(A, B),
        mk.ExplainedVariance(A),
    ):
        report = mk.check_criterion(criterion, twin(name, field)(*size))
        assert report.ok, report


@FIELDS
@ENDS
@pytest.mark.parametrize("name", ["Hypersphere", "Grassmann", "Stiefel"])
@pytest.mark.parametrize("random_start", [False, True])
def test_generalised_eigenvalues_are_scipys(field, top, name, random_start):
    A, B = covariance(20, field), covariance(20, field, seed=1)
    wanted = outermost(scipy.linalg.eigvalsh(A, B), 3, top)
    manifold = twin(name, field)(20, 3)
    x0 = manifold.random_point(0) if random_start else None
    for kind, value in (
        (mk.RayleighQuotient, wanted.sum()),
        (mk.RelativeUncertainty, np.log(wanted).sum()),
    ):
        result = solve(kind(A, B), manifold, top, x0)
        assert result.converged
        assert_allclose(result.value, value, rtol=1e-10)
        assert_allclose(kind(A, B).eigenpairs(result.x)[0], np.sort(wanted), rtol=1e-9)


def test_relative_uncertainty_is_the_quotient_at_beta_one():
    A, B = covariance(7, complex), covariance(7, complex, seed=1)
    x = mk.ComplexHypersphere(7, 3).random_point(0)
    ours = mk.RelativeUncertainty(A, B).evaluate(x)
    quotient = mk.DeterminantQuotient(B, A, beta=1).evaluate(x)
    assert_allclose(ours.value, quotient.value)
    assert_allclose(ours.gradient, quotient.gradient)


@FIELDS
@ENDS
@pytest.mark.parametrize("random_start", [False, True])
def test_columns_are_ordered_by_the_diagonal(field, top, random_start):
    A, d = covariance(15, field, (4,)), np.array([2.0, 5.0, 0.0, 1.0])
    manifold = twin("Stiefel", field)(15, 4, diagonal=d)
    x0 = manifold.random_point(0, (4,)) if random_start else None
    result = solve(mk.ExplainedVariance(A), manifold, top, x0)
    assert result.converged.all()
    for matrix, x in zip(A, result.x, strict=True):
        found = np.diag(x.conj().T @ matrix @ x).real[[1, 0, 3]] / d[[1, 0, 3]]
        assert_allclose(
            found, outermost(scipy.linalg.eigvalsh(matrix), 3, top), rtol=1e-9
        )


@ENDS
@pytest.mark.parametrize("kind", [mk.RayleighQuotient, mk.ExplainedVariance])
def test_both_ends_of_a_graded_spectrum_are_reached_from_any_start(top, kind):
    values = np.logspace(-6, 0, 30)
    manifold = mk.Stiefel(30, 3)
    x0 = manifold.random_point(0, (30,))
    result = solve(kind(with_spectrum(values)), manifold, top, x0)
    assert result.converged.all()
    assert result.iterations.max() < 60
    assert_allclose(result.value, outermost(values, 3, top).sum(), rtol=1e-8)
    assert abs(result.x.mT @ result.x - np.eye(3)).max() < 1e-13


@ENDS
def test_a_plain_gradient_rule_does_not_drift_at_either_end(top):
    A, manifold = with_spectrum(np.arange(1.0, 7)), mk.Stiefel(6, 2, diagonal=[2, 1])
    stepper = mk.RetractionStepper(mk.SteepestDirection(False), mk.FixedStep(0.08))
    stopping = mk.GradientTolerance(0) | mk.MaxIterations(600)
    x0 = manifold.random_point(0)
    x = solve(
        mk.ExplainedVariance(A), manifold, top, x0, stepper=stepper, stopping=stopping
    ).x
    assert_allclose(x.T @ x, np.diag([2, 1]), atol=1e-14)
    assert_allclose(np.diag(x.T @ A @ x), [12, 5] if top else [2, 2], rtol=1e-10)


@ENDS
@pytest.mark.parametrize(
    ("factor", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e6), (1, -2)]
)
def test_units_and_shifts_do_not_decide(top, factor, shift):
    A = factor * np.diag([1.0, 2, 3]) + shift * np.eye(3)
    for kind in (mk.RayleighQuotient, mk.ExplainedVariance):
        result = solve(kind(A), mk.RealHypersphere(3), top, np.ones(3))
        assert result.converged
        assert_allclose(abs(result.x), [0, 0, 1] if top else [1, 0, 0], atol=1e-6)


@pytest.mark.parametrize("A", [np.zeros((4, 4)), np.eye(4), np.diag([0.0, 0, 1, 1])])
def test_repeated_eigenvalues(A):
    for x0 in (None, mk.Grassmann(4, 1).random_point(0)):
        result = mk.minimize(mk.RayleighQuotient(A), mk.Grassmann(4, 1), x0)
        assert result.converged
        assert_allclose(result.value, A[0, 0], atol=1e-12)


def test_the_periodic_search_runs_on_the_restriction():
    A, sphere = covariance(8, complex, (3,)), mk.ComplexHypersphere(8)
    stepper = mk.GeodesicStepper(stepsize=mk.PeriodicGeodesicSearch())
    for kind in (mk.RayleighQuotient, mk.ExplainedVariance):
        result = mk.maximize(
            kind(A), sphere, sphere.random_point(0, (3,)), stepper=stepper
        )
        assert_allclose(result.value, np.linalg.eigvalsh(A)[:, -1], rtol=1e-10)


def test_other_manifolds():
    A = covariance(5)
    values = np.linalg.eigvalsh(A)
    assert_allclose(
        mk.maximize(mk.ExplainedVariance(A), mk.Oblique(5, 3)).value, 3 * values[-1]
    )
    result = mk.maximize(mk.ExplainedVariance(A), mk.SpecialOrthogonal(5))
    assert_allclose([result.value, np.linalg.det(result.x)], [values.sum(), 1])
    result = mk.maximize(mk.RayleighQuotient(A), mk.ComplexHypersphere(5))
    assert_allclose(result.value, values[-1])


@FIELDS
@ENDS
@pytest.mark.parametrize(
    "values",
    [np.linspace(-1, 2, 200), np.logspace(-6, 0, 200), np.r_[np.ones(197), 5, 5, 9]],
    ids=["even", "graded", "spiked"],
)
def test_a_large_dense_matrix(field, top, values):
    pairs = mk.extreme_eigenpairs(with_spectrum(values, field), 3, smallest=not top)
    assert pairs.result.converged
    assert_allclose(pairs.values, outermost(values, 3, top), rtol=1e-9)


def test_minor_components_of_a_large_graded_matrix_from_a_random_start():
    values, manifold = np.logspace(-6, 0, 200), mk.Grassmann(200, 3)
    criterion = mk.RayleighQuotient(with_spectrum(values))
    result = mk.minimize(criterion, manifold, manifold.random_point(0))
    assert result.converged
    assert_allclose(result.value, values[:3].sum(), rtol=1e-9)


@ENDS
def test_an_ill_conditioned_metric_from_a_random_start(top):
    A, B = covariance(30), with_spectrum(np.logspace(-8, 0, 30), seed=3)
    x0 = mk.Grassmann(30, 3).random_point(0)
    pairs = mk.extreme_eigenpairs(A, 3, B, smallest=not top, x0=x0)
    assert pairs.result.converged
    assert_allclose(
        pairs.values, outermost(scipy.linalg.eigvalsh(A, B), 3, top), rtol=1e-6
    )


def banded(n, field=float, seed=0):
    rng = np.random.default_rng(seed)
    upper = sparse.diags_array(
        [normal(rng, n - k, field) for k in (1, 2)], offsets=[1, 2], shape=(n, n)
    )
    return upper + upper.conj().T + sparse.diags_array(rng.uniform(12, 16, n))


@FIELDS
@ENDS
@pytest.mark.parametrize("wrap", [sparse.coo_matrix, aslinearoperator])
@pytest.mark.parametrize("generalised", [False, True])
def test_sparse_matrices_and_operators(field, top, wrap, generalised):
    A, B = banded(200, field), banded(200, field, 1) if generalised else None
    values = scipy.linalg.eigvalsh(A.toarray(), B.toarray() if generalised else None)
    pairs = mk.extreme_eigenpairs(
        wrap(A), 3, wrap(B) if generalised else None, smallest=not top
    )
    assert pairs.result.converged
    assert_allclose(pairs.values, outermost(values, 3, top), rtol=1e-9)


@ENDS
@pytest.mark.parametrize("wrap", [sparse.csr_array, aslinearoperator])
def test_each_criterion_takes_large_matrices_and_a_batch_of_starts(top, wrap):
    A, d = banded(160), np.array([2.0, 1])
    values = outermost(scipy.linalg.eigvalsh(A.toarray()), 2, top)
    manifold = mk.Stiefel(160, 2, diagonal=d)
    for kind, value in (
        (mk.ExplainedVariance, d @ values),
        (mk.RelativeUncertainty, np.log(values).sum()),
    ):
        assert mk.check_criterion(kind(wrap(A)), manifold).ok
        for x0 in (None, manifold.random_point(0, (2,))):
            result = solve(kind(wrap(A)), manifold, top, x0)
            assert np.all(result.converged)
            assert_allclose(result.value, value, rtol=1e-10)


def test_operators_that_commute_do_not_trap_the_start():
    a = np.r_[np.ones(199), 2]
    b = np.r_[0.1, np.ones(199)]
    A, B = (aslinearoperator(sparse.diags_array(d)) for d in (a, b))
    assert_allclose(mk.extreme_eigenpairs(A, 1, B).values, [10])


def test_the_laplacian_on_100000_points_converges_in_little_memory():
    n = 100_000
    A = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    tracemalloc.start()
    pairs = mk.extreme_eigenpairs(A, 5, smallest=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pairs.result.converged
    assert peak < 200e6
    exact = 4 * np.sin(np.arange(1, 6) * np.pi / (2 * n + 2)) ** 2
    assert_allclose(pairs.values, exact, rtol=1e-6)


@pytest.mark.parametrize("n", [4, 160])
@pytest.mark.parametrize("wrap", [np.asarray, sparse.csr_array, aslinearoperator])
def test_bad_matrices_are_named(n, wrap):
    good, manifold = banded(n).toarray(), mk.Grassmann(n, 2)
    for matrix, metric, message in (
        (good * np.nan, None, "matrix is not finite"),
        (good, np.triu(good), "metric is not Hermitian"),
        (np.triu(good), None, "matrix is not Hermitian"),
        (good, -good, "metric is not positive definite"),
        (good, good[1:, 1:], "metric has the shape"),
        (good[1:], None, "must be square"),
        (good[1:, 1:], None, "points of"),
        (good + 0j, None, "matrix is complex"),
    ):
        metric = None if metric is None else wrap(metric)
        with pytest.raises(ValueError, match=message):
            mk.maximize(mk.RayleighQuotient(wrap(matrix), metric), manifold)


def test_a_singular_matrix_has_no_least_relative_uncertainty():
    criterion = mk.RelativeUncertainty(with_spectrum([0.0, 1, 2, 3]))
    assert_allclose(mk.maximize(criterion, mk.Grassmann(4, 2)).value, np.log(6))
    for x0 in (None, np.eye(4, 2)):
        with pytest.raises(ValueError, match="singular"):
            mk.minimize(criterion, mk.Grassmann(4, 2), x0)
    both = mk.RelativeUncertainty(with_spectrum([[0.0, 1, 2, 3], [1, 2, 3, 4]]))
    statuses = mk.minimize(both, mk.Grassmann(4, 2)).status
    assert list(statuses) == [mk.Status.BAD_DATA, mk.Status.CONVERGED]


def test_dependent_columns_are_refused():
    with pytest.raises(ValueError, match="independent columns"):
        mk.maximize(mk.RayleighQuotient(np.eye(2)), mk.RealHypersphere(2, 3))


def test_bad_problems_do_not_spoil_a_batch():
    A, B = covariance(5, batch=(5,)), covariance(5, batch=(5,), seed=1)
    A[1, 0, 0], A[2, 0, 1], B[3] = np.inf, 7, -B[3]
    pairs = mk.extreme_eigenpairs(A, 2, B)
    assert list(pairs.result.status[1:4]) == [mk.Status.BAD_DATA] * 3
    assert np.isnan(pairs.values[1:4]).all()
    for i in (0, 4):
        assert_allclose(pairs.values[i], scipy.linalg.eigvalsh(A[i], B[i])[:-3:-1])


@pytest.mark.parametrize("n", [6, 160])
def test_rounded_and_single_precision_matrices(n):
    A = covariance(n, complex)
    wanted = np.linalg.eigvalsh(A)[:-3:-1]
    noisy = A * (1 + 1e-5 * np.random.default_rng(0).uniform(-1, 1, A.shape))
    for matrix in (
        noisy,
        A.astype(np.complex64),
        sparse.csr_array(A.astype(np.complex64)),
    ):
        before = pickle.dumps(matrix)
        pairs = mk.extreme_eigenpairs(matrix, 2)
        assert pairs.result.converged
        assert pairs.vectors.dtype == matrix.dtype
        assert_allclose(pairs.values, wanted, rtol=1e-4)
        assert pickle.dumps(matrix) == before


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@FIELDS
def test_other_array_libraries(library, field):
    xp = pytest.importorskip(library)
    A, B = covariance(6, field, (3,)), covariance(6, field, seed=1)
    manifold = twin("Stiefel", field)(6, 2, diagonal=[2, 1])
    for kind, data in (
        (mk.RayleighQuotient, (A, B)),
        (mk.RelativeUncertainty, (A,)),
        (mk.ExplainedVariance, (A,)),
    ):
        wanted, criterion = (
            mk.minimize(kind(*data), manifold),
            kind(*map(xp.asarray, data)),
        )
        for x0 in (None, manifold.random_point(0, (3,))):
            result = mk.minimize(criterion, manifold, x0)
            assert type(result.x) is type(xp.asarray(A))
            assert_allclose(np.from_dlpack(result.value), wanted.value, rtol=1e-9)
