"""Arrays as users of torch, JAX and CuPy hold them. Stand-ins play the GPU libraries."""

import sys

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit._support import linalg
from manifoldkit.arrays import to_numpy
from manifoldkit.precoding import design_precoders
from tests.support.channels import rayleigh
from tests.support.quotients import paper_family

A, B = paper_family(np.random.default_rng(0), 12)
CHANNELS = rayleigh(0, 5, 2, 2, 4)
D = np.array([1.0, 2, 3])


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def like_cupy(monkeypatch):
    """Arrays whose device has no hash, whose `eigh` refuses large batches, and whose
    failed Cholesky factors are mere numbers."""
    xp = pytest.importorskip("array_api_strict")
    device, cholesky, eigh = xp.Device("device1"), xp.linalg.cholesky, xp.linalg.eigh

    own_hash = xp.Device.__hash__

    def hash_for_the_library_alone(self):
        if sys._getframe(1).f_globals["__name__"].startswith("manifoldkit"):
            raise TypeError("unhashable type: 'Device'")
        return own_hash(self)

    def silent_cholesky(matrices):
        try:
            return cholesky(matrices)
        except np.linalg.LinAlgError:
            if matrices.ndim == 2:
                return xp.tril(matrices)
            return xp.stack([silent_cholesky(m) for m in xp.unstack(matrices)])

    def small_eigh(matrices):
        assert matrices.size <= 5 * matrices.shape[-1] ** 2, "batch too large"
        return eigh(matrices)

    monkeypatch.setattr(xp.linalg, "cholesky", silent_cholesky)
    monkeypatch.setattr(xp.Device, "__hash__", hash_for_the_library_alone)
    monkeypatch.setattr(xp.linalg, "eigh", small_eigh)
    monkeypatch.setattr(linalg, "MOST_EIGENPROBLEMS", 5)
    return lambda array: xp.asarray(array, device=device)


def test_a_library_like_cupy_solves_quotients_and_names_the_bad_ones(like_cupy):
    bad = B.copy()
    bad[3] -= 2 * np.eye(8) * np.linalg.eigvalsh(B[3])[-2]
    expected = mk.maximize_quotient(A, bad, 5)
    result = mk.maximize_quotient(like_cupy(A), like_cupy(bad), 5)
    assert result.status[3] == mk.Status.B_NOT_POSITIVE_SEMIDEFINITE
    assert np.array_equal(result.status, expected.status)
    assert_allclose(to_numpy(result.value), expected.value, rtol=1e-9)


def test_a_library_like_cupy_designs_precoders(like_cupy):
    rates = design_precoders(like_cupy(CHANNELS), 1, 10).rates
    assert_allclose(to_numpy(rates), design_precoders(CHANNELS, 1, 10).rates, rtol=1e-3)


def test_bad_members_cost_torch_no_further_factorisations(torch):
    def factorisations(a):
        names = []

        class Listener(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                names.append(function.__name__)
                return function(*args, **(kwargs or {}))

        with Listener():
            result = mk.maximize_quotient(
                torch.asarray(a), torch.asarray(np.tile(B, (8, 1, 1))), 5
            )
        return sum(name.startswith("linalg_") for name in names), result

    sound = np.tile(A, (8, 1, 1))
    spoilt = sound.copy()
    spoilt[::11] *= -1
    spoilt[1::13] = np.nan
    (usual, _), (count, result) = factorisations(sound), factorisations(spoilt)
    assert count <= 1.25 * usual
    assert result.converged.sum() == 96 - 9 - 8 + 1


@pytest.mark.parametrize("how", ["setting", "autocast"])
def test_torchs_reduced_precision_is_off_during_a_solve(torch, how):
    a, b = (
        torch.asarray(m.real.astype("f4"))
        for m in paper_family(np.random.default_rng(0), 2, 64, 8)
    )
    expected = mk.maximize_quotient(a, b, 8).value
    try:
        torch.set_float32_matmul_precision("medium" if how == "setting" else "highest")
        with torch.autocast("cpu", enabled=how == "autocast"):
            assert_allclose(mk.maximize_quotient(a, b, 8).value, expected, atol=1e-4)
        assert (torch.get_float32_matmul_precision() == "medium") == (how == "setting")
    finally:
        torch.set_float32_matmul_precision("highest")


def test_reduced_precision_that_cannot_be_switched_off_is_named(torch):
    class Rounding(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if "matmul" in function.__name__ and args[0].dtype == torch.float32:
                args = [a.half().float() for a in args]
            return function(*args, **(kwargs or {}))

    a, b = (torch.asarray(m.real.astype("f4")) for m in (A, B))
    with Rounding(), pytest.raises(ValueError, match="TF32"):
        mk.maximize_quotient(a, b, 2)


def test_a_device_without_double_precision_gets_its_own_arrays_back():
    xp = pytest.importorskip("array_api_strict", "2.5")
    device = xp.Device("no_float64")

    def there(array, dtype):
        return xp.asarray(array.astype(dtype), device=device)

    best = mk.maximize_quotient(there(A, "c8"), there(B, "c8"), 5)
    design = design_precoders(there(CHANNELS, "c8"), 1, 10)
    d = there(D, "f4")
    criterion = mk.from_functions(lambda x: x @ (d * x), lambda x: 2 * d * x)
    least = mk.minimize(criterion, mk.RealHypersphere(3), there(D, "f4"))
    assert best.x.device == design.rates.device == least.x.device == device
    assert_allclose(
        to_numpy(best.value), mk.maximize_quotient(A, B, 5).value, rtol=1e-4
    )
    assert_allclose(
        to_numpy(design.rates), design_precoders(CHANNELS, 1, 10).rates, rtol=1e-3
    )
    assert_allclose(float(least.value), 1, rtol=1e-5)


@pytest.mark.parametrize("rows", [0, slice(None)])
def test_tensors_that_require_gradients_are_solved_detached(torch, rows):
    a, b = (torch.asarray(m[rows]).requires_grad_() for m in (A, B))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        results = [
            mk.maximize_quotient(a, b, 5),
            mk.maximize(mk.DeterminantQuotient(a, b), mk.ComplexHypersphere(8, 5, 5)),
        ]
        design = design_precoders(torch.asarray(CHANNELS[rows]).requires_grad_(), 1, 10)
    assert not saved
    assert not any(r.x.requires_grad or r.value.requires_grad for r in results)
    assert not design.precoders.requires_grad


def test_a_criterion_of_ones_own_may_hold_parameters(torch):
    @attrs.frozen(eq=False)
    class Weighted(mk.Criterion):
        weights: torch.Tensor

        def evaluate(self, x):
            return x @ (self.weights * x), 2 * self.weights * x

    criterion = Weighted(torch.asarray(D).requires_grad_())
    result = mk.minimize(criterion, mk.RealHypersphere(3), torch.asarray(D))
    assert result.converged
    assert not result.x.requires_grad


def test_the_value_at_the_solution_has_the_gradient_of_the_maximum(torch):
    a, b = torch.asarray(A[:3]).requires_grad_(), torch.asarray(B[:3])
    x = mk.maximize_quotient(a, b, 5).x
    mk.DeterminantQuotient(a, b).value(x).sum().backward()
    change, h = A[3:6], 1e-5
    up, down = (
        mk.maximize_quotient(A[:3] + t * change, B[:3], 5).value for t in (h, -h)
    )
    assert_allclose(
        mk.real_inner(a.grad.numpy(), change), (up - down) / (2 * h), rtol=1e-4
    )


def test_jax_arrays_are_solved_without_compiling_and_come_back():
    jax = pytest.importorskip("jax")
    a, b, channels = (jax.numpy.asarray(m) for m in (A, B, CHANNELS))
    one = a[0], b[0]
    before = jax._src.dispatch.xla_primitive_callable.cache_info().currsize
    best, design = mk.maximize_quotient(a, b, 5), design_precoders(channels, 1, 10)
    parts = mk.maximize(mk.DeterminantQuotient(*one), mk.ComplexHypersphere(8, 5, 5))
    assert jax._src.dispatch.xla_primitive_callable.cache_info().currsize < before + 10
    for array in (
        best.x,
        best.value,
        best.converged,
        design.precoders,
        parts.x,
        parts.value,
    ):
        assert isinstance(array, jax.Array)
    assert_allclose(best.value, mk.maximize_quotient(A, B, 5).value, rtol=1e-4)
    assert_allclose(parts.value, best.value[0], rtol=1e-4)
    assert_allclose(design.rates, design_precoders(CHANNELS, 1, 10).rates, rtol=1e-3)


def test_functions_written_in_jax_get_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    criterion = mk.from_functions(
        lambda x: x @ x + x[0] ** 2, lambda x: (2 * x).at[0].multiply(2)
    )
    result = mk.maximize(criterion, mk.RealHypersphere(3), jnp.asarray(D))
    assert result.converged
    assert_allclose(result.value, 2, rtol=1e-5)


def test_residuals_and_constraints_written_in_jax_get_jax_arrays():
    jnp = pytest.importorskip("jax.numpy")
    fit = mk.Criterion.from_residuals(
        lambda x: x.at[:].add(-D), lambda x: jnp.diag(x.at[:].set(1))
    )
    assert_allclose(mk.minimize(fit, mk.Euclidean(3), jnp.zeros(3)).x, D, rtol=1e-5)
    cap = mk.Inequality(
        lambda x, top: x.at[:].add(-top),
        lambda x, w, top: w.at[:].multiply(1),
        data=jnp.full(3, 1.5),
        core_ndim=1,
    )
    result = mk.minimize(fit, mk.Euclidean(3), constraints=[cap])
    assert isinstance(result.x, type(jnp.zeros(1)))
    assert_allclose(result.x, [1, 1.5, 1.5], rtol=1e-3)


def test_jax_differentiates_through_a_manifolds_factorisations():
    pytest.importorskip("jax")
    cone = mk.PositiveDefinite(2)
    target = cone.random_point(1)
    criterion = mk.from_functions(
        lambda x: cone.distance(x, target) ** 2, autodiff="jax"
    )
    assert_allclose(mk.minimize(criterion, cone).x, target, atol=1e-5)
