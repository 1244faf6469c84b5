import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.manifolds.manifold import gaussian

Z = gaussian(0, (4, 4), True)
H = Z @ Z.conj().T
SPHERE = mk.ComplexHypersphere(4)


def value(x):
    return x.conj() @ H @ x


def gradient(x):
    return 2 * H @ x


@attrs.frozen(eq=False)
class Variance(mk.Criterion):
    """tr(xᴴCx), with all the optional methods."""

    c: np.ndarray = mk.batched(core_ndim=2)

    def evaluate(self, x):
        cx = self.c @ x
        return mk.Evaluation(mk.real_inner(x, cx), 2 * cx, cx)

    def hessian(self, x, v, shared=None):
        return 2 * self.c @ v

    def precondition(self, x, v, preconditioner):
        return self.c @ v

    def restrict(self, x, u, shared=None):
        a, b, d = (mk.real_inner(p, self.c @ q) for p, q in ((x, x), (x, u), (u, u)))

        def along(angle):
            c, s = np.cos(2 * angle), np.sin(2 * angle)
            return (a + d) / 2 + (a - d) / 2 * c + b * s, (d - a) * s + 2 * b * c

        return along


def covariances(batch, dtype=complex, n=3):
    z = gaussian(1, (*batch, n, 6), np.dtype(dtype).kind == "c")
    return (z @ z.mT.conj()).astype(dtype)


@pytest.mark.parametrize("batch", [(), (1,), (3,), (2, 3)])
@pytest.mark.parametrize("dtype", [np.float32, float, np.complex64, complex])
@pytest.mark.parametrize("p", [1, 3])
def test_a_right_criterion_passes(batch, dtype, p):
    sphere = (
        mk.ComplexHypersphere if np.dtype(dtype).kind == "c" else mk.RealHypersphere
    )
    report = mk.check_criterion(Variance(covariances(batch, dtype)), sphere(3, p, 2.0))
    assert report.ok, report
    names = {finding.name for finding in report.findings}
    assert {"batch", "gradient", "Hessian", "restriction", "preconditioner"} <= names


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (lambda x: gradient(x).conj(), "conjugate is missing"),
        (lambda x: gradient(x) / 2, "half what it should be: a factor of two"),
        (lambda x: gradient(x) * 2, "twice"),
        (lambda x: -gradient(x), "wrong sign"),
        (lambda x: (H @ x).conj(), "conjugated.*, and is half"),
        (lambda x: -3 * gradient(x), "wrong sign, and is 3 times"),
        (lambda x: 1.001 * gradient(x), "1.001 times"),
        (lambda x: 2 * H.T @ x, "a transpose or a conjugate may be missing"),
        (lambda x: 0 * x, "a term"),
        (lambda x: gradient(x)[:, None], r"\(4, 1\).*\(4,\)"),
        (lambda x: np.nan * x, "not finite"),
    ],
)
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_a_wrong_gradient_is_named_in_any_units(wrong, words, unit):
    criterion = mk.from_functions(lambda x: unit * value(x), lambda x: unit * wrong(x))
    report = mk.check_criterion(criterion, SPHERE)
    assert not report
    assert report.cause in str(report)
    with pytest.raises(AssertionError, match=words):
        assert report.ok, report.cause


def test_a_transposed_gradient_is_named():
    criterion = mk.from_functions(lambda x: np.trace(Z.real @ x), lambda x: Z.real)
    assert "transposed" in mk.check_criterion(criterion, mk.Euclidean(4, 4)).cause


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize(
    "x", [None, np.linalg.eigh(H)[1][:, 0]], ids=["any", "optimum"]
)
def test_neither_an_offset_nor_an_optimum_raises_a_false_alarm(offset, x):
    criterion = mk.from_functions(lambda x: value(x) + offset, gradient)
    assert mk.check_criterion(criterion, SPHERE, x).ok


@pytest.mark.parametrize("size", [0, 1e-12, 1e-5])
def test_a_point_near_the_origin_is_judged_rightly(size):
    for factor in (1, 2):
        criterion = mk.from_functions(
            lambda x: np.exp(x).sum(), lambda x, k=factor: k * np.exp(x)
        )
        report = mk.check_criterion(criterion, mk.Euclidean(3), np.full(3, size))
        assert report.ok if factor == 1 else "twice" in report.cause


def test_values_that_drown_in_an_offset_confirm_nothing():
    criterion = mk.from_functions(lambda x: value(x) + 1e17, gradient)
    assert "cannot be confirmed" in mk.check_criterion(criterion, SPHERE).cause


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_a_fault_shows_in_many_dimensions(dtype):
    d = np.linspace(1, 2, 20_000, dtype=dtype)
    sphere, options = mk.RealHypersphere(d.size), {"data": d, "core_ndim": 1}
    for factor in (2, 1):
        criterion = mk.from_functions(
            lambda x, d: np.sum(d * x * x), lambda x, d, k=factor: k * d * x, **options
        )
        assert mk.check_criterion(criterion, sphere).ok == (factor == 2)


def test_random_points_are_sought_in_the_domain():
    criterion = mk.from_functions(
        lambda x: np.log(np.linalg.cholesky(np.diag(x))).diagonal().sum(),
        lambda x: 0.5 / x,
    )
    assert all(mk.check_criterion(criterion, mk.Euclidean(2), rng=s) for s in range(5))
    assert "domain" in mk.check_criterion(criterion, mk.Euclidean(2), [-1, 1]).cause


def test_a_riemannian_hessian_is_checked_along_geodesics():
    def made(factor):
        return mk.from_functions(
            lambda x: np.linalg.slogdet(x)[1] ** 2 / 2,
            lambda x: np.linalg.slogdet(x)[1] * x,
            hessian=lambda x, v: factor * np.trace(np.linalg.solve(x, v)) * x,
            riemannian=True,
        )

    assert mk.check_criterion(made(1), mk.PositiveDefinite(3)).ok
    assert (
        "Hessian is half" in mk.check_criterion(made(0.5), mk.PositiveDefinite(3)).cause
    )


def summed(self, x):
    good = Variance.evaluate(self, x)
    return good._replace(value=good.value + np.sum(np.abs(x[..., 0, 0])))


def halved_slope(self, x, u, shared=None):
    along = Variance.restrict(self, x, u)
    return lambda angle: (along(angle)[0], along(angle)[1] / 2)


def overwriting(self, x):
    x *= 1.5
    return Variance.evaluate(self, x)


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize(
    ("method", "body", "words"),
    [
        ("evaluate", summed, "mixes batch axes"),
        ("evaluate", overwriting, "changes the point"),
        ("value", lambda self, x: 1 + self.evaluate(x).value, "different values"),
        ("hessian", lambda self, x, v, shared=None: self.c @ v, "Hessian is half"),
        ("restrict", halved_slope, "restriction's slope"),
        ("precondition", lambda self, x, v, _: -v, "not positive definite"),
        ("precondition", lambda self, x, v, _: v + 0.1j * v, "self-adjoint"),
        ("upper_bound", lambda self, manifold: np.float64(0), "upper bound"),
    ],
)
def test_each_faulty_method_is_named(batch, method, body, words):
    faulty = type("Faulty", (Variance,), {method: body})(covariances(batch))
    assert words in mk.check_criterion(faulty, mk.ComplexHypersphere(3, 2)).cause


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_other_array_libraries_are_checked_in_their_own_arrays(library, batch):
    xp = pytest.importorskip(library)
    options = {"data": xp.asarray(covariances(batch, float)), "core_ndim": 2}
    for factor in (2, 1):
        criterion = mk.from_functions(
            lambda x, c: x @ c @ x, lambda x, c, k=factor: k * c @ x, **options
        )
        report = mk.check_criterion(criterion, mk.RealHypersphere(3))
        assert report.ok if factor == 2 else "half" in report.cause, report


def test_undeclared_data_is_named():
    @attrs.frozen(eq=False)
    class Undeclared(mk.Criterion):
        c: np.ndarray
        evaluate = Variance.evaluate

    criterion, sphere = Undeclared(covariances((3,))), mk.ComplexHypersphere(3, 2)
    assert "undeclared" in mk.check_criterion(criterion, sphere).cause
    assert "declared" in mk.check_criterion(criterion, sphere, np.ones((3, 3, 2))).cause


def test_one_wrong_problem_fails_its_batch():
    criterion = mk.from_functions(
        lambda x, _: value(x), lambda x, k: k * H @ x, data=[2, 2, -2, 2], core_ndim=0
    )
    assert "wrong sign" in mk.check_criterion(criterion, SPHERE).cause


@pytest.mark.parametrize("batch", [(), (2, 2)])
@pytest.mark.parametrize("dtype", [np.complex64, complex])
def test_the_quotient_passes_in_both_its_coordinates(batch, dtype):
    A = covariances(batch, dtype)
    criterion = mk.DeterminantQuotient(A, H[:3, :3].astype(dtype))
    report = mk.check_criterion(criterion, mk.ComplexHypersphere(3, 2, alpha=2))
    assert report.ok, report
    assert "coordinates, unbound" in [finding.name for finding in report.findings]


def test_the_plot_shows_a_valley_for_a_right_gradient():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    axes = mk.check_criterion(mk.from_functions(value, gradient), SPHERE).plot()
    errors = axes.lines[0].get_ydata()
    assert errors.min() < 1e-3 * min(errors[0], errors[-1])
    pyplot.close(axes.figure)


def test_a_constant_criterion_passes():
    A = np.diag([1.0, 2.0, 3.0])
    assert mk.check_criterion(mk.RayleighQuotient(A, A), mk.RealHypersphere(3)).ok


@pytest.mark.parametrize(
    "manifold",
    [mk.Power(mk.SpecialOrthogonal(3), 2), mk.Power(mk.PositiveDefinite(3), 2)],
    ids=repr,
)
def test_a_hessian_on_a_power_is_checked_and_used(manifold):
    target, weights = manifold.random_point(5), np.array([1.0, 5, 30])

    def made(factor):
        return mk.from_functions(
            lambda x: np.sum(weights * (x - target) ** 2),
            lambda x: 2 * weights * (x - target),
            hessian=lambda x, v: factor * weights * v,
        )

    result = mk.minimize(made(2), manifold, stepper=mk.TrustRegionStepper())

    assert_allclose(result.x, target, atol=1e-6)
    assert result.converged
    assert result.iterations <= 20
    assert mk.check_criterion(made(2), manifold).ok
    assert "Hessian is half" in mk.check_criterion(made(1), manifold).cause
