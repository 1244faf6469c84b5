"""Pymanopt's manifolds and problems under our solvers."""

import autograd.numpy as anp
import numpy as np
import pymanopt
import pytest
from numpy.testing import assert_allclose
from pymanopt import manifolds as theirs

import manifoldkit as mk
from manifoldkit.adapters import from_pymanopt, pymanopt_problem
from manifoldkit.adapters.conventions import as_tree, seeded
from manifoldkit.checks.numerics import gap
from manifoldkit.criteria.hooks import hooks_of

RNG = np.random.default_rng(0)
SPAN, DATA = RNG.normal(size=(5, 3)), RNG.normal(size=(5, 4))
LIMIT = mk.MaxIterations(200)
STEPPERS = [
    mk.RetractionStepper(),
    mk.RetractionStepper(direction=mk.ConjugateGradient()),
    mk.TrustRegionStepper(),
]


def same(x):
    return x


def gram(x):
    return x @ anp.conj(x.T)


def unfolded(x):
    return x / (1 - x @ x)


def matrix(u, s, vt):
    return (u * s) @ vt


# Each manifold, with the function of its points that the cost may depend on.
MANIFOLDS = [
    (theirs.Sphere(3, 2), same),
    (theirs.Sphere(2, 2, 2), same),
    (theirs.SphereSubspaceIntersection(SPAN), same),
    (theirs.SphereSubspaceComplementIntersection(SPAN), same),
    (theirs.Stiefel(4, 2, k=2), same),
    (theirs.Grassmann(4, 2), gram),
    (theirs.ComplexGrassmann(4, 2), gram),
    (theirs.Oblique(3, 2), same),
    (theirs.ComplexCircle(3), same),
    (theirs.SpecialOrthogonalGroup(3), same),
    (theirs.SpecialOrthogonalGroup(3, k=2), same),
    (theirs.UnitaryGroup(2), same),
    (theirs.SymmetricPositiveDefinite(3), same),
    (theirs.HermitianPositiveDefinite(2), same),
    (theirs.SpecialHermitianPositiveDefinite(2), same),
    (theirs.Euclidean(2, 2), same),
    (theirs.ComplexEuclidean(2), same),
    (theirs.Symmetric(3), same),
    (theirs.SkewSymmetric(3), same),
    (theirs.Positive(2, 2), same),
    (theirs.PoincareBall(3), unfolded),
    (theirs.PSDFixedRank(4, 2), gram),
    (theirs.PSDFixedRankComplex(4, 2), gram),
    (theirs.Elliptope(4, 3), gram),
    (theirs.FixedRankEmbedded(5, 4, 2), matrix),
    (
        theirs.Product([theirs.SpecialOrthogonalGroup(3), theirs.Positive(1, 3)]),
        lambda r, s: r * s,
    ),
    (
        theirs.Product([theirs.FixedRankEmbedded(4, 3, 2), theirs.Sphere(3)]),
        lambda u, s, vt, w: anp.vstack([matrix(u, s, vt), w]),
    ),
]


def flat(x):
    return [a for part in x for a in flat(part)] if isinstance(x, tuple) else [x]


def planted(manifold, view):
    with seeded(1):
        target = view(*flat(as_tree(manifold.random_point())))

    @pymanopt.function.autograd(manifold)
    def cost(*x):
        error = view(*x) - target
        return anp.sum(anp.real(anp.conj(error) * error))

    return pymanopt.Problem(manifold, cost), target


@pytest.mark.parametrize(
    ("manifold", "view"), MANIFOLDS, ids=lambda m: type(m).__name__
)
@pytest.mark.parametrize("stepper", STEPPERS[::2], ids=["L-BFGS", "trust regions"])
def test_every_manifold_of_pymanopt_is_solved_on(manifold, view, stepper):
    problem, target = planted(manifold, view)
    result = mk.minimize(*from_pymanopt(problem), stepper=stepper, stopping=LIMIT)
    assert result.converged
    assert gap(view(*flat(result.x)), target) < 1e-4


@pytest.mark.parametrize("index", [0, 5, 9, 12, 24, 25])
def test_pymanopts_own_operations_give_the_same_optimum_from_many_starts(index):
    manifold, view = MANIFOLDS[index]
    problem, target = planted(manifold, view)
    criterion, ours = from_pymanopt(problem, native=False)
    assert mk.check_criterion(criterion, ours).ok
    result = mk.minimize(criterion, ours, starts=2, stopping=mk.MaxIterations(80))
    assert gap(view(*flat(result.x)), target) < 1e-4


@pytest.mark.parametrize("index", [0, 9, 12, 20, 24, 25])
@pytest.mark.parametrize("stepper", STEPPERS, ids=["L-BFGS", "CG", "trust regions"])
def test_a_riemannian_gradient_is_taken_as_it_is(index, stepper):
    manifold, view = MANIFOLDS[index]
    derived, target = planted(manifold, view)
    wrap = pymanopt.function.numpy(manifold)

    def point(x):
        return x[0] if len(x) == 1 else x

    problem = pymanopt.Problem(
        manifold,
        wrap(lambda *x: derived.cost(point(x))),
        riemannian_gradient=wrap(lambda *x: derived.riemannian_gradient(point(x))),
    )
    result = mk.minimize(*from_pymanopt(problem), stepper=stepper, stopping=LIMIT)
    assert result.converged
    assert gap(view(*flat(result.x)), target) < 1e-4


@pytest.mark.parametrize("index", [0, 9, 12, 25])
@pytest.mark.parametrize("riemannian", [False, True])
def test_hessians_and_preconditioners_arrive_intact(index, riemannian):
    manifold, view = MANIFOLDS[index]
    derived = planted(manifold, view)[0]
    options = {"preconditioner": lambda x, v: 0.5 * v}
    if riemannian and manifold.num_values == 1:
        wrap = pymanopt.function.numpy(manifold)
        options["riemannian_hessian"] = wrap(
            lambda x, v: derived.riemannian_hessian(x, v)
        )
    problem = pymanopt.Problem(manifold, derived._original_cost, **options)
    report = mk.check_criterion(*from_pymanopt(problem))
    assert report.ok, report
    assert {"Hessian", "preconditioner"} <= {
        finding.name for finding in report.findings
    }
    assert not hooks_of(from_pymanopt(derived)[0]).precondition


@pytest.mark.parametrize("stepper", STEPPERS[::2], ids=["L-BFGS", "trust regions"])
def test_our_criterion_finds_the_truncated_svd_on_fixed_rank_matrices(stepper):
    manifold = from_pymanopt(theirs.FixedRankEmbedded(5, 4, 2))
    criterion = mk.from_functions(
        lambda x: anp.sum((matrix(*x) - DATA) ** 2), autodiff="autograd"
    )
    # Neither orthonormal nor with distinct singular values.
    x0 = [2 * np.eye(5, 2), [1, 1], np.eye(2, 4)]
    result = mk.minimize(criterion, manifold, x0, stepper=stepper)
    assert_allclose(result.x[1], np.linalg.svd(DATA)[1][:2], rtol=1e-5)


def test_our_criterion_runs_on_fixed_rank_matrices_under_pymanopt():
    criterion = mk.from_functions(
        lambda x: anp.sum((matrix(*x) - DATA) ** 2), autodiff="autograd"
    )
    problem = pymanopt_problem(criterion, theirs.FixedRankEmbedded(5, 4, 2))
    with seeded(0):
        result = pymanopt.optimizers.TrustRegions(verbosity=0).run(problem)
    assert_allclose(result.point[1], np.linalg.svd(DATA)[1][:2], rtol=1e-5)


def test_geodesic_steps_work_with_pymanopts_exponential():
    problem, target = planted(theirs.PoincareBall(3), unfolded)
    parts = from_pymanopt(problem, native=False)
    result = mk.minimize(*parts, stepper=mk.GeodesicStepper())
    assert_allclose(unfolded(result.x), target, atol=1e-4)


def test_a_start_is_brought_into_the_subspace():
    c = np.diag([1.0, 2, 3])
    criterion = mk.from_functions(lambda x: x @ c @ x, lambda x: 2 * c @ x)
    circle = from_pymanopt(theirs.SphereSubspaceIntersection(np.eye(3)[:, 1:]))
    assert_allclose(mk.minimize(criterion, circle, [1, 1, 1]).value, 2)
    criterion = mk.from_functions(lambda x: np.sum((x - c) ** 2), lambda x: 2 * (x - c))
    symmetric = from_pymanopt(theirs.Symmetric(3))
    assert_allclose(mk.minimize(criterion, symmetric, np.tri(3)).x, c, atol=1e-6)


@pytest.mark.parametrize(
    "manifold",
    [
        theirs.Positive(2, 2),
        theirs.PoincareBall(2, k=2),
        theirs.SpecialHermitianPositiveDefinite(2),
    ],
    ids=str,
)
def test_a_start_outside_an_open_manifold_is_refused(manifold):
    criterion = mk.from_functions(lambda x: np.sum(x).real, np.ones_like)
    with pytest.raises(ValueError, match="no nearest point"):
        mk.minimize(
            criterion, from_pymanopt(manifold, native=False), [[-2, 1], [1, -2]]
        )


def test_a_bad_start_spoils_no_other():
    problem, target = planted(theirs.Grassmann(4, 2), gram)
    criterion, manifold = from_pymanopt(problem, native=False)
    x0 = manifold.random_point(0, (2,))
    x0[0] = np.nan
    result = mk.minimize(criterion, manifold, x0)
    assert list(result.status) == [mk.Status.BAD_START, mk.Status.CONVERGED]
    assert_allclose(gram(result.x[1]), target, atol=1e-5)


def test_a_problem_without_a_gradient_is_refused():
    sphere = theirs.Sphere(3)
    problem = pymanopt.Problem(sphere, pymanopt.function.numpy(sphere)(lambda x: x[0]))
    with pytest.raises(ValueError, match="no gradient"):
        from_pymanopt(problem)


@pytest.mark.parametrize("library", ["autograd", "pytorch", "jax"])
def test_each_backend_gives_pymanopts_own_derivatives(library):
    pytest.importorskip(library.removeprefix("py"))
    manifold = theirs.Product([theirs.ComplexCircle(3), theirs.Sphere(3)])
    real = anp.real if library == "autograd" else lambda z: z.real
    wrap = getattr(pymanopt.function, library)(manifold)
    problem = pymanopt.Problem(
        manifold, wrap(lambda z, r: real(z * z * z * r * r).sum())
    )
    criterion, ours = from_pymanopt(problem)
    x, v = ours.random_point(0), ours.random_point(1)
    value, gradient, _ = criterion.evaluate(x)
    assert_allclose(value, problem.cost(x))
    assert gap(gradient, as_tree(problem.euclidean_gradient(x))) < 1e-13
    assert (
        gap(criterion.hessian(x, v), as_tree(problem.euclidean_hessian(x, v))) < 1e-13
    )


@pytest.mark.parametrize("given", ["euclidean_gradient", "euclidean_hessian"])
def test_a_derivative_given_beside_a_differentiable_cost_is_what_runs(given):
    wrap = pymanopt.function.autograd(plane := theirs.Euclidean(2))
    options = {given: wrap(lambda *x: 7 * x[-1])}
    criterion, _ = from_pymanopt(
        pymanopt.Problem(plane, wrap(lambda x: x @ x), **options)
    )
    x = np.ones(2)
    found = criterion.evaluate(x).gradient[0], criterion.hessian(x, x)[0]
    assert found == ((7, 2) if given == "euclidean_gradient" else (2, 7))
