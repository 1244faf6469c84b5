"""A single solve skips most values, and must still end as if it had taken them all."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk

WEIGHTS = np.arange(1.0, 41)
SPHERE = mk.RealHypersphere(40)


def quartic(x):
    return WEIGHTS @ x**2 + np.sum(x**4)


def quartic_gradient(x):
    return 2 * WEIGHTS * x + 4 * x**3


def both_ways(value, gradient, manifold, x0=None, **options):
    apart = mk.Criterion.from_functions(value, gradient)
    together = mk.Criterion.from_functions(
        value_and_gradient=lambda x: (value(x), gradient(x))
    )
    return [mk.minimize(c, manifold, x0, **options) for c in (apart, together)]


@pytest.mark.parametrize("seed", range(4))
def test_the_course_is_that_of_a_run_with_all_values(seed):
    frugal, full = both_ways(quartic, quartic_gradient, SPHERE, rng=seed)

    assert frugal.converged
    assert frugal.iterations == full.iterations
    assert_allclose(frugal.x, full.x, atol=1e-10)


def test_most_values_are_skipped():
    calls = []

    def value(x):
        calls.append(x)
        return quartic(x)

    result = mk.minimize(mk.Criterion.from_functions(value, quartic_gradient), SPHERE)

    assert len(calls) < result.iterations / 3


@pytest.mark.parametrize("iterations", [5, 12, 1000])
def test_the_reported_value_is_the_true_one(iterations):
    criterion = mk.Criterion.from_functions(quartic, quartic_gradient)

    result = mk.maximize(criterion, SPHERE, stopping=mk.MaxIterations(iterations))

    assert result.value == quartic(result.x)


def test_callbacks_see_true_values():
    errors = []
    criterion = mk.Criterion.from_functions(quartic, quartic_gradient)

    mk.minimize(
        criterion, SPHERE, callbacks=lambda p: errors.append(p.value - quartic(p.x))
    )

    assert set(errors) == {0}


def test_a_domain_that_only_the_value_knows_is_kept():
    def value(x):
        return WEIGHTS @ x**2 if x @ x > 1e-4 else np.nan

    frugal, full = both_ways(value, lambda x: 2 * WEIGHTS * x, mk.Euclidean(40))

    assert frugal.status == full.status == mk.Status.STALLED
    assert np.isfinite(frugal.value)


def test_a_slightly_wrong_gradient_does_not_converge():
    frugal, _ = both_ways(quartic, lambda x: quartic_gradient(x) + 0.1, SPHERE)

    assert frugal.status == mk.Status.STALLED
