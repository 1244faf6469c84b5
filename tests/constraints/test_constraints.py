import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose
from scipy.optimize import linprog, nnls

import manifoldkit as mk
from tests.support import nist
from tests.support.spiked import NON_NEGATIVE, by_slsqp, spiked_matrix, variance

PLANE = mk.Euclidean(2)
SUM_IS_ONE = mk.Equality(lambda x: x.sum() - 1, lambda x, w: w + 0 * x)


def derivative(f):
    return lambda x: np.array([f(x + 1e-99j * e).imag * 1e99 for e in np.eye(len(x))]).T


def solve(f, g, h, x0, **options):
    def made(kind, c):
        return kind(
            lambda x: np.r_[c(x)], lambda x, w: w @ derivative(lambda y: np.r_[c(y)])(x)
        )

    given = [made(kind, c) for kind, c in ((mk.Inequality, g), (mk.Equality, h)) if c]
    criterion = mk.from_functions(f, derivative(f))
    return mk.minimize(
        criterion, mk.Euclidean(len(x0)), x0, constraints=given, **options
    )


def distance_to(target):
    return mk.from_functions(
        lambda x, t: (abs(x - t) ** 2).sum(),
        lambda x, t: 2 * (x - t),
        data=target,
        core_ndim=1,
    )


def onto_simplex(y):
    shift = max((np.cumsum(np.sort(y)[::-1]) - 1) / np.arange(1, len(y) + 1))
    return np.maximum(y - shift, 0), shift


# f, g ≤ 0, h = 0, the start and the minimum. The numbered ones are those of Hock and
# Schittkowski, "Test examples for nonlinear programming codes", 1981.
KNOWN = {
    "7": (
        lambda x: np.log(1 + x[0] ** 2) - x[1],
        None,
        lambda x: (1 + x[0] ** 2) ** 2 + x[1] ** 2 - 4,
        [2, 2],
        -(3**0.5),
    ),
    "10": (
        lambda x: x[0] - x[1],
        lambda x: 3 * x[0] ** 2 - 2 * x[0] * x[1] + x[1] ** 2 - 1,
        None,
        [-10, 10],
        -1,
    ),
    "37": (
        lambda x: -np.prod(x),
        lambda x: (x @ [1, 2, 2] - 72, -x, x - 42),
        None,
        [10, 10, 10],
        -3456,
    ),
    "71": (
        lambda x: x[0] * x[3] * x[:3].sum() + x[2],
        lambda x: (25 - np.prod(x), 1 - x, x - 5),
        lambda x: x @ x - 40,
        [1, 5, 5, 1],
        17.0140173,
    ),
    "a vertex at the origin": (lambda x: 1 + x @ [1, 2], lambda x: -x, None, [1, 1], 1),
    "level at the start": (np.sum, None, lambda x: x @ x - 1, [0, 0], -(2**0.5)),
    "far from the start": (np.sum, lambda x: x @ x - 2e12, None, [1, 0.5], -2e6),
    "entries of unlike sizes": (
        lambda x: ((x * [1e-6, 1e6] - 1) ** 2).sum(),
        lambda x: (2e-6 - x[1], x[0] - 5e5),
        None,
        [1, 1],
        1.25,
    ),
    "no multipliers exist": (
        lambda x: 1 + x[0] + (x[1] - 1) ** 2,
        lambda x: x[0] ** 2,
        None,
        [1, 2],
        1,
    ),
    "no criterion": (
        lambda x: 0 * x[0],
        None,
        lambda x: (x @ x - 4, x[0] - x[1]),
        [3, 1],
        0,
    ),
    "inactive": (lambda x: 1 + (x - 1) @ (x - 1), lambda x: x - 5, None, [9, 0], 1),
}


@pytest.mark.parametrize("name", KNOWN)
def test_known_minima_are_found(name):
    *problem, minimum = KNOWN[name]
    result = solve(*problem)
    assert result.converged
    assert_allclose(result.value, minimum, rtol=1e-6)
    assert result.violation < 1e-7 * max(1, result.x @ result.x)


@pytest.mark.parametrize(("f_unit", "c_unit"), [(1, 1), (1e-12, 1e9), (1e12, 1e-9)])
def test_the_point_and_multipliers_of_a_projection_in_any_units(f_unit, c_unit):
    y = np.random.default_rng(0).normal(size=8)
    x, shift = onto_simplex(y)
    result = solve(
        lambda x: f_unit * (x - y) @ (x - y) / 2,
        lambda x: -c_unit * x,
        lambda x: (x.sum() - 1) / c_unit,
        np.ones(8),
    )
    assert result.converged
    assert_allclose(result.x, x, atol=1e-7)
    assert_allclose(result.multipliers[0] * c_unit / f_unit, x - y + shift, atol=1e-5)
    assert_allclose(result.multipliers[1] / c_unit / f_unit, shift, rtol=1e-5)


@pytest.mark.parametrize("start", [1, -1, None])
def test_non_negative_pca_agrees_with_slsqp(start):
    matrix, ones = spiked_matrix(30), np.ones(30) / 30**0.5
    criterion = mk.from_functions(value_and_gradient=variance, data=matrix, core_ndim=2)
    result = mk.maximize(
        criterion,
        mk.RealHypersphere(30),
        start and start * ones,
        constraints=[NON_NEGATIVE],
    )
    assert result.converged
    assert result.violation == max(0, -result.x.min()) < 1e-8
    assert_allclose(result.value, by_slsqp(matrix, ones), rtol=1e-7)
    gradient = 2 * (matrix @ result.x - result.value * result.x)
    assert_allclose(result.multipliers[0], -gradient, atol=1e-5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_built_in_criterion_is_not_held_by_its_unconstrained_optimum(sign):
    v = np.arange(1.0, 7)[:, None]
    signs = mk.Inequality(lambda x: -sign * x, lambda x, w: -sign * w)
    criterion = mk.ExplainedVariance(v @ v.T + np.eye(6))
    result = mk.maximize(criterion, mk.Stiefel(6, 1), constraints=signs)
    assert result.converged
    assert_allclose(result.x, sign * v / np.linalg.norm(v), atol=1e-6)


@pytest.mark.parametrize("autodiff", [None, "autograd", "torch", "jax"])
def test_a_complex_equality_gives_the_second_eigenvalue(autodiff):
    pytest.importorskip(autodiff or "numpy")
    a = np.random.default_rng(0).normal(size=(2, 5, 5, 2)).view(complex)[..., 0]
    values, vectors = np.linalg.eigh(matrices := a @ a.conj().mT)
    criterion = mk.from_functions(
        lambda x, c: np.vdot(x, c @ x).real,
        lambda x, c: 2 * c @ x,
        data=matrices,
        core_ndim=2,
    )
    orthogonal = mk.Equality(
        lambda x, u: u @ x,
        None if autodiff else lambda x, w, u: w * u.conj(),
        data=vectors[..., -1].conj(),
        core_ndim=1,
        autodiff=autodiff,
    )
    result = mk.maximize(criterion, mk.ComplexHypersphere(5), constraints=[orthogonal])
    assert result.converged.all()
    assert_allclose(result.value, values[:, -2])


def test_a_constraint_may_join_the_factors_of_a_product():
    criterion = mk.from_functions(
        lambda x: x[1].sum(), lambda x: (0 * x[0], 1 + 0 * x[1])
    )
    tied = mk.Equality(lambda x: x[1] - 100 * x[0], lambda x, w: (-100 * w, w))
    space = mk.Product(mk.RealHypersphere(4), mk.Euclidean(4))
    result = mk.maximize(criterion, space, constraints=[tied])
    assert result.converged
    assert_allclose(result.x[1], 50, rtol=1e-6)


def test_non_negative_least_squares_on_features_of_unlike_sizes():
    table = pytest.importorskip("sklearn.datasets").load_breast_cancer().data
    A, b = table[:, 1:15], table[:, 0]
    criterion = mk.Criterion.from_residuals(lambda x: A @ x - b, lambda x: A)
    result = mk.minimize(criterion, mk.Euclidean(14), constraints=[NON_NEGATIVE])
    assert result.converged
    assert_allclose(result.value, nnls(A, b)[1] ** 2, rtol=1e-7)


def test_a_linear_programme_with_rows_of_unlike_sizes():
    rng = np.random.default_rng(3)
    A, c = (
        rng.normal(size=(60, 15)) * np.logspace(-3, 3, 60)[:, None],
        rng.normal(size=15),
    )
    b = np.linalg.norm(A, axis=1)
    rows = mk.Inequality(lambda x: A @ x - b, lambda x, w: w @ A)
    criterion = mk.from_functions(lambda x: c @ x, lambda x: c)
    result = mk.minimize(criterion, mk.Euclidean(15), constraints=[rows])
    peer = linprog(c, A, b, bounds=(None, None))
    assert result.converged
    assert_allclose(result.value, peer.fun, rtol=1e-7)
    assert_allclose(result.multipliers[0] * b, -peer.ineqlin.marginals * b, atol=1e-4)


def test_a_fixed_rank_takes_ambient_gradients():
    def full(x):
        return x[0] * x[1] @ x[2]

    target = np.random.default_rng(0).normal(size=(6, 5))
    criterion = mk.from_functions(
        lambda x: ((full(x) - target) ** 2).sum(), lambda x: 2 * (full(x) - target)
    )
    centred = mk.Equality(lambda x: full(x).sum(0), lambda x, w: np.tile(w, (6, 1)))
    result = mk.minimize(criterion, mk.FixedRank(6, 5, 2), constraints=[centred])
    kept = np.linalg.svdvals(target - target.mean(0))[:2]
    assert result.converged
    assert_allclose(result.value, (target**2).sum() - kept @ kept, rtol=1e-7)


@pytest.mark.parametrize(
    ("g", "least"),
    [
        (lambda x: (1 - x[0], x[0]), 0.5),
        (lambda x: 1 + x @ x, 1),
        (lambda x: 1 + 0 * x[0], 1),
    ],
)
def test_constraints_that_cannot_be_met_get_a_status(g, least):
    result = solve(lambda x: x @ x + x[0], g, None, [3, 1])
    assert result.status == mk.Status.INFEASIBLE
    assert not result.converged
    assert_allclose(result.violation, least, rtol=1e-3)


def test_a_feasible_ray_is_unbounded():
    result = solve(lambda x: x[1] ** 2 - x[0], lambda x: 1 - x[1], None, [3, 1])
    assert result.status == mk.Status.UNBOUNDED


@pytest.mark.parametrize("vectorized", [False, True])
def test_each_problem_of_a_batch_has_its_own_outcome(vectorized):
    y, radii = np.array([3.0, 4]), np.array([[1, 100], [-1, np.nan], [4, 9]])

    def nearest(squared):
        ball = mk.Inequality(
            lambda x, r: (x * x).sum(-1) - r,
            lambda x, w, r: 2 * w[..., None] * x,
            data=squared,
            core_ndim=0,
            vectorized=vectorized,
        )
        return mk.minimize(distance_to(y), PLANE, constraints=[ball], history=True)

    result, alone = nearest(radii), nearest(radii[2, 0])
    assert list(result.status[1]) == [mk.Status.INFEASIBLE, mk.Status.NOT_FINITE]
    assert result.converged[::2].all()
    assert_allclose(result.value[::2], [[16, 0], [9, 4]], atol=1e-6)
    assert_allclose(result.multipliers[0][::2], [[4, 0], [1.5, 2 / 3]], atol=1e-5)
    assert_allclose(result.history.value[-1, ::2], result.value[::2])
    assert_allclose(result.history.value[:10, 2, 0], alone.history.value[:10])


def test_rounds_appear_as_one_solve():
    y, seen = np.arange(4.0), []
    given = distance_to(y), mk.Euclidean(4)
    options = {"constraints": [SUM_IS_ONE, NON_NEGATIVE], "history": True}
    result = mk.minimize(*given, callbacks=seen.append, **options)
    assert [p.iteration for p in seen] == list(range(result.iterations + 1))
    assert_allclose([p.value for p in seen], [(p.x - y) @ (p.x - y) for p in seen])
    assert_allclose(result.history.value, [p.value for p in seen])
    starts = np.random.default_rng(0).normal(size=(3, 4))
    cut = mk.minimize(*given, starts, stopping=mk.MaxIterations(12), **options)
    assert list(cut.iterations) == [12] * 3
    assert list(cut.status) == [mk.Status.MAX_ITERATIONS] * 3


def test_the_best_of_several_starts_is_feasible():
    # The violation has a local minimum near −1, where the criterion is lower.
    result = solve(np.sum, lambda x: (x * x - 1) ** 2 - x + 0.5, None, [-1], starts=4)
    assert result.converged
    assert result.x > 0
    assert result.violation < 1e-7


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_single_precision_is_kept(library):
    xp, y = pytest.importorskip(library), np.random.default_rng(0).normal(size=(3, 5))
    criterion = distance_to(xp.asarray(y, dtype=xp.float32))
    result = mk.minimize(
        criterion, mk.Euclidean(5), constraints=[SUM_IS_ONE, NON_NEGATIVE]
    )
    assert result.converged.all()
    assert result.x.dtype == result.multipliers[1].dtype == xp.float32
    assert_allclose(result.x, [onto_simplex(row)[0] for row in y], atol=1e-3)


def test_misuse_is_named():
    def run(*constraints):
        mk.minimize(distance_to(np.ones(2)), PLANE, constraints=constraints)

    with pytest.raises(TypeError, match="function and pullback"):
        mk.Equality(np.sin)
    with pytest.raises(TypeError, match="an Inequality or an Equality, not dict"):
        run({"type": "eq", "fun": np.sin})
    with pytest.raises(ValueError, match="Inequality must be real"):
        run(mk.Inequality(lambda x: 1j * x, lambda x, w: w))
    with pytest.raises(ValueError, match=r"pullback has the shape \(1,\)"):
        run(mk.Equality(lambda x: x[:1], lambda x, w: w))


@pytest.mark.parametrize(
    ("name", "share"), [("BoxBOD", 0.01), ("Chwirut1", 0.01), ("Chwirut1", 0.05)]
)
def test_a_bound_that_barely_matters_is_no_kink(data, name, share):
    fit = nist.read(data, name)
    x0, given = fit.starts[1], (fit.residuals, fit.jacobian)
    criterion, space = mk.Criterion.from_residuals(*given), mk.Euclidean(len(x0))
    first = np.eye(len(x0))[0]
    least = (1 + share) * mk.minimize(criterion, space, x0).x[0]
    bound = mk.Inequality(lambda x: least - x[0], lambda x, w: -w * first)

    result = mk.minimize(criterion, space, np.r_[least, x0[1:]], constraints=bound)

    others = scipy.optimize.least_squares(
        lambda rest: fit.residuals(np.r_[least, rest]), x0[1:], x_scale="jac"
    )
    assert result.converged
    assert np.isclose(result.value, 2 * others.cost, rtol=1e-7)


@pytest.mark.parametrize("seed", [0, 2, 4])
def test_an_exact_fit_on_many_bounds_converges(seed):
    rng = np.random.default_rng(seed)
    A, planted = rng.normal(size=(120, 60)), np.maximum(rng.normal(size=60), 0)
    misfit = mk.from_functions(
        lambda x: np.sum((A @ (x - planted)) ** 2),
        lambda x: 2 * A.T @ (A @ (x - planted)),
    )
    signs = mk.Inequality(lambda x: -x, lambda x, w: -w)

    result = mk.minimize(misfit, mk.Euclidean(60), constraints=signs)

    assert result.converged
    assert abs(result.x - planted).max() < 1e-9
