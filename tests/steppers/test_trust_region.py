"""The trust-region stepper and its truncated conjugate gradients."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der, rosen_hess_prod

import manifoldkit as mk
from manifoldkit._support.batching import sliced
from manifoldkit.arrays import take
from manifoldkit.problem import pose
from manifoldkit.solver.scales import calibrated
from manifoldkit.steppers.preconditioning import refresh
from manifoldkit.steppers.truncated_cg import Quadratic, minimize_quadratic
from tests.manifolds.zoo import each, flat, misfit

TRUST = mk.TrustRegionStepper()
CURVATURES = np.array([1.0, 3, 10, 30, 100])


def quadratic(curvatures, **options):
    """Return xᵀ diag(curvatures) x / 2 − Σx."""
    options = {"hessian": lambda x, v: curvatures * v, **options}
    return mk.Criterion.from_functions(
        lambda x: 0.5 * x @ (curvatures * x) - x.sum(),
        lambda x: curvatures * x - 1,
        **options,
    )


def propose(criterion, limit):
    problem = pose(*criterion.bind(mk.Euclidean(5)))
    point = problem.evaluate(np.zeros(5))
    problem = calibrated(problem, point)
    model = Quadratic(problem, point, refresh(problem, point, None))
    uphill = model.precondition(point.gradient)
    return minimize_quadratic(
        model, point.gradient, uphill, np.float64(limit), np.float64(1e-12), 50
    )


def test_a_wide_region_gives_newtons_step():
    assert_allclose(propose(quadratic(CURVATURES), 1e9).step, 1 / CURVATURES)


@pytest.mark.parametrize("curvatures", [CURVATURES, CURVATURES - 2])
@pytest.mark.parametrize("limit", [1e-4, 0.1, 1.0])
def test_a_narrow_region_is_left_at_its_edge(curvatures, limit):
    metric = np.array([2.0, 1, 4, 3, 5])
    criterion = quadratic(curvatures, preconditioner=lambda x, v: v / metric)

    step, size, decrease = propose(criterion, limit)

    assert_allclose([step @ (metric * step), size], limit)
    assert_allclose(decrease, -criterion.value(step))


@each()
@pytest.mark.parametrize("with_hessian", [False, True])
def test_convergence_is_superlinear(manifold, with_hessian):
    criterion, x0 = misfit(manifold, with_hessian=with_hessian)
    stopping = mk.GradientTolerance(absolute=1e-12)

    result = mk.minimize(criterion, manifold, x0, stepper=TRUST, stopping=stopping)

    assert result.converged
    assert result.iterations <= 12
    assert criterion.error(result.x) < 1e-11


@pytest.mark.parametrize("hessian", [None, rosen_hess_prod])
def test_rosenbrocks_valley_is_followed_downhill(hessian):
    criterion = mk.Criterion.from_functions(rosen, rosen_der, hessian=hessian)

    result = mk.minimize(
        criterion, mk.Euclidean(2), [-1.2, 1], stepper=TRUST, history=True
    )

    assert_allclose(result.x, 1, atol=1e-5)
    assert result.iterations < 40
    assert (np.diff(result.history.value) < 0).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_negative_curvature_leads_away_from_the_wrong_end(sign):
    criterion = mk.Criterion.from_functions(
        lambda x: x @ (CURVATURES * x),
        lambda x: 2 * CURVATURES * x,
        hessian=lambda x, v: 2 * CURVATURES * v,
    )
    x0 = (np.eye(5)[0] + 1e-4)[::sign]

    result = mk.Solver(TRUST).solve(
        criterion, mk.RealHypersphere(5), x0, maximize=sign > 0
    )

    assert_allclose(result.value, CURVATURES[::sign][-1])
    assert result.iterations < 12


def test_a_preconditioner_saves_hessian_products():
    curvatures, counts = np.geomspace(1, 1e4, 100), []

    def hessian(x, v):
        counts[-1] += 1
        return curvatures * v

    criterion = quadratic(
        curvatures, hessian=hessian, preconditioner=lambda x, v: v / curvatures
    )
    for preconditioned in (True, False):
        counts.append(0)
        stepper = mk.TrustRegionStepper(preconditioned=preconditioned)
        result = mk.minimize(criterion, mk.Euclidean(100), stepper=stepper)
        assert_allclose(result.x, 1 / curvatures, atol=1e-3)

    assert counts[0] < counts[1] / 20


@pytest.mark.parametrize(
    "hessian",
    [
        lambda x, v: -v,
        lambda x, v: 0 * v,
        lambda x, v: np.nan * v,
        lambda x, v: 30 * np.roll(v, 1) + v,
    ],
)
def test_a_faulty_hessian_costs_only_time(hessian):
    criterion = quadratic(CURVATURES**0.3, hessian=hessian)

    result = mk.minimize(criterion, mk.Euclidean(5), stepper=TRUST)

    assert result.converged
    assert_allclose(result.x, CURVATURES**-0.3, atol=1e-5)


def test_the_first_step_keeps_within_the_initial_radius():
    stepper = mk.TrustRegionStepper(initial_radius=0.01)
    x0 = np.full(5, 10.0)

    result = mk.minimize(
        quadratic(CURVATURES),
        mk.Euclidean(5),
        x0,
        stepper=stepper,
        stopping=mk.MaxIterations(1),
    )

    assert_allclose(np.linalg.norm(result.x - x0), 0.01 * np.linalg.norm(x0))


@each([mk.ComplexStiefel(5, 3), mk.Product(mk.Oblique(3, 4), mk.PositiveDefinite(3))])
def test_a_batch_takes_the_steps_of_its_single_problems(manifold):
    criterion, x0 = misfit(manifold, (9,), with_hessian=True)

    together = mk.minimize(criterion, manifold, x0, stepper=TRUST)

    for i in range(9):
        row = slice(i, i + 1)
        alone = mk.minimize(
            sliced(criterion, row), manifold, take(x0, row), stepper=TRUST
        )
        assert alone.iterations == together.iterations[i]
        assert_allclose(flat(alone.x), flat(take(together.x, row)), atol=1e-12)


def test_the_quotient_reaches_its_known_maximum():
    a = np.array([[2, 1j, 0], [-1j, 2, 1], [0, 1, 3]])
    b = np.array([[1, 0, 1j], [0, 2, 0], [-1j, 0, 1]])
    sphere = mk.ComplexHypersphere(3, 2, alpha=2)

    result = mk.maximize(mk.DeterminantQuotient(a, b, beta=2), sphere, stepper=TRUST)

    assert result.converged
    assert_allclose(result.value, 1.720657224)


@pytest.mark.parametrize("setting", ["initial_radius", "max_inner_iterations"])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=setting):
        mk.TrustRegionStepper(**{setting: 0})
