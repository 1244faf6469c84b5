"""The ends of spectra that are repeated, crowded, graded or singular."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator
from sklearn.datasets import load_breast_cancer, load_wine

import manifoldkit as mk


def path(n, ends=2.0):
    middle = np.r_[ends, np.full(n - 2, 2.0), ends]
    return sparse.diags_array([-1.0, middle, -1.0], offsets=[-1, 0, 1], shape=(n, n))


def check(pairs, matrix, values, metric=None, **tolerances):
    assert pairs.converged
    assert_allclose(pairs.values, values, **{"rtol": 1e-9} | tolerances)
    v = pairs.vectors
    images = v if metric is None else metric @ v
    assert_allclose(v.conj().T @ images, np.eye(len(values)), atol=1e-8)
    grams = np.diag(v.conj().T @ (matrix @ v))
    assert_allclose(grams, values, **{"rtol": 1e-9} | tolerances)


@pytest.mark.parametrize("seed", range(24))
def test_random_sparse_pencils_with_repeated_eigenvalues_are_lapacks(seed):
    rng = np.random.default_rng(seed)
    field, copies, p = (
        (float, complex)[seed % 2],
        rng.integers(1, 5),
        rng.integers(2, 9),
    )
    size = 240 // copies
    block = sparse.random_array((size, size), density=3 / size, dtype=field, rng=rng)
    block = block + block.conj().T + rng.choice([0, 8, 1e4]) * sparse.eye_array(size)
    matrix = sparse.block_diag([block] * copies)
    metric = (
        None,
        None,
        sparse.block_diag([path(size) + sparse.eye_array(size)] * copies),
    )
    metric = metric[seed % 3]
    values = scipy.linalg.eigvalsh(
        matrix.toarray(), None if metric is None else metric.toarray()
    )
    for form in (sparse.csr_array, aslinearoperator):
        for smallest, wanted in ((True, values[:p]), (False, values[: -p - 1 : -1])):
            pairs = mk.extreme_eigenpairs(form(matrix), p, metric, smallest=smallest)
            check(pairs, matrix, wanted, metric, atol=1e-11)
            assert pairs.result.iterations == 0


def test_a_large_dense_matrix_keeps_each_copy_of_an_eigenvalue():
    values = np.r_[9, 9, 9, 7, 7, 1 / np.arange(1, 796)]
    check(mk.extreme_eigenpairs(np.diag(values), 5), np.diag(values), values[:5])


@pytest.mark.parametrize("as_operator", [False, True])
def test_a_grid_graph_is_factorised_rather_than_multiplied(as_operator):
    laplacian, products = sparse.kronsum(path(100, 1), path(100, 1)).tocsr(), []

    def multiply(v):
        products.append(1)
        return laplacian @ v

    operator = LinearOperator(laplacian.shape, multiply, dtype=float)
    pairs = mk.extreme_eigenpairs(
        operator if as_operator else laplacian, 6, smallest=True
    )
    line = 4 * np.sin(np.arange(4) * np.pi / 200) ** 2
    check(pairs, laplacian, np.sort(line + line[:, None], axis=None)[:6], atol=1e-14)
    assert pairs.result.iterations == 0
    assert len(products) < 20


@pytest.mark.parametrize("shift", [0, -5])
@pytest.mark.parametrize("smallest", [False, True])
def test_crowded_ends_that_no_simple_bound_comes_near(shift, smallest):
    n = 2000
    stiffness, mass = path(n), 6 * sparse.eye_array(n) - path(n)
    gaps = 4 * np.sin(np.arange(1, n + 1) * np.pi / (2 * n + 2)) ** 2
    values = (gaps / (6 - gaps))[:: 1 if smallest else -1][:3] + shift
    matrix = stiffness + shift * mass
    pairs = mk.extreme_eigenpairs(matrix, 3, mass, smallest=smallest)
    check(pairs, matrix, values, mass, rtol=0, atol=1e-13)


@pytest.mark.parametrize("penalty", [1e16, 1e30])
@pytest.mark.parametrize("n", [100, 600])
@pytest.mark.parametrize("shift", [0, -1])
@pytest.mark.parametrize(
    "form", [sparse.csr_array, aslinearoperator, sparse.csr_array.toarray]
)
def test_huge_diagonal_entries_hide_no_eigenvalue(form, shift, n, penalty):
    pinned = np.isin(np.arange(n), [7, n // 3])
    free = sparse.csr_array(path(n) + shift * sparse.eye_array(n))
    values = np.linalg.eigvalsh(free.toarray()[~pinned][:, ~pinned])
    matrix = free + sparse.diags_array(penalty * pinned)
    for smallest, wanted in (
        (True, values[:4]),
        (False, [penalty, penalty, *values[:-3:-1]]),
    ):
        pairs = mk.extreme_eigenpairs(form(matrix), 4, smallest=smallest)
        assert pairs.converged
        assert_allclose(pairs.values, wanted, rtol=1e-9)


@pytest.mark.parametrize("field", [float, complex])
def test_rows_in_any_units_in_a_batch(field):
    rng = np.random.default_rng(0)
    z = rng.normal(size=(3, 40, 120)).view(field)
    core, units = z @ z.mT.conj(), 10 ** (rng.uniform(-7, 7, (3, 40)) * [[1], [0], [1]])
    outer = units[:, :, None] * units[:, None, :]
    least = 1 / np.linalg.eigvalsh(np.linalg.inv(core) / outer)[:, :-3:-1]
    assert_allclose(mk.extreme_eigenpairs(core * outer, 2, smallest=True).values, least)
    same = mk.extreme_eigenpairs(core * outer, 2, core[1] * outer).values
    assert_allclose(same, [scipy.linalg.eigvalsh(c, core[1])[:-3:-1] for c in core])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_metric_that_is_singular_to_rounding_is_refused(dtype):
    channels = np.random.default_rng(0).normal(size=(2, 100, 8, 500)).astype(dtype)
    channels -= channels.mean(axis=-2, keepdims=True)
    a, b = channels @ channels.mT
    assert set(mk.extreme_eigenpairs(a, 2, b, smallest=True).status) == {
        mk.Status.BAD_DATA
    }
    for matrix, metric in ((a[0].astype(float), b[0]), (path(300), 0.1 * path(300, 1))):
        with pytest.raises(ValueError, match="B is indefinite, or singular"):
            mk.extreme_eigenpairs(matrix, 2, metric, smallest=True)


@pytest.mark.parametrize("stepper", [None, mk.TrustRegionStepper()])
@pytest.mark.parametrize("top", [True, False])
@pytest.mark.parametrize(("load", "p"), [(load_wine, 10), (load_breast_cancer, 20)])
@pytest.mark.parametrize("kind", [mk.ExplainedVariance, mk.RayleighQuotient])
def test_covariances_in_mixed_units_from_random_starts(kind, load, p, top, stepper):
    samples = load().data
    axes = np.linalg.svd(samples - samples.mean(axis=0), full_matrices=False)[2].T
    manifold = mk.Grassmann(len(axes), p)
    result = (mk.maximize if top else mk.minimize)(
        kind(np.cov(samples.T)),
        manifold,
        manifold.random_point(0, (3,)),
        stepper=stepper,
    )
    assert result.converged.all()
    assert result.iterations.max() < 60
    for x in result.x:
        angles = scipy.linalg.subspace_angles(x, axes[:, :p] if top else axes[:, -p:])
        assert angles.max() < 1e-5


@pytest.mark.filterwarnings("error")
def test_a_sparse_pencil_in_single_precision():
    matrix, metric = (m.astype(np.float32) for m in (path(300), path(300, 3)))
    pairs = mk.extreme_eigenpairs(matrix, 2, metric, smallest=True)
    assert pairs.vectors.dtype == np.float32
    values = scipy.linalg.eigvalsh(path(300).toarray(), path(300, 3).toarray())
    assert_allclose(pairs.values, values[:2], rtol=1e-5)


@pytest.mark.parametrize("least", [1e-3, 1e-9, 1e-12])
def test_relative_uncertainty_finds_a_lone_small_eigenvalue(least):
    criterion = mk.RelativeUncertainty(np.diag([least, 1, 2, 3]))
    result = mk.minimize(criterion, mk.RealHypersphere(4), [1, 2, 3, 4])
    assert result.converged
    assert_allclose(result.value, np.log(least))


@pytest.mark.parametrize("n", [20, 200])
@pytest.mark.parametrize(
    "size", [1e-200, 1e200, np.float32(1e-26), np.float32(1e26)], ids=str
)
def test_a_criterion_iterates_in_any_units(size, n):
    matrix, manifold = (
        np.diag(np.linspace(1, 2, n, dtype=type(size))),
        mk.Grassmann(n, 2),
    )
    result = mk.maximize(
        mk.RayleighQuotient(size * matrix), manifold, manifold.random_point(0)
    )
    assert result.converged
    assert_allclose(result.value / size, 4 - 1 / (n - 1), rtol=1e-5)


@pytest.mark.parametrize("metric", [None, np.diag([1.0, 2, 3, 4, 5])])
def test_the_solver_confirms_the_direct_result(metric):
    matrix = np.cov(np.random.default_rng(0).normal(size=(5, 20)))
    direct, solved = (
        mk.extreme_eigenpairs(matrix, 2, metric, **options).result
        for options in ({}, {"history": True})
    )
    assert solved.iterations == direct.iterations == 0
    assert_allclose(solved.history.value, [direct.value])
    assert_allclose(direct.x @ direct.x.T, solved.x @ solved.x.T, atol=1e-12)
    assert direct.gradient_norm < 1e-13


CRITERIA = mk.RayleighQuotient, mk.RelativeUncertainty, mk.ExplainedVariance


@pytest.mark.parametrize("kind", CRITERIA)
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
@pytest.mark.parametrize("top", [False, True])
def test_converged_is_true_in_single_precision(kind, load, top):
    covariance = np.cov(load().data.T).astype(np.float32)
    inverse = np.linalg.inv(covariance.astype(float))
    axes = np.linalg.eigh(covariance.astype(float) if top else inverse)[1][:, :-4:-1]
    manifold = mk.Stiefel(len(covariance), 3, diagonal=[3, 2, 1])
    x0 = manifold.random_point(0, (3,))
    result = mk.Solver().solve(kind(covariance), manifold, x0, maximize=top)
    assert result.converged.all()
    assert result.iterations.max() < 50
    assert result.x.dtype == result.value.dtype == np.float32
    cosines = axes.T @ result.x / np.sqrt([3, 2, 1])
    assert abs(result.x - axes @ axes.T @ result.x).max() < 1e-5
    if kind is mk.ExplainedVariance:
        assert abs(abs(cosines) - np.eye(3)).max() < 1e-5


def test_eigenpairs_from_a_start_keep_their_digits_in_single_precision():
    covariance = np.cov(load_breast_cancer().data.T).astype(np.float32)
    pairs = mk.extreme_eigenpairs(covariance, 10, x0=mk.Stiefel(30, 10).random_point(0))
    assert pairs.values.dtype == pairs.vectors.dtype == np.float32
    exact = np.linalg.eigvalsh(covariance.astype(float))[:-11:-1]
    assert_allclose(pairs.values, exact, rtol=1e-5)


def test_a_singular_matrix_in_single_precision_has_no_least_uncertainty():
    for samples in np.random.default_rng(0).normal(size=(20, 6, 50)):
        covariance = np.cov(samples - samples.mean(axis=0)).astype(np.float32)
        with pytest.raises(ValueError, match="singular"):
            mk.minimize(mk.RelativeUncertainty(covariance), mk.Grassmann(6, 2))


@pytest.mark.parametrize("top", [False, True])
def test_columns_are_ordered_in_few_steps_beside_a_huge_eigenvalue(top):
    values = np.array([1, 2, 3, 4, 5, 1e9])
    axes, manifold = mk.Stiefel(6, 6).random_point(0), mk.Stiefel(6, 3, [3, 2, 1])
    criterion = mk.ExplainedVariance(axes * values @ axes.T)
    x0 = manifold.random_point(1, (5,))
    result = mk.Solver().solve(criterion, manifold, x0, maximize=top)
    assert result.converged.all()
    assert result.iterations.max() < 50
    cosines = axes[:, :: -1 if top else 1].T @ result.x / np.sqrt([3, 2, 1])
    assert abs(abs(cosines) - np.eye(6, 3)).max() < 1e-4


@pytest.mark.parametrize("penalty", [1e10, 1e16])
def test_steps_undo_huge_entries_of_a_sparse_matrix(penalty):
    pinned = np.isin(np.arange(400), [0, 77, 399])
    matrix = path(400) + sparse.diags_array(penalty * pinned)
    x0 = mk.Grassmann(400, 3).random_point(1)
    pairs = mk.extreme_eigenpairs(matrix, 3, smallest=True, x0=x0)
    assert pairs.converged
    assert pairs.result.iterations < 100
    free = path(400).toarray()[~pinned][:, ~pinned]
    assert_allclose(pairs.values, np.linalg.eigvalsh(free)[:3], rtol=1e-8)


def test_a_huge_eigenvalue_in_the_span_of_a_start_hides_no_other():
    pinned, free = np.arange(40) == 3, path(40).toarray()
    matrices = free + np.multiply.outer([0, 1e16, 1e30], np.diag(pinned))
    pairs = mk.extreme_eigenpairs(matrices, 3, x0=mk.Grassmann(40, 3).random_point(0))
    assert pairs.converged.all()
    assert_allclose(pairs.values[0], np.linalg.eigvalsh(free)[:-4:-1])
    rest = np.linalg.eigvalsh(free[~pinned][:, ~pinned])[:-3:-1]
    assert_allclose(pairs.values[1:], [[1e16, *rest], [1e30, *rest]])
