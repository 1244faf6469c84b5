import math

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose
from scipy.optimize import least_squares
from scipy.sparse.linalg import aslinearoperator

import manifoldkit as mk
from tests.support import nist
from tests.support.fits import (
    TIMES,
    Synchronisation,
    decay_jacobian,
    decay_residuals,
    decays,
)

from_residuals = mk.Criterion.from_residuals
START = np.array([1.0, 1, 0])
FORMS = ["dense", "sparse", "operator", "pair", "autograd", "torch", "jax"]


def draw(rng, *shape, complex_valued=False):
    real = rng.normal(size=shape)
    return real + 1j * rng.normal(size=shape) if complex_valued else real


def linear(form, A, b):
    """The criterion ‖Ax − b‖², with its Jacobian in the given form."""
    if form in ("autograd", "torch", "jax"):
        pytest.importorskip(form)
    jacobian = {
        "dense": lambda x, A, b: A,
        "sparse": lambda x, A, b: scipy.sparse.csr_array(A),
        "operator": lambda x, A, b: aslinearoperator(A),
        "pair": (lambda x, v, A, b: A @ v, lambda x, w, A, b: A.conj().T @ w),
    }.get(form)
    return from_residuals(
        lambda x, A, b: A @ x - b,
        jacobian,
        data=(A, b),
        core_ndim=(2, 1),
        autodiff=None if jacobian else form,
    )


def decay_fit(y, x0=START, **options):
    criterion = from_residuals(
        decay_residuals, decay_jacobian, data=y, core_ndim=1, vectorized=y.ndim > 1
    )
    return mk.minimize(criterion, mk.Euclidean(3), x0, **options)


@pytest.mark.parametrize("name", nist.MODELS)
def test_both_starts_reach_the_value_that_nist_certifies(data, name):
    fit = nist.read(data, name)
    criterion = from_residuals(fit.residuals, fit.jacobian)
    for x0 in fit.starts:
        result = mk.minimize(criterion, mk.Euclidean(len(x0)), x0)
        assert result.converged
        assert fit.is_solved_by(result.value)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n", "field"), [(4, float), (4, complex), (40, complex)])
def test_each_form_of_jacobian_solves_a_batch_of_linear_fits(form, n, field):
    rng, imaginary = np.random.default_rng(0), field is complex
    A, b = (draw(rng, 3, 90, *s, complex_valued=imaginary) for s in ((n,), ()))
    space = (mk.ComplexEuclidean if imaginary else mk.Euclidean)(n)
    criterion = linear(form, A, b)
    result = mk.minimize(criterion, space)
    assert result.converged.all()
    assert result.iterations.max() < 15
    assert_allclose(result.x, (np.linalg.pinv(A) @ b[..., None])[..., 0], atol=1e-6)
    assert mk.check_criterion(criterion, space).ok


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_complex_residuals_of_a_real_point(form):
    rng = np.random.default_rng(0)
    A, b = draw(rng, 9, 3, complex_valued=True), draw(rng, 9, complex_valued=True)
    expected = np.linalg.lstsq(np.r_[A.real, A.imag], np.r_[b.real, b.imag])[0]
    assert_allclose(mk.minimize(linear(form, A, b), mk.Euclidean(3)).x, expected)


@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_real_residuals_of_a_complex_point_retrieve_a_phase(wrap):
    rng = np.random.default_rng(0)
    A, truth = draw(rng, 40, 4, complex_valued=True), draw(rng, 4, complex_valued=True)
    criterion = from_residuals(
        lambda x: abs(A @ x) ** 2 - abs(A @ truth) ** 2,
        lambda x: wrap(2 * (A @ x)[:, None] * A.conj()),
    )
    result = mk.minimize(criterion, mk.ComplexEuclidean(4), starts=3)
    assert result.converged
    assert_allclose(np.outer(result.x, result.x.conj()), np.outer(truth, truth.conj()))


@pytest.mark.parametrize(("form", "n"), [("dense", 6), ("pair", 6), ("operator", 400)])
def test_the_units_of_the_parameters_do_not_matter(form, n):
    rng = np.random.default_rng(0)
    A, b, units = draw(rng, 3 * n, n), draw(rng, 3 * n), np.logspace(-8, 8, n)
    result = mk.minimize(linear(form, A * units, b), mk.Euclidean(n), np.zeros(n))
    assert result.converged
    assert result.iterations < 30
    assert_allclose(result.x * units, np.linalg.lstsq(A, b)[0], atol=1e-6)


def test_a_batch_agrees_with_scipy_and_with_single_solves():
    y = decays(12)
    y[5, 0] = np.nan
    result = decay_fit(y.reshape(3, 4, -1))
    assert result.status[1, 1] == mk.Status.NOT_FINITE
    for i in {*range(12)} - {5}:
        peer = least_squares(
            decay_residuals, START, args=(y[i],), ftol=1e-14, xtol=1e-14
        )
        assert_allclose(result.x[divmod(i, 4)], peer.x, atol=1e-6)
        assert result.iterations[divmod(i, 4)] == decay_fit(y[i]).iterations


def test_a_loose_tolerance_takes_fewer_steps_and_an_optimal_start_stays():
    y = decays(1)[0]
    exact, loose = decay_fit(y), decay_fit(y, stopping=mk.GradientTolerance(1e-2))
    assert loose.iterations < exact.iterations
    assert exact.value < loose.value < exact.value * (1 + 2e-4)
    again = decay_fit(y, exact.x)
    assert again.converged
    assert_allclose(again.x, exact.x, atol=1e-7)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_single_precision_is_kept(library):
    xp, y = pytest.importorskip(library), decays(4)
    times = xp.asarray(TIMES, dtype=xp.float32)

    def jacobian(p, y):
        fall = xp.exp(-p[1] * times)
        return xp.stack([fall, -p[0] * times * fall, 1 + 0 * fall]).T

    criterion = from_residuals(
        lambda p, y: p[0] * xp.exp(-p[1] * times) + p[2] - y,
        jacobian,
        data=xp.asarray(y, dtype=xp.float32),
        core_ndim=1,
    )
    result = mk.minimize(criterion, mk.Euclidean(3), START)
    assert result.converged.all()
    assert result.x.dtype == xp.float32
    assert_allclose(result.x, decay_fit(y).x, atol=1e-3)


@pytest.mark.parametrize("form", ["dense", "autograd"])
def test_a_rigid_motion_is_that_of_kabsch(form):
    rng, group = np.random.default_rng(0), mk.SpecialOrthogonal(3)
    points = 1e3 * draw(rng, 3, 20)
    images = group.random_point(rng) @ points + 5e3 + 10 * draw(rng, 3, 20)

    def jacobian(x):
        eye = np.eye(3)
        return np.einsum("ia,bk->ikab", eye, points), np.repeat(eye, 20, 0)[..., None]

    given = {"jacobian": jacobian} if form == "dense" else {"autodiff": form}
    criterion = from_residuals(lambda x: x[0] @ points + x[1] - images, **given)
    result = mk.minimize(criterion, mk.Product(group, mk.Euclidean(3, 1)))
    centred = [a - a.mean(1, keepdims=True) for a in (images, points)]
    assert result.converged
    assert result.iterations < 20
    assert_allclose(
        result.x[0], group.nearest_point(centred[0] @ centred[1].T), atol=1e-7
    )


def test_a_metric_that_is_not_the_ambient_one():
    target = np.diag([1e-3, 1.0, 50]) + 0.01
    criterion = from_residuals(lambda x: x - target, lambda x: np.eye(9))
    result = mk.minimize(criterion, mk.PositiveDefinite(3), np.eye(3))
    assert result.converged
    assert_allclose(result.x, target, atol=1e-9)


@pytest.mark.parametrize("count", [3, 40])
def test_rotations_are_synchronised_up_to_a_common_one(count):
    job = Synchronisation(count, noise=0.0)
    criterion = from_residuals(job.residuals, lambda x: job.jacobian)
    result = mk.minimize(criterion, job.manifold, job.start)
    assert result.converged
    assert_allclose(result.x @ result.x[0].T, job.truth @ job.truth[0].T, atol=1e-7)


def test_fewer_residuals_than_parameters():
    criterion = from_residuals(lambda x: x @ x - 4, lambda x: 2 * x)
    result = mk.minimize(criterion, mk.Euclidean(5))
    assert result.converged
    assert_allclose(result.x @ result.x, 4)


def test_a_start_on_a_saddle_is_left():
    criterion = from_residuals(
        lambda x: np.array([x[0], x[0] ** 2 - 4, x[1] - 1]),
        lambda x: np.array([[1, 0], [2 * x[0], 0], [0, 1]]),
    )
    assert_allclose(mk.minimize(criterion, mk.Euclidean(2), [0, 0]).value, 3.75)


def test_steps_and_starts_outside_the_domain_spoil_nothing():
    criterion = from_residuals(lambda x: [math.log(x[0]) + 9], lambda x: [1 / x])
    result = mk.minimize(criterion, mk.Euclidean(1), [[-1], [5], [1]])
    assert list(result.status) == [mk.Status.NOT_FINITE, 0, 0]
    assert_allclose(result.x[1:], math.exp(-9))
    assert_allclose(mk.minimize(criterion, mk.Euclidean(1), [5]).x, math.exp(-9))


def test_a_wrong_jacobian_does_not_converge():
    y = decays(1)[0]
    criterion = from_residuals(
        lambda p: decay_residuals(p, y), lambda p: -decay_jacobian(p, y)
    )
    assert mk.minimize(criterion, mk.Euclidean(3), START).status == mk.Status.STALLED


def test_other_steppers_and_maximising_work_too():
    A = draw(np.random.default_rng(0), 8, 4)
    criterion, sphere = linear("dense", A, np.zeros(8)), mk.RealHypersphere(4)
    least, *_, greatest = np.linalg.eigvalsh(A.T @ A)
    assert_allclose(mk.maximize(criterion, sphere).value, greatest)
    for stepper in (None, mk.RetractionStepper(), mk.TrustRegionStepper()):
        assert_allclose(mk.minimize(criterion, sphere, stepper=stepper).value, least)


def test_misuse_is_named():
    space, stepper = mk.Euclidean(3), mk.LevenbergMarquardtStepper()
    with pytest.raises(TypeError, match="give residuals and jacobian"):
        from_residuals(np.sin)
    with pytest.raises(TypeError, match="jacobian must be a function"):
        from_residuals(np.sin, np.eye(3))
    with pytest.raises(ValueError, match=r"shape \(3, 2\), but needs \(2, 3\)"):
        mk.minimize(from_residuals(lambda x: x[:2], lambda x: np.eye(3, 2)), space)
    with pytest.raises(ValueError, match="residuals have no entries"):
        mk.minimize(from_residuals(lambda x: x[:0], lambda x: np.eye(0, 3)), space)
    with pytest.raises(TypeError, match=r"Criterion\.from_residuals"):
        mk.minimize(
            mk.from_functions(lambda x: x @ x, lambda x: 2 * x), space, stepper=stepper
        )
