"""Every direction with every step-size rule, on both curves."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from tests.support.quotients import paper_family

C = np.diag([1.0, 2.0, 3.0])
U = np.ones(3) / np.sqrt(3)
SPHERE = mk.RealHypersphere(3)
DIRECTIONS = [mk.SteepestDirection(), mk.ConjugateGradient(), mk.LBFGS()]
SEARCHES = [mk.Wolfe(), mk.Backtracking(), mk.BarzilaiBorwein()]


def steppers(*more_rules):
    pairs = itertools.product(DIRECTIONS, [*SEARCHES, *more_rules])
    found = [
        kind(*p) for p in pairs for kind in (mk.GeodesicStepper, mk.RetractionStepper)
    ]
    found += [mk.GeodesicStepper(d, mk.PeriodicGeodesicSearch()) for d in DIRECTIONS]
    names = [
        "-".join(type(p).__name__ for p in (s, s.direction, s.stepsize)) for s in found
    ]
    return pytest.mark.parametrize("stepper", found, ids=names)


@steppers(mk.FixedStep(0.3))
def test_all_combinations_reach_the_quotients_maximum(stepper):
    A, B = paper_family(np.random.default_rng(0), 3, 5, 2)
    sphere, criterion = mk.ComplexHypersphere(5, 2, 2), mk.DeterminantQuotient(A, B, 1)
    result = mk.Solver(stepper).maximize(
        criterion, sphere, sphere.random_point(0, (3,))
    )
    ratios = np.sort(np.linalg.eigvals(np.linalg.solve(A, B)).real)
    assert result.converged.all()
    assert_allclose(result.value, np.log(ratios[:, -2:]).sum(-1), atol=1e-9)


@steppers()
@pytest.mark.parametrize(("factor", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_searches_are_free_of_units(stepper, factor, offset):
    criterion = mk.Criterion.from_functions(
        lambda x: factor * (x @ C @ x) + offset, lambda x: 2 * factor * C @ x
    )
    result = mk.Solver(stepper).minimize(criterion, SPHERE, U)
    assert result.converged
    assert_allclose(abs(result.x), [1, 0, 0], atol=1e-6)


@steppers(mk.FixedStep())
def test_a_wrong_sign_is_never_called_converged(stepper):
    criterion = mk.Criterion.from_functions(lambda x: x @ C @ x, lambda x: -2 * C @ x)
    result = mk.Solver(stepper).minimize(criterion, SPHERE, U)
    assert np.isfinite(result.x).all()
    assert "check_criterion" in str(result.status)


@steppers()
def test_trials_outside_the_domain_are_rejected(stepper):
    weights = np.array([1.0, 4.0, 1e-3])
    criterion = mk.Criterion.from_functions(
        lambda x: weights @ np.log(x), lambda x: weights / x
    )
    result = mk.Solver(stepper).maximize(criterion, SPHERE, U)
    assert result.converged
    assert_allclose(result.x, np.sqrt(weights / weights.sum()), atol=1e-5)


def test_fixed_geodesic_steps_stay_on_the_sphere():
    criterion = mk.Criterion.from_functions(
        lambda x: x @ C @ x + 10 * x @ x, lambda x: 2 * C @ x + 20 * x
    )
    stepper = mk.GeodesicStepper(mk.SteepestDirection(), mk.FixedStep(0.1))
    norms = []
    rule = mk.MaxIterations(1000) | mk.GradientTolerance(absolute=0)
    solver = mk.Solver(stepper, rule, lambda p: norms.append(np.linalg.norm(p.x)))
    solver.minimize(criterion, SPHERE, U)
    assert len(norms) > 100
    assert_allclose(norms, 1, atol=1e-15)


@pytest.mark.parametrize(
    ("kind", "manifold"),
    [(mk.RetractionStepper, SPHERE), (mk.GeodesicStepper, mk.Euclidean(3))],
)
def test_the_periodic_search_needs_a_period(kind, manifold):
    criterion = mk.Criterion.from_functions(lambda x: x @ C @ x, lambda x: 2 * C @ x)
    with pytest.raises(ValueError, match="needs a curve with a period"):
        mk.minimize(
            criterion, manifold, U, stepper=kind(stepsize=mk.PeriodicGeodesicSearch())
        )


@pytest.mark.parametrize("log", [False, True])
def test_the_unrefined_search_follows_the_papers_pseudocode(log):
    (A,), (B,) = paper_family(np.random.default_rng(1), 1)
    sphere = mk.ComplexHypersphere(8, 5, 5)
    x = start = sphere.random_point(0)

    def quotient(x):
        a, b = (np.linalg.det(x.conj().T @ K @ x).real for K in (A, B))
        return b**2 / a

    values = [quotient(x)]
    while True:
        ga, gb = (K @ x @ np.linalg.inv(x.conj().T @ K @ x) for K in (A, B))
        v = sphere.project(x, 2 * gb - ga)
        v *= np.sqrt(5) / np.linalg.norm(v)
        angles = 2 * np.pi * np.arange(1, 51) / 50
        x = max((x * np.cos(t) + v * np.sin(t) for t in angles), key=quotient)
        if quotient(x) <= values[-1] * (1 + 1e-12):
            break
        values.append(quotient(x))

    search = mk.PeriodicGeodesicSearch(50, refine=False)
    stepper = mk.GeodesicStepper(mk.SteepestDirection(preconditioned=False), search)
    criterion = mk.DeterminantQuotient(A, B, 2, log=log)
    result = mk.maximize(criterion, sphere, start, stepper=stepper, history=True)
    course = np.exp(result.history.value) if log else result.history.value
    assert len(values) > 5
    assert_allclose(course[: len(values)], values, rtol=1e-9)
    assert_allclose(course[-1], values[-1], rtol=1e-9)
    assert not result.converged


def test_barzilai_borwein_steps_do_not_run_away_on_a_retraction():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(200, 4, 20))
    matrices = factors @ factors.mT
    criterion = mk.Criterion.from_functions(
        lambda x, c: np.einsum("...i,...ij,...j", x, c, x),
        lambda x, c: 2 * np.einsum("...ij,...j", c, x),
        data=matrices,
        core_ndim=2,
        vectorized=True,
    )
    stepper = mk.RetractionStepper(mk.LBFGS(), mk.BarzilaiBorwein())
    result = mk.maximize(criterion, mk.RealHypersphere(4), stepper=stepper)
    assert result.converged.all()
    assert_allclose(result.value, np.linalg.eigvalsh(matrices)[:, -1])
