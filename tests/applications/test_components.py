import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import eigvalsh
from scipy.sparse.linalg import aslinearoperator
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.decomposition import PCA

import manifoldkit as mk


@pytest.mark.parametrize("shape", [(200, 6), (400, 170), (30, 1100)])
def test_principal_components_are_scikit_learns(shape):
    rng = np.random.default_rng(0)
    samples = 100 + rng.normal(size=shape) / np.arange(1, shape[1] + 1)
    ours, theirs = (
        mk.principal_components(samples, 3),
        PCA(3, svd_solver="full").fit(samples),
    )
    assert ours.result.converged
    assert_allclose(ours.values, theirs.explained_variance_, rtol=1e-9)
    assert_allclose(abs(theirs.components_ @ ours.vectors), np.eye(3), atol=1e-6)


@pytest.mark.parametrize("batch", [(), (4,), (2, 3), (0,)])
def test_complex_minor_components_have_the_stated_variances(batch):
    rng = np.random.default_rng(0)
    samples = rng.normal(size=(*batch, 50, 8)).view(complex)
    pairs = mk.minor_components(samples, 2)
    centred = samples - samples.mean(axis=-2, keepdims=True)
    assert_allclose(pairs.values, np.linalg.svdvals(centred)[..., :-3:-1] ** 2 / 49)
    assert_allclose(
        pairs.values, np.var(samples @ pairs.vectors.conj(), axis=-2, ddof=1)
    )


def test_a_singular_covariance_has_a_minor_component_of_no_variance():
    samples = np.random.default_rng(0).normal(size=(100, 2)) @ [[1, 0, 1], [0, 1, 1]]
    pairs = mk.minor_components(samples)
    assert pairs.result.converged
    assert 0 <= pairs.values[0] < 1e-14
    assert_allclose(abs(pairs.vectors[:, 0]), 3**-0.5)
    assert_allclose(mk.principal_components(np.ones((9, 3)), 2).values, 0)


def svd_of(samples):
    samples = samples.astype(float)
    _, lengths, axes = np.linalg.svd(
        samples - samples.mean(axis=0), full_matrices=False
    )
    return lengths**2 / (len(samples) - 1), axes


@pytest.mark.parametrize(
    ("dtype", "deviations"),
    [(np.float32, [1000, 1, 0.5, 0.1]), (np.float64, [1e9, 1, 0.5, 0.1])],
)
@pytest.mark.parametrize("shape", [(2000, 4), (5, 40)])
def test_small_variances_behind_a_large_one_are_an_svds(shape, dtype, deviations):
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(shape[1], 4)))[0]
    samples = ((rng.normal(size=(shape[0], 4)) * deviations) @ turn.T).astype(dtype)
    variances, axes = svd_of(samples)
    pairs = mk.principal_components(samples, 4)
    assert pairs.values.dtype == pairs.vectors.dtype == dtype
    assert_allclose(pairs.values, variances[:4], rtol=1e-4)
    assert_allclose(abs(axes[:4] @ pairs.vectors), np.eye(4), atol=1e-4)


@pytest.mark.parametrize(
    "size", [np.float32(1e-25), np.float32(1e25), 1e-200, 1e200], ids=str
)
def test_the_units_of_samples_do_not_matter(size):
    samples = np.random.default_rng(0).normal(size=(200, 3)) * [1, 5, 2]
    pairs = mk.principal_components(size * samples.astype(type(size)))
    assert pairs.converged
    assert_allclose(abs(svd_of(samples)[1][0] @ pairs.vectors), 1, rtol=1e-6)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer, load_digits])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_real_tables_with_a_repeated_column_and_a_timestamp(load, dtype):
    table = load().data
    seconds = 1.7e9 + 3600 * np.arange(len(table))
    samples = np.c_[table, table[:, 5], seconds].astype(dtype)
    variances, n = svd_of(samples)[0], samples.shape[1]
    tolerances = {"rtol": 1e-4, "atol": 1e-12}
    assert_allclose(mk.principal_components(samples, n).values, variances, **tolerances)
    assert_allclose(
        mk.minor_components(samples, 5).values, variances[:-6:-1], **tolerances
    )


def test_wide_samples_have_minor_components_and_take_a_start():
    samples = np.random.default_rng(0).normal(size=(10, 1200))
    pairs = mk.minor_components(samples, 2)
    assert pairs.converged
    assert np.var(samples @ pairs.vectors, axis=0).max() < 1e-12
    pairs = mk.principal_components(samples, 2, x0=np.eye(1200, 2))
    assert pairs.result.iterations > 0
    assert_allclose(pairs.values, svd_of(samples)[0][:2])


def test_bad_samples():
    samples = np.random.default_rng(0).normal(size=(3, 20, 4))
    samples[1, 2, 3] = np.nan
    for bad, p, message in (
        (samples[1], 1, "finite"),
        (samples[0, :1], 1, "too few samples"),
        (samples[0, 0], 1, "too few samples"),
        (samples[0], 5, "p must be at most"),
    ):
        with pytest.raises(ValueError, match=message):
            mk.principal_components(bad, p)
    pairs = mk.principal_components(samples, 2)
    assert list(pairs.result.converged) == [True, False, True]
    assert_allclose(pairs.values[2], mk.principal_components(samples[2], 2).values)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
def test_other_array_libraries(library):
    xp = pytest.importorskip(library)
    samples = np.random.default_rng(0).normal(size=(2, 30, 4)).astype(np.float32)
    values = mk.principal_components(xp.asarray(samples), 2).values
    assert values.dtype == xp.float32
    assert_allclose(
        np.from_dlpack(values), mk.principal_components(samples, 2).values, rtol=1e-5
    )


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, aslinearoperator])
@pytest.mark.parametrize("n", [9, 160])
@pytest.mark.parametrize(
    "size", [1e-200, 1e200, np.float32(1e-26), np.float32(1e26)], ids=str
)
def test_the_units_of_a_matrix_do_not_matter(size, n, form):
    matrix = np.random.default_rng(0).normal(size=(n, n)).astype(type(size))
    matrix += matrix.T
    pairs = mk.extreme_eigenpairs(form(size * matrix), 2)
    expected, digits = eigvalsh(matrix)[:-3:-1], np.finfo(matrix.dtype).eps ** 0.6
    assert pairs.result.converged
    assert_allclose(pairs.values / size, expected, rtol=digits)
    assert_allclose(pairs.result.value / size, expected.sum(), rtol=digits)


def test_each_problem_and_its_metric_have_their_own_units():
    sizes = np.array([1e-200, 1, 1e200])[:, None]
    matrix = sizes[..., None] * np.diag([1.0, 6, 4])
    pairs = mk.extreme_eigenpairs(matrix, 2, 1e-100 * np.diag([1, 4, 1]))
    assert_allclose(pairs.values / sizes, [[4e100, 1.5e100]] * 3)
    assert_allclose(abs(pairs.vectors).max(axis=-2), [[1e50, 0.5e50]] * 3)


def test_stored_zeros_outside_the_band_are_ignored():
    rows, columns = np.r_[0:200, 0, 199], np.r_[0:200, 199, 0]
    matrix = sparse.csr_array((np.r_[1.0:201, 0, 0], (rows, columns)))
    assert_allclose(mk.extreme_eigenpairs(matrix, 2).values, [200, 199])


def test_masked_samples_are_not_taken_for_data():
    samples = np.ma.masked_equal([[1, 2], [3, -999], [4, 1]], -999)
    with pytest.raises(ValueError, match="samples has masked entries"):
        mk.principal_components(samples)
    assert_allclose(mk.principal_components(samples[::2]).values, 5)


def test_most_eigenpairs_of_a_sparse_matrix_need_no_steps():
    line = sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(199, 199))
    pairs = mk.extreme_eigenpairs(line, 180, smallest=True)
    assert_allclose(pairs.values, 2 - 2 * np.cos(np.arange(1, 181) * np.pi / 200))
    assert pairs.result.iterations == 0


@pytest.mark.parametrize("shapes", [((), (4,)), ((4,), ()), ((2, 1), (3,))])
def test_the_batch_axes_of_matrix_and_metric_broadcast(shapes):
    rng = np.random.default_rng(0)
    factors = [rng.normal(size=(*shape, 4, 9)) for shape in shapes]
    matrix, metric = (z @ z.mT for z in factors)
    expected = np.sort(np.linalg.eigvals(np.linalg.solve(metric, matrix)).real)
    pairs = mk.extreme_eigenpairs(matrix, 2, metric, smallest=True)
    assert_allclose(pairs.values, expected[..., :2])


@pytest.mark.parametrize("field", [float, complex])
def test_many_samples_that_drift_about_a_large_offset(field):
    steps = np.random.default_rng(0).normal(size=(2, 30_001, 6)).view(field)
    samples = 1e6 + steps.cumsum(axis=1)
    samples[:, 0] += 1e4
    found = mk.principal_components(samples, 3)
    mean = samples.mean(axis=1)
    _, sizes, axes = np.linalg.svd(samples - mean[:, None], full_matrices=False)
    assert_allclose(found.values, sizes[:, :3] ** 2 / 30_000, rtol=1e-11)
    assert_allclose(found.mean, mean, rtol=1e-13)
    assert_allclose(abs(axes[:, :3].conj() @ found.vectors), [np.eye(3)] * 2, atol=1e-9)
