"""What is called converged, in extreme units and on criteria without a minimum."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

import manifoldkit as mk
from tests.support.quotients import paper_family

D = np.array([1.0, 2.0, 3.0])
SPHERE = mk.RealHypersphere(3)
STEPPERS = pytest.mark.parametrize(
    "stepper",
    [
        mk.RetractionStepper(),
        mk.GeodesicStepper(mk.ConjugateGradient(), mk.PeriodicGeodesicSearch()),
        mk.TrustRegionStepper(),
    ],
    ids=["default", "periodic", "trust"],
)


def scaled_rayleigh(factors):
    return mk.Criterion.from_functions(
        lambda x, d: x @ (d * x),
        lambda x, d: 2 * d * x,
        data=factors[..., None] * D.astype(factors.dtype),
        core_ndim=1,
    )


@STEPPERS
@pytest.mark.parametrize(("dtype", "size"), [("f4", 1e30), ("f8", 1e200)])
def test_units_may_be_too_extreme_to_square(stepper, dtype, size):
    factors = np.array([1 / size, 1, size], dtype)
    result = mk.minimize(scaled_rayleigh(factors), SPHERE, [1, 1, 1], stepper=stepper)
    assert result.converged.all()
    assert_allclose(abs(result.x), [[1, 0, 0]] * 3, atol=1e-4)
    assert_allclose(result.value, factors, rtol=1e-6)


def test_extreme_units_are_reported_as_the_users():
    criterion, start = scaled_rayleigh(np.array(1e-200)), [1, 1, 1]
    rule = mk.GradientTolerance(absolute=1e-203)
    result = mk.minimize(criterion, SPHERE, start, stopping=rule, history=True)
    assert_allclose(result.history.value[[0, -1]], [2e-200, 1e-200], rtol=1e-6)
    assert_allclose(result.history.gradient_norm[0], (8 / 3) ** 0.5 * 1e-200)
    assert result.gradient_norm <= 1e-203 < result.history.gradient_norm[-2]


@STEPPERS
@pytest.mark.parametrize("factor", [1e-40, 1e40])
def test_the_raw_quotient_may_be_tiny_or_huge(stepper, factor):
    A, B = paper_family(np.random.default_rng(0), 2)
    criterion = mk.DeterminantQuotient(factor * A, factor * B, log=False)
    result = mk.maximize(criterion, mk.ComplexHypersphere(8, 5, 5), stepper=stepper)
    expected = mk.maximize_quotient(A, B, 5).value + 5 * np.log(factor)
    assert result.converged.all()
    assert_allclose(np.log(result.value), expected, atol=1e-9, rtol=0)


def test_a_value_far_below_the_first_is_no_exact_fit():
    criterion = mk.Criterion.from_functions(lambda x: np.cosh(x).sum(), np.sinh)
    stepper = mk.RetractionStepper(mk.ConjugateGradient())
    result = mk.minimize(criterion, mk.Euclidean(2), [300, 1], stepper=stepper)
    assert result.converged
    assert_allclose(result.value, 2)


def test_a_noisy_gradient_is_not_mere_rounding():
    rng = np.random.default_rng(0)
    criterion = mk.Criterion.from_functions(
        lambda x: x @ (D * x), lambda x: 2 * D * x + 0.01 * rng.normal(size=3)
    )
    rule = mk.MaxIterations(100)
    runs = [mk.minimize(criterion, SPHERE, [1, 1, 1], stopping=rule) for _ in range(20)]
    # Now and then the noise cancels the gradient, which no solver can tell.
    assert sum(run.converged for run in runs) < 10
    assert all(run.value < 1.01 for run in runs)


@STEPPERS
@pytest.mark.parametrize("stiffness", [1e8, 1e12])
def test_an_offset_does_not_let_a_stiff_direction_hide_the_others(stepper, stiffness):
    d = np.array([1, 2, stiffness])
    criterion = mk.Criterion.from_functions(
        lambda x: x @ (d * x) + 1e5, lambda x: 2 * d * x
    )
    result = mk.minimize(criterion, SPHERE, [1, 1, 1], stepper=stepper)
    assert result.converged
    assert_allclose(abs(result.x), [1, 0, 0], atol=1e-3)


def test_progress_after_a_far_start_is_not_taken_for_rounding():
    criterion = mk.Criterion.from_functions(rosen, rosen_der)
    assert_allclose(mk.minimize(criterion, mk.Euclidean(2), [1e4, 1e4]).x, 1, atol=1e-6)
