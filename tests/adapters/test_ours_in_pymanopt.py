"""Our manifolds, criteria and rules under Pymanopt's optimisers."""

import numpy as np
import pymanopt
import pytest
from numpy.testing import assert_allclose
from pymanopt import manifolds as theirs
from pymanopt import optimizers

import manifoldkit as mk
from manifoldkit.adapters import from_pymanopt, pymanopt_problem, to_pymanopt
from manifoldkit.adapters.conventions import seeded
from manifoldkit.checks.numerics import gap

A = np.array([[2, 1j, 0], [-1j, 2, 1], [0, 1, 3]])
B = np.array([[1, 0, 1j], [0, 2, 0], [-1j, 0, 1]])
H = np.array([[2, 1j], [-1j, 2]])
RULES = [
    mk.Wolfe(),
    mk.Backtracking(),
    mk.BarzilaiBorwein(),
    mk.PeriodicGeodesicSearch(),
]


def run(name, problem, x0=None, **settings):
    with seeded(0):
        optimizer = getattr(optimizers, name)(verbosity=0, **settings)
        return optimizer.run(problem, initial_point=x0)


def quadratic(h=H):
    return mk.from_functions(lambda x: x.conj() @ h @ x, lambda x: 2 * h @ x)


@pytest.mark.parametrize(
    ("name", "settings", "tolerance"),
    [
        ("SteepestDescent", {}, 1e-10),
        ("ConjugateGradient", {}, 1e-10),
        ("TrustRegions", {}, 1e-10),
        ("NelderMead", {"max_iterations": 40}, 1e-4),
        ("ParticleSwarm", {"max_iterations": 40}, 1e-4),
    ],
)
def test_all_five_optimisers_run_on_the_complex_sphere(name, settings, tolerance):
    problem = pymanopt_problem(quadratic(), mk.ComplexHypersphere(2), maximize=True)
    assert_allclose(run(name, problem, **settings).cost, -3, rtol=tolerance)


@pytest.mark.parametrize(
    "name", ["SteepestDescent", "ConjugateGradient", "TrustRegions"]
)
@pytest.mark.parametrize(("p", "expected"), [(None, 1.632408638), (2, 1.720657224)])
def test_the_quotient_is_maximised_in_the_users_coordinates(name, p, expected):
    sphere = mk.ComplexHypersphere(3, p, alpha=p or 1)
    result = run(name, pymanopt_problem(mk.DeterminantQuotient(A, B), sphere, True))
    x = result.point.reshape(3, -1)
    direct = np.linalg.det(x.conj().T @ B @ x) ** 2 / np.linalg.det(x.conj().T @ A @ x)
    assert_allclose([-result.cost, np.log(direct.real)], expected, rtol=1e-8)


@pytest.mark.parametrize(
    "manifold",
    [
        mk.ComplexStiefel(3, 2),
        mk.Oblique(3, 2),
        mk.ComplexCircle(3),
        mk.ComplexCircle(2, 2),
        mk.GeneralizedStiefel(np.diag([1.0, 2, 5]), 2),
        mk.SymmetricUnitary(2),
        mk.PoincareBall(2),
        mk.Simplex(3),
        mk.DoublyStochastic(3),
        mk.Power(mk.RealHypersphere(3), 2),
        mk.Unitary(2),
        mk.SpecialOrthogonal(3),
        mk.HermitianPositiveDefinite(2),
        mk.Product(mk.ComplexHypersphere(2), mk.Euclidean(2)),
    ],
    ids=repr,
)
@pytest.mark.parametrize("name", ["ConjugateGradient", "TrustRegions"])
def test_a_planted_point_is_found_on_each_manifold(manifold, name):
    target = manifold.random_point(1)
    criterion = mk.from_functions(
        lambda x: mk.arrays.ambient_norm(x - target, 0) ** 2, lambda x: 2 * (x - target)
    )
    assert gap(run(name, pymanopt_problem(criterion, manifold)).point, target) < 1e-5


@pytest.mark.parametrize("name", ["ConjugateGradient", "TrustRegions"])
def test_a_gradient_in_the_whole_matrix_finds_the_truncated_svd(name):
    data = np.random.default_rng(0).normal(size=(5, 4))
    criterion = mk.from_functions(
        lambda x: np.sum((x.toarray() - data) ** 2), lambda x: 2 * (x.toarray() - data)
    )
    x0 = np.eye(5, 2), np.array([2.0, 1]), np.eye(2, 4)
    result = run(name, pymanopt_problem(criterion, mk.FixedRank(5, 4, 2)), x0)
    assert_allclose(result.point[1], np.linalg.svd(data)[1][:2], rtol=1e-5)


@pytest.mark.parametrize("name", ["NelderMead", "ParticleSwarm"])
def test_derivative_free_optimisers_run_on_a_product(name):
    manifold = mk.Product(mk.RealHypersphere(2), mk.Euclidean(1))
    criterion = mk.from_functions(
        lambda x: x[0][0] + (x[1][0] - 2) ** 2, lambda x: ([1.0, 0], 2 * (x[1] - 2))
    )
    result = run(name, pymanopt_problem(criterion, manifold), max_iterations=30)
    assert_allclose(result.cost, -1, atol=1e-2)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: type(rule).__name__)
@pytest.mark.parametrize("name", ["SteepestDescent", "ConjugateGradient"])
@pytest.mark.parametrize("own", [True, False])
def test_each_rule_searches_for_pymanopt(rule, name, own):
    c = np.diag([1.0, 2, 3, 5])
    if own:
        problem = pymanopt_problem(quadratic(c), mk.RealHypersphere(4))
    else:
        wrap = pymanopt.function.numpy(sphere := theirs.Sphere(4))
        cost, gradient = wrap(lambda x: x @ c @ x), wrap(lambda x: 2 * c @ x)
        problem = pymanopt.Problem(sphere, cost, euclidean_gradient=gradient)
    # The default weights of Pymanopt's CG can cancel the direction after a rough search.
    settings = {"beta_rule": "PolakRibiere"} if name == "ConjugateGradient" else {}
    result = run(name, problem, line_searcher=to_pymanopt(rule), **settings)
    assert "min grad norm" in result.stopping_criterion
    assert_allclose(result.cost, 1, rtol=1e-11)


def test_a_rule_follows_the_tangents_of_pymanopts_rotations():
    group = theirs.SpecialOrthogonalGroup(3)
    target, wrap = (
        mk.SpecialOrthogonal(3).random_point(5),
        pymanopt.function.numpy(group),
    )
    cost, gradient = wrap(lambda x: -np.sum(x * target)), wrap(lambda x: -target)
    problem = pymanopt.Problem(group, cost, euclidean_gradient=gradient)
    # All gradients here are parallel, so the default weights would cancel the direction.
    settings = {"line_searcher": to_pymanopt(mk.Wolfe()), "beta_rule": "PolakRibiere"}
    result = run("ConjugateGradient", problem, **settings)
    assert_allclose(result.point, target, atol=1e-6)


@pytest.mark.parametrize("own", [True, False])
def test_a_search_returns_the_length_of_its_step(own):
    problem = pymanopt_problem(quadratic(), mk.ComplexHypersphere(2))
    cost = problem.cost if own else lambda x: problem.cost(x)
    manifold, x = problem.manifold, np.array([1, 0j])
    d = -problem.riemannian_gradient(x)
    searcher = to_pymanopt(mk.PeriodicGeodesicSearch())
    length, y = searcher.search(cost, manifold, x, d, cost(x), -4.0)
    assert_allclose([length, manifold.dist(x, y), cost(y)], [np.pi / 4] * 2 + [1], 1e-3)
    assert searcher.search(cost, manifold, x, 0 * d, cost(x), 0.0) == (0.0, x)


def test_a_periodic_search_says_where_geodesics_do_not_close():
    problem = pymanopt_problem(quadratic(), mk.ComplexEuclidean(2))
    searcher = to_pymanopt(mk.PeriodicGeodesicSearch())
    with pytest.raises(ValueError, match="geodesics that close"):
        run("SteepestDescent", problem, line_searcher=searcher)


def test_no_evaluation_outlives_a_change_of_the_data():
    c = np.diag([1.0, 2, 3])
    problem = pymanopt_problem(quadratic(c), mk.RealHypersphere(3))
    for name in ("SteepestDescent", "ConjugateGradient"):
        c[0, 0] = 1
        x = run(name, problem, line_searcher=to_pymanopt(mk.Wolfe())).point
        c[0, 0] = 7
        assert_allclose(problem.cost(x), 7)


def test_the_cost_is_infinite_outside_the_domain():
    criterion = mk.from_functions(
        lambda x: 50 * x[0] - np.log(x[0]), lambda x: 50 - 1 / x
    )
    result = run(
        "SteepestDescent", pymanopt_problem(criterion, mk.Euclidean(1)), np.array([0.5])
    )
    assert_allclose(result.point, 0.02, rtol=1e-5)


def test_an_exported_problem_has_euclidean_derivatives_and_comes_back():
    sphere, x = mk.ComplexHypersphere(2), np.array([0.6, 0.8j])
    criterion = mk.from_functions(
        quadratic().value, lambda x: 2 * H @ x, hessian=np.add
    )
    problem = pymanopt_problem(criterion, sphere, maximize=True)
    assert_allclose(problem.euclidean_gradient(x), -2 * H @ x)
    assert_allclose(problem.euclidean_hessian(x, 2 * x), -3 * x)
    back = from_pymanopt(pymanopt_problem(quadratic(), sphere, maximize=True))
    assert_allclose(mk.minimize(*back, stepper=mk.TrustRegionStepper()).value, -3)


def test_batches_and_bad_data_are_refused():
    sphere = mk.ComplexHypersphere(3, 1)
    with pytest.raises(ValueError, match="one problem at a time"):
        pymanopt_problem(mk.DeterminantQuotient(np.stack([A, A]), B), sphere)
    with pytest.raises(ValueError, match="not positive definite"):
        pymanopt_problem(mk.DeterminantQuotient(-A, B), sphere)
