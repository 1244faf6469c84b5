import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.manifolds.manifold import gaussian

MODULES = {"autograd": "autograd.numpy", "torch": "torch", "jax": "jax.numpy"}
SPHERE = mk.ComplexHypersphere(3)


@pytest.fixture(params=MODULES)
def library(request):
    return request.param, pytest.importorskip(MODULES[request.param])


def hermitian(batch):
    z = gaussian(0, (*batch, 3, 3), True)
    return z + z.mT.conj()


def quadratic(xp):
    return lambda x, h: xp.sum(xp.conj(x) * (h @ x[..., None])[..., 0], -1)


def test_complex_derivatives_follow_our_convention(library):
    name, xp = library
    h, (x, v, a) = hermitian(()), gaussian(1, (3, 3), True)

    # The cube is holomorphic, so a misplaced conjugate cannot cancel.
    def value(x, h, a):
        return xp.real(quadratic(xp)(x, h) + xp.sum(a * x * x * x))

    criterion = mk.from_functions(value, autodiff=name, data=(h, a), core_ndim=(2, 1))
    found = criterion.evaluate(x).gradient, criterion.hessian(x, v)
    expected = 2 * h @ x + (3 * a * x**2).conj(), 2 * h @ v + (6 * a * x * v).conj()
    assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize(
    ("batch", "vectorized"), [((), False), ((3,), False), ((3,), True)]
)
def test_a_value_left_complex_is_solved_in_double_precision(library, batch, vectorized):
    name, xp = library
    h = hermitian(batch)
    criterion = mk.from_functions(
        quadratic(xp), autodiff=name, data=h, core_ndim=2, vectorized=vectorized
    )
    result = mk.minimize(criterion, SPHERE)
    assert type(result.x) is np.ndarray
    assert_allclose(result.value, np.linalg.eigvalsh(h)[..., 0], rtol=1e-12)


def test_a_product_of_real_and_complex_parts_passes_the_checks(library):
    name, xp = library

    def value(x):
        z, r, _unused = x
        return xp.real(xp.sum(z * z * r)) + xp.sum(r**4)

    manifold = mk.Product(SPHERE, mk.Euclidean(3), mk.Euclidean(2))
    report = mk.check_criterion(mk.from_functions(value, autodiff=name), manifold)
    assert report.ok, report
    assert "Hessian" in [finding.name for finding in report.findings]


def test_no_hessian_is_reused_at_another_point(library):
    name, xp = library
    bound, _ = mk.from_functions(lambda x: xp.sum(x**4), autodiff=name).bind(
        mk.Euclidean(2)
    )
    for x in np.array([1.0, 2]), np.array([3.0, 1]):
        for v in np.eye(2):
            assert_allclose(bound.hessian(x, v), 12 * x**2 * v)


@pytest.mark.parametrize("name", ["autograd", "torch"])
def test_products_at_one_point_share_a_run_of_the_function(name):
    xp, runs = pytest.importorskip(MODULES[name]), []

    def value(x, weight):
        runs.append(x)
        return weight * xp.sum(x**4)

    x, weights = np.ones(2), np.array([1.0, 3])
    for data in weights[0], weights:
        criterion = mk.from_functions(value, autodiff=name, data=data, core_ndim=0)
        bound, points = (
            criterion.bind(mk.Euclidean(2))[0],
            np.multiply.outer(data**0, x),
        )
        for v in points, 2 * points:
            assert_allclose(bound.hessian(points, v), 12 * data[..., None] * v)
        assert len(runs) == (5 if data.ndim else 1)


@pytest.mark.filterwarnings("error")
def test_a_linear_function_has_a_zero_hessian(library):
    name, xp = library
    criterion = mk.from_functions(lambda x: xp.sum(x), autodiff=name)
    assert_allclose(criterion.hessian(np.ones(3), np.ones(3)), 0)


def test_a_function_may_branch_and_leave_its_domain(library):
    name, xp = library

    def value(x):
        weight = 50 if x[0] < 1e6 else 60
        return weight * x[0] - 2 * xp.log(xp.linalg.cholesky(x[None])[0, 0])

    result = mk.minimize(
        mk.from_functions(value, autodiff=name), mk.Euclidean(1), [3.0]
    )
    assert_allclose(result.x, 0.02, rtol=1e-5)


@pytest.mark.parametrize("change", ["rebound", "in place", "number", "nested jit"])
def test_jax_sees_changes_between_solves_and_keeps_its_settings(change):
    jax = pytest.importorskip("jax")
    weights, shift = np.array([1.0, 2, 3]), 0.1

    def value(x):
        return (weights * x) @ x + shift

    def nested(x):
        return jax.jit(lambda y: value(y))(x)

    with jax.enable_x64(False):
        function = nested if change == "nested jit" else value
        criterion = mk.from_functions(function, autodiff="jax")
        assert_allclose(mk.maximize(criterion, mk.RealHypersphere(3)).value, 3.1, 1e-12)
        if change == "number":
            shift += 1e-10
        elif change == "in place":
            weights[1] = 7
        else:
            weights = np.array([1.0, 7, 3])
        found = mk.maximize(criterion, mk.RealHypersphere(3)).value
        assert_allclose(found, weights.max() + shift, 1e-12)
        assert jax.numpy.ones(1).dtype == np.float32


def test_a_compiled_function_may_hold_a_random_key():
    jax = pytest.importorskip("jax")
    key = jax.random.key(0)
    value = jax.jit(
        lambda x: ((x - jax.random.normal(key, (2,), "float32")) ** 2).sum()
    )
    result = mk.minimize(mk.from_functions(value, autodiff="jax"), mk.Euclidean(2))
    assert_allclose(result.x, jax.random.normal(key, (2,), "float32"), rtol=1e-6)


WEIGHTS = np.array([1.0, 2, 3])


def weighted(x):
    return (WEIGHTS * x) @ x


def test_jax_compiles_once_for_a_criterion(caplog, monkeypatch):
    jax = pytest.importorskip("jax")
    criterion = mk.from_functions(weighted, autodiff="jax")
    compiled, stepper = [], mk.TrustRegionStepper()
    for top in 3.0, 5.0:
        monkeypatch.setitem(globals(), "WEIGHTS", np.array([1, 2, top]))
        caplog.clear()
        with jax.log_compiles():
            result = mk.maximize(criterion, mk.RealHypersphere(3), stepper=stepper)
        assert_allclose(result.value, top)
        compiled.append("Compiling" in caplog.text)
    assert compiled == [True, False]
    twin = pickle.loads(pickle.dumps(criterion))
    assert_allclose(twin.evaluate(np.ones(3)).gradient, 2 * WEIGHTS)


def test_torch_data_keep_the_solve_in_torch():
    torch = pytest.importorskip("torch")
    h = hermitian((2,))
    criterion = mk.from_functions(
        quadratic(torch), autodiff="torch", data=torch.tensor(h), core_ndim=2
    )
    result = mk.minimize(criterion, SPHERE)
    assert isinstance(result.x, torch.Tensor)
    assert_allclose(result.value.numpy(), np.linalg.eigvalsh(h)[:, 0])
