"""A solve says "converged" where it has reached an optimum, and nowhere else."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles
from scipy.optimize import least_squares, rosen, rosen_der

import manifoldkit as mk
from tests.support import more_garbow_hillstrom, nist

make = mk.from_functions


@pytest.fixture(params=[None, mk.TrustRegionStepper()], ids=["default", "trust"])
def minimize(request):
    def solve(*problem, **options):
        return mk.minimize(*problem, stepper=request.param, **options)

    return solve


def rayleigh(d, offset=0):
    d = np.asarray(d, float)
    return make(lambda x: x @ (d * x) + offset, lambda x: 2 * d * x)


def distance_to(target):
    return make(lambda x: np.sum(abs(x - target) ** 2), lambda x: 2 * (x - target))


def squares(design, y):
    def both(b):
        residual = design @ b - y
        return residual @ residual, 2 * residual @ design

    return make(value_and_gradient=both)


def test_nists_regressions_are_solved_or_not_converged(data, minimize):
    solved, false = 0, []
    for name in nist.MODELS:
        fit = nist.read(data, name)
        for start in fit.starts:
            space, limit = mk.Euclidean(len(start)), mk.MaxIterations(500)
            result = minimize(fit.sum_of_squares(), space, start, stopping=limit)
            right = fit.is_solved_by(result.value)
            solved += right and result.converged
            if name == "Rat43" and not right:
                # Rounding decides where its plateau is left, and it has local minima.
                polished = least_squares(fit.residuals, result.x, x_scale="jac")
                plateau = np.ptp(fit.jacobian(result.x), axis=0).max() < 1e-6
                right = 2 * polished.cost > (1 - 1e-6) * result.value and not plateau
            if result.converged and not right:
                false.append((name, start, result.value))
    assert not false
    assert solved >= 48


@pytest.mark.parametrize("name", more_garbow_hillstrom.PROBLEMS)
@np.errstate(all="ignore")
def test_scipy_finds_nothing_better_from_a_converged_point(minimize, name):
    residuals, start = more_garbow_hillstrom.PROBLEMS[name]

    def jacobian(x):
        return (
            np.transpose([residuals(x + h).imag for h in 1e-100j * np.eye(len(x))])
            * 1e100
        )

    criterion = make(
        lambda x: np.sum(residuals(x) ** 2), lambda x: 2 * residuals(x) @ jacobian(x)
    )
    result = minimize(criterion, mk.Euclidean(len(start)), start)
    tight = dict.fromkeys(("ftol", "xtol", "gtol"), 1e-15)
    peer = least_squares(residuals, result.x, jacobian, x_scale="jac", **tight)
    assert result.converged
    assert result.value <= 2 * peer.cost * (1 + 1e-6) + 1e-12


def test_a_level_direction_does_not_hide_a_saddle(minimize):
    def residuals(x):
        return more_garbow_hillstrom.PROBLEMS["Biggs"][0](x)

    def gradient(x):
        return [np.sum(residuals(x + h) ** 2).imag * 1e100 for h in 1e-100j * np.eye(6)]

    saddle = [1.71141599, 17.68319818, 1.16314366, 5.18656155, 1.71141599, 1.16314366]
    criterion = make(lambda x: np.sum(residuals(x) ** 2), gradient)
    assert minimize(criterion, mk.Euclidean(6), saddle).value < 1e-12


def test_a_value_that_only_levels_off_at_infinity_has_not_converged(minimize):
    slope = make(
        lambda x: 1 + 1 / x[0] + x[1] ** 2,
        lambda x: np.array([-1 / x[0] ** 2, 2 * x[1]]),
    )
    barred = make(
        lambda x: slope.value(x) if x[0] > 0 else np.nan, lambda x: slope.evaluate(x)[1]
    )
    assert minimize(barred, mk.Euclidean(2), [1, 2]).status == mk.Status.STALLED


@pytest.mark.parametrize("degree", [1, 2])
def test_a_polynomial_is_fitted_against_time_stamps(minimize, degree):
    days = np.arange(25.0)
    design = np.vander(1.7e9 + 86400 * days, degree + 1)
    result = minimize(
        squares(design, days**degree), mk.Euclidean(degree + 1), np.zeros(degree + 1)
    )
    assert result.converged
    assert result.value < 1e-6


@pytest.mark.parametrize("n", [30, 320])
def test_features_may_be_in_any_units(minimize, n):
    rng = np.random.default_rng(0)
    features, y = rng.normal(size=(2 * n, n)), rng.normal(size=2 * n)
    fit = squares(features * np.logspace(-6, 6, n), y)
    result = minimize(fit, mk.Euclidean(n), np.zeros(n))
    assert result.converged
    assert_allclose(result.value, np.linalg.lstsq(features, y)[1][0], rtol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_principal_subspace_of_badly_scaled_data(minimize, seed):
    C = np.cov(pytest.importorskip("sklearn.datasets").load_wine().data.T)
    loss = make(lambda x: -np.vdot(x, C @ x), lambda x: -2 * C @ x)
    result = minimize(loss, mk.Grassmann(13, 10), rng=seed)
    assert result.converged
    assert result.iterations < 100
    assert subspace_angles(result.x, np.linalg.eigh(C)[1][:, 3:]).max() < 1e-3


@pytest.mark.parametrize("d", [[1, 2, 1e8], [1, 2, 1e12], [1, 2, 3, 1e8, 2e8, 5e8]])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_stiff_directions_hide_no_slope(minimize, d, offset):
    result = minimize(rayleigh(d, offset), mk.RealHypersphere(len(d)), np.ones(len(d)))
    assert result.converged
    assert_allclose(abs(result.x), np.eye(len(d))[0], atol=1e-3)


@pytest.mark.parametrize(
    ("shift", "offset", "start", "error"),
    [
        (1e8, 0, np.array([-1.2, 1]), 1e-3),
        (0, 1e10, np.array([-120.0, 100]), 1e-2),
        (0, 0, np.float32([-120, 100]), 1e-2),
        (0, 0, np.array([1e4, 1e4]), 1e-5),
    ],
)
def test_rosenbrocks_valley_is_followed_to_its_end(
    minimize, shift, offset, start, error
):
    valley = make(lambda x: rosen(x - shift) + offset, lambda x: rosen_der(x - shift))
    result = minimize(valley, mk.Euclidean(2), start + shift)
    assert result.converged
    assert_allclose(result.x - shift, 1, atol=error)


def test_a_run_that_ends_half_way_down_a_valley_has_not_converged(minimize):
    valley, limit = make(rosen, rosen_der), mk.MaxIterations(100)
    result = minimize(valley, mk.Euclidean(2), [1e8, 1e16], stopping=limit)
    assert result.value > 1
    assert not result.converged


@pytest.mark.parametrize(
    ("value", "gradient"),
    [
        (lambda x: x[0] ** 2 - np.log(x[1]), lambda x: np.array([2 * x[0], -1 / x[1]])),
        (np.sum, np.ones_like),
        (lambda x: -x @ x, lambda x: -2 * x),
        (lambda x: -np.log(x @ x), lambda x: -2 * x / (x @ x)),
        (lambda x: -np.exp(x).sum(), lambda x: -np.exp(x)),
    ],
)
def test_a_criterion_without_a_minimum_is_soon_called_unbounded(
    minimize, value, gradient
):
    result = minimize(make(value, gradient), mk.Euclidean(2), [1, 2])
    assert result.status == mk.Status.UNBOUNDED
    assert not result.status.failed
    assert result.evaluations < 2000


def test_a_far_minimum_is_not_unbounded(minimize):
    result = minimize(distance_to(np.array([2e30, -3e28])), mk.Euclidean(2))
    assert result.converged
    assert_allclose(result.x, [2e30, -3e28])


@pytest.mark.parametrize("n", [3, 400])
@pytest.mark.parametrize("ones", [[1], [2], [1, 2]])
def test_a_saddle_or_a_maximum_is_left(minimize, n, ones):
    start = np.eye(n)[ones].sum(axis=0)
    result = minimize(rayleigh(1 + np.arange(n)), mk.RealHypersphere(n), start)
    assert result.converged
    assert_allclose(result.value, 1)


def test_a_symmetric_start_does_not_end_at_a_symmetric_saddle(minimize):
    def both(x):
        total, gap = x[0] + x[1] - 3, x[0] - x[1]
        return total**2 + (gap**2 - 1) ** 2, 2 * total + 4 * gap * (gap**2 - 1) * SIGNS

    result = minimize(make(value_and_gradient=both), mk.Euclidean(2), [1, 1])
    assert result.converged
    assert_allclose(sorted(result.x), [1, 2], atol=1e-6)


SIGNS = np.array([1, -1])


@pytest.mark.parametrize("n", [4, 400])
def test_a_minimum_at_the_origin_is_reached(minimize, n):
    result = minimize(rayleigh(np.linspace(1, 10, n)), mk.Euclidean(n))
    assert result.converged
    assert result.iterations < 50
    assert result.value < 1e-20


def test_a_kink_that_is_no_minimum_has_not_converged(minimize):
    def both(x):
        gap = x[1] - x[0] ** 2
        slope = 100 * np.sign(gap) * np.array([-2 * x[0], 1])
        return 100 * abs(gap) + (x[0] - 1) ** 2, slope + np.array([2 * x[0] - 2, 0])

    limit = mk.MaxIterations(20)
    result = minimize(
        make(value_and_gradient=both), mk.Euclidean(2), [-3, 9], stopping=limit
    )
    assert result.value > 1e-3
    assert not result.converged


@pytest.mark.parametrize("rng", [0, 1, np.int64(7), "generator"])
def test_a_random_start_is_not_what_users_draw_from_its_seed(minimize, rng):
    G = np.random.default_rng(0 if rng == "generator" else rng).normal(size=(6, 6))
    rng = np.random.default_rng(0) if rng == "generator" else rng
    linear, starts = make(lambda x: np.vdot(G, x), lambda x: G), []
    group = mk.SpecialOrthogonal(6)
    result = minimize(linear, group, rng=rng, callbacks=lambda p: starts.append(p.x))
    values = np.linalg.svd(G, compute_uv=False)
    assert group.distance(starts[0], group.nearest_point(G)) > 0.1
    assert result.converged
    assert_allclose(
        -result.value, values[:-1].sum() + np.sign(np.linalg.det(G)) * values[-1]
    )


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
@pytest.mark.parametrize("seed", range(3))
def test_a_run_does_not_stick_to_the_edge_of_the_cone(minimize, unit, seed):
    turn = mk.SpecialOrthogonal(3).random_point(seed)
    A = unit * turn * [1675, 3208, 15792] @ turn.T
    result = minimize(distance_to(A), mk.PositiveDefinite(3), rng=seed)
    assert result.converged
    assert result.iterations < 300
    assert_allclose(result.x, A, atol=1e-3 * unit)


@pytest.mark.parametrize("signs", [(1, 1), (1, -1), (-1, 1), (-1, -1)])
def test_a_random_start_tries_each_piece_of_a_manifold(minimize, signs):
    square, Q = mk.Stiefel(5, 5), mk.SpecialOrthogonal(5).random_point(0)
    assert minimize(distance_to(signs[0] * Q), square).value < 1e-12

    def both(x):
        gaps = [part - sign * Q for part, sign in zip(x, signs, strict=True)]
        return np.sum(np.square(gaps)), [2 * gap for gap in gaps]

    assert (
        minimize(make(value_and_gradient=both), mk.Product(square, square)).value
        < 1e-12
    )


def test_the_factors_of_a_product_may_be_in_any_units(minimize):
    rng = np.random.default_rng(0)
    to_user, to_surface = (
        rng.normal(size=(*s, 2)) @ [1, 1j] for s in ((4, 20), (20, 8))
    )

    def solve(alpha):
        incoming = to_surface / (10 * alpha**0.5)

        def loss(x):
            channel = (to_user * x[0]) @ incoming
            heard = channel @ x[1]
            total = np.eye(4) + heard @ heard.conj().T
            back = -2 * np.linalg.solve(total, heard)
            phases = np.einsum(
                "ij,ik,jk->j", to_user.conj(), back, (incoming @ x[1]).conj()
            )
            return -np.linalg.slogdet(total)[1], (phases, channel.conj().T @ back)

        both = mk.Product(mk.ComplexCircle(20), mk.ComplexHypersphere(8, 4, alpha))
        return minimize(make(value_and_gradient=loss), both)

    usual, *others = map(solve, [1, 1e-3, 100, 2e13])
    for result in others:
        assert result.converged
        assert_allclose(result.value, usual.value, rtol=1e-9)
        assert abs(result.iterations - usual.iterations) <= 0.25 * usual.iterations


@pytest.mark.parametrize("unit", [1e-9, 1e-3, 1e4, 1e9])
def test_a_flat_factor_may_be_in_any_unit(minimize, unit):
    cloud = np.random.default_rng(0).normal(size=(3, 20))
    turn = mk.SpecialOrthogonal(3).random_point(1)
    moved = turn @ cloud + [[1], [2], [3]]

    def misfit(x):
        gap = x[0] @ cloud + x[1][:, None] / unit - moved
        return np.sum(gap**2), (2 * gap @ cloud.T, 2 * gap.sum(axis=1) / unit)

    motions = mk.Product(mk.SpecialOrthogonal(3), mk.Euclidean(3))
    result = minimize(make(value_and_gradient=misfit), motions)
    assert result.converged
    assert result.iterations < 100
    assert_allclose(result.x[1] / unit, [1, 2, 3], rtol=1e-6)
    assert_allclose(result.x[0], turn, atol=1e-6)


@attrs.frozen(eq=False)
class Diagonal(mk.Criterion):
    d: np.ndarray = mk.batched(core_ndim=1)

    def evaluate(self, x):
        return np.vecdot(x, self.d * x), 2 * self.d * x


def test_easy_and_hard_problems_share_a_batch_as_if_alone(minimize):
    d = np.array([[1, 2, 3, 4], [1, 2, 1e5, 1e9], [1, 3, 4, 5], [1, 30, 1e3, 1e7]])
    starts = np.array([[1, 2, 3, 4], [4, 3, 2, 1], [0, 0, 1, 0], [1, 1, 1, 1]])
    sphere = mk.RealHypersphere(4)
    together = minimize(Diagonal(d), sphere, starts, history=True)
    assert together.converged.all()
    assert_allclose(together.value, 1)
    assert_allclose(together.history.value[-1], together.value)
    for i in (0, 2):
        alone = minimize(Diagonal(d[i]), sphere, starts[i])
        assert alone.iterations == together.iterations[i]


def test_a_well_conditioned_problem_pays_one_evaluation_for_its_verdict():
    result = mk.minimize(rayleigh(np.linspace(1, 3, 8)), mk.RealHypersphere(8))
    assert result.converged
    assert result.evaluations < result.iterations + 8


def test_watching_a_solve_changes_nothing_about_it(minimize):
    def run(**options):
        calls = []
        criterion = make(lambda x: calls.append(1) or rosen(x), rosen_der)
        result = minimize(criterion, mk.Euclidean(6), **options)
        assert result.evaluations == len(calls)
        return len(calls), result.iterations, result.x.tolist()

    assert run() == run(history=True) == run(stopping=mk.MaxTime(100))
    assert run() == run(callbacks=lambda progress: progress.x.fill(0))


def test_the_edge_of_a_ball_is_not_taken_for_an_optimum(minimize):
    # The way down to a centre inside the ball leads out of it first.
    centre, weights = np.array([0.7, 0.7]), np.array([1.0, 50.0])
    bowl = make(
        lambda x: weights @ (x - centre) ** 2, lambda x: 2 * weights * (x - centre)
    )
    result = minimize(bowl, mk.PoincareBall(2), [[0.98, 0.0], [0.9, -0.3]])
    assert result.converged.all()
    assert_allclose(result.x, [centre, centre], atol=1e-5)


def test_a_fall_to_the_edge_of_a_ball_does_not_converge_elsewhere(minimize):
    slope = np.array([3.0, 4.0])
    plane = make(lambda x: slope @ x, lambda x: slope)
    result = minimize(plane, mk.PoincareBall(2), [0.8, -0.3])
    assert_allclose(result.x, -slope / 5, atol=1e-3)


def test_an_attempt_in_single_precision_sees_every_direction():
    for n in range(20, 60):
        d = np.geomspace(1, 2000, n, dtype=np.float32)
        turn = np.linalg.qr(np.random.default_rng(n).normal(size=(n, n)))[0]
        matrix = np.float32(turn * d @ turn.T)
        criterion = make(lambda x, a=matrix: x @ a @ x, lambda x, a=matrix: 2 * a @ x)
        result = mk.minimize(criterion, mk.RealHypersphere(n), np.ones(n, np.float32))
        assert result.value == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_large_problem_in_single_precision_converges_at_its_optimum(seed):
    weights = np.complex64(np.random.default_rng(seed).normal(size=(350, 2)) @ [1, 1j])
    criterion = make(lambda x: np.vdot(weights, x).real, lambda x: weights)
    circles = mk.ComplexCircle(350)
    result = mk.minimize(criterion, circles, np.complex64(circles.random_point(9)))
    assert result.converged
    assert result.value == pytest.approx(-abs(weights).sum(), rel=1e-5)


def test_a_start_at_the_origin_finds_an_optimum_nearer_than_epsilon(minimize):
    unit = np.float32(1e8)
    criterion = make(
        lambda x: np.sum(np.hypot(1, unit * x - 1)),
        lambda x: unit * (unit * x - 1) / np.hypot(1, unit * x - 1),
    )
    result = minimize(criterion, mk.Euclidean(2), np.zeros(2, np.float32))
    assert result.converged
    assert_allclose(unit * result.x, 1, rtol=1e-2)


def test_trust_regions_resolve_curvature_far_from_their_start():
    d = np.float32(np.r_[1, 2, np.linspace(1e3, 3e3, 348)])
    rng = np.random.default_rng(0)
    turn = np.linalg.qr(rng.normal(size=(350, 350)))[0]
    design, centre = np.float32(turn * d**0.5).T, np.float32(1e5 * rng.normal(size=350))
    bowl = squares(design, design @ centre)
    stepper, x0 = mk.TrustRegionStepper(), np.ones(350, np.float32)
    result = mk.minimize(bowl, mk.Euclidean(350), x0, stepper=stepper)
    assert result.converged
    assert result.iterations < 100
    assert_allclose(result.x, centre, atol=1e3)


@pytest.mark.parametrize("solve", [mk.minimize, mk.maximize])
def test_a_log_determinant_does_not_converge_where_rounding_ends_it(solve):
    criterion = make(lambda x: np.linalg.slogdet(x)[1], np.linalg.inv)
    assert not solve(criterion, mk.PositiveDefinite(3)).converged


def test_the_origin_is_judged_at_its_own_scale_after_a_far_start(minimize):
    result = minimize(make(rosen, rosen_der), mk.Euclidean(2), [1e20, 1])
    assert_allclose(result.x, 1, atol=1e-5)


def test_a_start_at_an_inflection_is_left(minimize):
    cubic = make(lambda x: np.sum(x**3 + x**4), lambda x: 3 * x**2 + 4 * x**3)
    result = minimize(cubic, mk.Euclidean(1), [0])
    assert_allclose(result.x, -0.75, atol=1e-5)


@pytest.mark.parametrize("x0", [[1, 0, 0], [1, 1, 1]])
def test_a_settled_value_may_be_asked_for_as_well(minimize, x0):
    both = mk.GradientTolerance() & mk.ValueChange(1e-15)
    result = minimize(rayleigh([1, 2, 1e8]), mk.RealHypersphere(3), x0, stopping=both)
    assert result.converged
    assert result.value == pytest.approx(1)


@pytest.mark.parametrize(("n", "unit"), [(1, 1), (3, 1e-4), (3, 1e4), (400, 1)])
def test_a_saddle_of_value_zero_is_left_for_a_minimum(minimize, n, unit):
    wells = make(
        lambda x: np.sum((x / unit) ** 4 - (x / unit) ** 2),
        lambda x: (4 * (x / unit) ** 3 - 2 * x / unit) / unit,
    )
    result = minimize(wells, mk.Euclidean(n), np.zeros(n))
    assert result.converged
    assert result.value == pytest.approx(-n / 4)


@pytest.mark.parametrize(("m", "dtype", "unit"), [(100, "d", 1), (6, "f", 1e6)])
def test_a_factorisation_from_zeros_converges_at_the_best_fit(m, dtype, unit):
    target = (unit * np.random.default_rng(0).normal(size=(m, m))).astype(dtype)

    def both(x):
        residual = x[0] @ x[1].T - target
        return np.sum(residual**2), (2 * residual @ x[1], 2 * residual.T @ x[0])

    factors = mk.Product(mk.Euclidean(m, 2), mk.Euclidean(m, 2))
    zeros = np.zeros((m, 2), dtype)
    result = mk.minimize(make(value_and_gradient=both), factors, (zeros, zeros))
    assert result.converged
    least = np.sum(np.linalg.svd(target)[1][2:] ** 2)
    assert result.value == pytest.approx(least, rel=1e-5)


def test_a_creep_along_the_edge_of_the_cone_ends_soon():
    target = np.random.default_rng(3).normal(size=(4, 4))
    result = mk.minimize(distance_to(target + target.T), mk.PositiveDefinite(4))
    least = np.sum(np.minimum(np.linalg.eigvalsh(target + target.T), 0) ** 2)
    assert result.iterations <= 2048
    assert result.value == pytest.approx(least, rel=1e-6 if result.converged else 0.1)


def test_an_offset_in_single_precision_does_not_hide_a_balls_edge(minimize):
    ball, weights = mk.PoincareBall(30), np.linspace(1, 1.7, 30, dtype=np.float32)
    for seed in range(25):
        centre, start = np.float32(ball.random_point(seed, (2,)))
        centre *= 0.9 / np.linalg.norm(centre)
        bowl = make(
            lambda x, c=centre: 100 + weights @ (x - c) ** 2,
            lambda x, c=centre: 2 * weights * (x - c),
        )
        assert minimize(bowl, ball, start).value == pytest.approx(100, abs=1e-3)


def test_a_plateau_is_not_hidden_by_a_direction_that_one_step_solves(minimize):
    # At the start, the well along the second entry leaves a slope of 1e-42.
    well = make(
        lambda x: 5 + (x[0] - 3) ** 2 - np.exp(-(x[1] ** 2)),
        lambda x: 2 * np.array([x[0] - 3, x[1] * np.exp(-(x[1] ** 2))]),
    )
    for first in np.linspace(-4, 2, 7) + 0.123:
        result = minimize(well, mk.Euclidean(2), [first, 10.0])
        assert result.converged
        assert_allclose(result.x, [3, 0], atol=1e-4)
