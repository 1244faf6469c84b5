"""Each manifold's geometry and optima against closed forms and SciPy."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import linear_sum_assignment
from scipy.spatial.transform import Rotation
from sklearn import datasets

import manifoldkit as mk
from manifoldkit.arrays import adjoint
from manifoldkit.manifolds.manifold import gaussian
from manifoldkit.manifolds.points import as_ambient
from tests.manifolds.zoo import each, flat, misfit, tangent, violation

GROUPS = [mk.Unitary(4), mk.SpecialOrthogonal(4), mk.SpecialOrthogonal(5)]
CONES = [mk.PositiveDefinite(4), mk.HermitianPositiveDefinite(4)]
GRASSMANNIANS = [mk.Grassmann(6, 2), mk.ComplexGrassmann(6, 3)]


def hermitian(manifold, n):
    matrix = gaussian(5, (n, n), manifold.is_complex)
    return matrix + adjoint(matrix)


def trace_form(matrix):
    return mk.Criterion.from_functions(
        lambda x: np.vdot(x, matrix @ x), lambda x: 2 * matrix @ x
    )


def test_the_spheres_own_cases():
    sphere, x = mk.RealHypersphere(3), np.array([1.0, 0, 0])
    i = np.array([1j, 0])

    assert mk.ComplexHypersphere(2).inner(i[::-1], i, i) == 1
    assert_allclose(sphere.distance(x, np.array([1, 1e-9, 0])), 1e-9)
    assert_allclose(sphere.exp(x, np.array([0, 0.3, 0])), [np.cos(0.3), np.sin(0.3), 0])


@pytest.mark.parametrize("x0", [[1, 1, 0], (0.1, 0.1, 0.1), [1e-200] * 3, [1e200] * 3])
def test_any_start_is_brought_onto_the_sphere(x0):
    result = mk.minimize(trace_form(np.diag([1.0, 2, 3])), mk.RealHypersphere(3), x0)

    assert_allclose(result.value, 1)


def test_a_real_start_leaves_the_reals():
    criterion = trace_form(np.array([[2, 1j], [-1j, 2]]))

    assert_allclose(mk.minimize(criterion, mk.ComplexHypersphere(2), [1, 0]).value, 1)


@pytest.mark.parametrize(
    ("manifold", "half_turns"),
    [
        (mk.RealHypersphere(3), 1),
        (mk.ComplexHypersphere(3, 2, alpha=5), 5),
        (mk.Oblique(3, 4), 4),
        (mk.ComplexOblique(3, 2), 2),
        (mk.ComplexCircle(3), 3),
        (mk.Unitary(3), 3),
        (mk.SymmetricUnitary(4), 4),
        (mk.SpecialOrthogonal(2), 2),
        (mk.SpecialOrthogonal(6), 6),
    ],
    ids=repr,
)
def test_log_reaches_the_antipode(manifold, half_turns):
    x = manifold.random_point(0, (5,))

    v = manifold.log(x, -x)

    assert_allclose(manifold.norm(x, v), np.pi * half_turns**0.5)
    assert_allclose(manifold.distance(x, -x), np.pi * half_turns**0.5)
    assert_allclose(manifold.project(x, v), v, atol=1e-13)
    assert_allclose(manifold.exp(x, v), -x, atol=1e-13)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rotations_near_a_half_turn_keep_their_digits(dtype):
    angles = np.pi - np.array([0, *10.0 ** -np.arange(17)])
    axes = mk.RealHypersphere(3).random_point(0, angles.shape)
    rotations = mk.SpecialOrthogonal(3)
    x = rotations.random_point(1).astype(dtype)
    y = x @ Rotation.from_rotvec(angles[:, None] * axes).as_matrix().astype(dtype)

    v = rotations.log(x, y)

    tolerance = 100 * np.finfo(dtype).eps
    assert_allclose(rotations.norm(x, v), 2**0.5 * angles, rtol=tolerance)
    assert_allclose(rotations.exp(x, v), y, atol=tolerance)


def test_no_path_leads_from_a_rotation_to_a_reflection():
    assert np.isnan(mk.SpecialOrthogonal(3).log(np.eye(3), -np.eye(3))).all()


@each(GROUPS)
def test_groups_follow_the_matrix_exponential(manifold):
    x, y = manifold.random_point(0), manifold.random_point(1)
    v = tangent(manifold, x, length=7.0)

    assert_allclose(
        manifold.exp(x, v), x @ scipy.linalg.expm(adjoint(x) @ v), atol=1e-13
    )
    assert_allclose(
        manifold.log(x, y), x @ scipy.linalg.logm(adjoint(x) @ y), atol=1e-12
    )


@each(GROUPS)
def test_random_group_elements_are_uniform(manifold):
    traces = np.trace(manifold.random_point(0, (2000,)), axis1=1, axis2=2)

    # Under Haar's measure the trace has the mean 0 and the variance 1.
    assert abs(traces.mean()) < 0.1
    assert abs(traces.var() - 1) < 0.15


def test_the_nearest_rotation_is_kabschs():
    a, b = gaussian(0, (2, 8, 9, 3), False)

    nearest = mk.SpecialOrthogonal(3).nearest_point(a.mT @ b)

    assert (np.linalg.det(a.mT @ b) < 0).any()
    expected = [
        Rotation.align_vectors(*pair)[0].as_matrix() for pair in zip(a, b, strict=True)
    ]
    assert_allclose(nearest, expected, atol=1e-12)


@each([mk.Stiefel(5, 3), mk.ComplexStiefel(6, 2), mk.Stiefel(4, 3, diagonal=[3, 0, 3])])
def test_stiefel_geodesics_solve_their_equation(manifold):
    x = manifold.random_point(0)
    v, squared_length = tangent(manifold, x), max(manifold.diagonal or [1])

    def flow(_, state):
        y, w = state.reshape(2, *x.shape)
        return flat((w, -y @ adjoint(w) @ w / squared_length))

    path = solve_ivp(flow, (0, 3), flat((x, v)), "DOP853", rtol=1e-11, atol=1e-12)

    assert_allclose(flat(manifold.geodesic(x, v, 3.0)), path.y[:, -1], atol=1e-9)


@each([mk.Stiefel(5, 3), mk.ComplexStiefel(6, 2), mk.Unitary(3)])
def test_the_nearest_frame_is_the_polar_factor(manifold):
    matrix = gaussian(0, manifold.shape, manifold.is_complex)

    assert_allclose(manifold.nearest_point(matrix), scipy.linalg.polar(matrix)[0])


@pytest.mark.parametrize("kind", [mk.Stiefel, mk.ComplexStiefel])
@pytest.mark.parametrize("diagonal", [[1, 3, 2], [0, 5, 0, 0.1], [1e-3, 1e3]])
def test_a_diagonal_pairs_eigenvalues_with_weights(kind, diagonal):
    manifold = kind(6, len(diagonal), diagonal=np.diag(diagonal))
    matrix = hermitian(manifold, 6)
    weights, values = np.sort(diagonal)[::-1], np.linalg.eigvalsh(matrix)

    least = mk.minimize(trace_form(matrix), manifold)
    greatest = mk.maximize(trace_form(matrix), manifold)

    assert_allclose(least.value, weights @ values[: len(weights)], rtol=1e-9)
    assert_allclose(greatest.value, weights @ values[::-1][: len(weights)], rtol=1e-9)
    assert violation(manifold, least.x) < 1e-12


def test_the_nearest_weighted_frame_is_nearest():
    manifold = mk.ComplexStiefel(5, 3, diagonal=[4, 0, 0.5])
    matrix = gaussian(0, (5, 3), True)
    criterion = mk.Criterion.from_functions(
        lambda x: np.vdot(x - matrix, x - matrix), lambda x: 2 * (x - matrix)
    )

    assert_allclose(
        manifold.nearest_point(matrix), mk.minimize(criterion, manifold).x, atol=1e-6
    )


def test_unequal_weights_have_no_geodesics_and_say_so():
    manifold = mk.Stiefel(4, 2, diagonal=[1, 2])
    criterion, x0 = misfit(manifold)

    with pytest.raises(NotImplementedError, match="use RetractionStepper"):
        mk.minimize(criterion, manifold, x0, stepper=mk.GeodesicStepper())


@each(GRASSMANNIANS)
def test_subspaces_are_apart_by_their_principal_angles(manifold):
    x, y = manifold.random_point(0), manifold.random_point(1)
    turn = scipy.linalg.polar(gaussian(2, (manifold.p,) * 2, manifold.is_complex))[0]

    angles = scipy.linalg.subspace_angles(x, y)

    assert_allclose(manifold.distance(x, y), np.linalg.norm(angles))
    assert_allclose(manifold.log(x, y @ turn), manifold.log(x, y), atol=1e-13)
    assert manifold.distance(x, x @ turn) < 1e-14


@each(GRASSMANNIANS)
def test_log_reaches_an_orthogonal_subspace(manifold):
    x = manifold.random_point(0)
    y = scipy.linalg.null_space(adjoint(x))[:, : manifold.p]

    v = manifold.log(x, y)

    assert_allclose(manifold.norm(x, v), np.pi / 2 * manifold.p**0.5)
    assert manifold.distance(manifold.exp(x, v), y) < 1e-13


@each(GRASSMANNIANS)
def test_the_principal_subspace_is_found(manifold):
    matrix = hermitian(manifold, manifold.n)

    result = mk.maximize(trace_form(matrix), manifold)

    assert (
        manifold.distance(result.x, np.linalg.eigh(matrix)[1][:, -manifold.p :]) < 1e-5
    )


def test_circles_turn_each_phase():
    circles = mk.ComplexCircle(3)
    x, turns = circles.random_point(0), np.array([0, -2, 3.1])

    assert_allclose(circles.exp(x, 1j * turns * x), x * np.exp(1j * turns))
    assert_allclose(circles.log(x, x * np.exp(1j * turns)), 1j * turns * x, atol=1e-15)


@each(CONES)
def test_the_cone_follows_the_matrix_exponential(manifold):
    x, y = manifold.random_point(0), manifold.random_point(1)
    v = tangent(manifold, x, length=3.0)

    ratios = scipy.linalg.eigh(y, x, eigvals_only=True)

    assert_allclose(manifold.exp(x, v), x @ scipy.linalg.expm(np.linalg.solve(x, v)))
    assert_allclose(manifold.log(x, y), x @ scipy.linalg.logm(np.linalg.solve(x, y)))
    assert_allclose(manifold.distance(x, y), np.linalg.norm(np.log(ratios)))
    assert_allclose(manifold.norm(y, manifold.transport(x, y, v)), 3)


def test_the_cone_measures_great_distances():
    x, y = np.diag([1e-30, 1, 1e30]), np.eye(3)

    assert_allclose(mk.PositiveDefinite(3).distance(x, y), 2**0.5 * np.log(1e30))


@each(CONES)
@pytest.mark.parametrize("stepper", [mk.RetractionStepper(), mk.TrustRegionStepper()])
@pytest.mark.parametrize(
    ("start", "answer", "dtype"),
    [
        (1, 1e-12, float),
        (1, 1e12, float),
        (1e-20, 1e-20, float),
        (1e20, 1e20, float),
        (1e-8, 1e-8, np.float32),
    ],
)
def test_a_covariance_is_found_at_any_scale(manifold, stepper, start, answer, dtype):
    x0 = start * np.eye(4, dtype=dtype)
    sample = as_ambient(manifold, answer * x0 / start) @ manifold.random_point(0)
    sample = sample.astype(as_ambient(manifold, x0).dtype)

    def likelihood(x):
        inverse = np.linalg.inv(x)
        value = np.linalg.slogdet(x)[1] + np.vdot(inverse, sample).real
        return value, inverse - inverse @ sample @ inverse

    criterion = mk.Criterion.from_functions(value_and_gradient=likelihood)
    result = mk.minimize(criterion, manifold, x0, stepper=stepper)

    assert result.converged
    assert manifold.distance(result.x, sample) < 10 * np.finfo(dtype).eps ** 0.4


def test_an_indefinite_start_is_refused():
    criterion, _ = misfit(mk.PositiveDefinite(2))

    with pytest.raises(ValueError, match="the start is"):
        mk.minimize(criterion, mk.PositiveDefinite(2), np.diag([1, -1]))


@pytest.mark.parametrize("name", ["qr", "polar", "cayley", "exp"])
@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        (mk.Stiefel, (5, 2)),
        (mk.ComplexStiefel, (4, 3)),
        (mk.SpecialOrthogonal, (4,)),
        (mk.Unitary, (3,)),
    ],
)
def test_each_retraction_follows_its_formula_in_a_solve(name, kind, sizes):
    manifold = kind(*sizes, retraction=name)
    criterion, x = misfit(manifold)
    v = -0.2 * manifold.convert_gradient(x, criterion.evaluate(x).gradient)
    identity, spin = np.eye(len(x)), adjoint(x) @ v
    whole = v @ adjoint(x) - x @ adjoint(v)
    least = whole - x @ spin @ adjoint(x)
    q, r = np.linalg.qr(x + v)
    expected = {
        "qr": q * np.sign(np.diag(r)),
        "polar": scipy.linalg.polar(x + v)[0],
        "cayley": np.linalg.solve(identity - least / 2, x + least @ x / 2),
        "exp": scipy.linalg.expm(whole) @ x @ scipy.linalg.expm(-spin),
    }[name]

    stepper = mk.RetractionStepper(mk.SteepestDirection(), mk.FixedStep(0.2))
    stepped = mk.minimize(
        criterion, manifold, x, stepper=stepper, stopping=mk.MaxIterations(1)
    )

    assert_allclose(manifold.retract(x, v), expected, atol=1e-12)
    assert_allclose(stepped.x, expected, atol=1e-12)
    assert mk.check_manifold(manifold, dtype=np.float32).ok


@pytest.mark.parametrize("stepper", [None, mk.TrustRegionStepper()])
@pytest.mark.parametrize("kind", [mk.GeneralizedStiefel, mk.ComplexGeneralizedStiefel])
def test_each_b_of_a_batch_gets_its_own_eigenvalues(kind, stepper):
    units = 10.0 ** np.arange(-6, 9, 3)
    cone = (mk.HermitianPositiveDefinite if kind.is_complex else mk.PositiveDefinite)(5)
    matrices = cone.random_point(0, (5,))
    A, B = units[:, None] * matrices[0] * units, units[:, None] * matrices[1:] * units
    B[3] *= -1

    result = mk.maximize(trace_form(A), kind(B, 2), stepper=stepper)

    spectra = [scipy.linalg.eigvalsh(matrices[0], b) for b in matrices[1:4]]
    assert list(result.status) == [mk.Status.CONVERGED] * 3 + [mk.Status.BAD_DATA]
    assert_allclose(result.value[:3], np.sum(np.array(spectra)[:, -2:], axis=1))
    assert violation(kind(B[:3], 2), result.x[:3]) < 1e-13


def test_discriminant_axes_of_badly_scaled_data_are_scipys():
    samples, labels = datasets.load_breast_cancer(return_X_y=True)
    within = sum(np.cov(samples[labels == label].T) for label in (0, 1))
    total = np.cov(samples.T)

    result = mk.maximize(trace_form(total), mk.GeneralizedStiefel(within, 2))

    assert result.converged
    assert_allclose(result.value, scipy.linalg.eigvalsh(total, within)[-2:].sum())


def test_a_reciprocal_surface_reaches_the_bound_of_cauchy_and_schwarz():
    g, h = gaussian(3, (2, 8), True)
    power = mk.from_functions(
        lambda x: abs(g @ x @ h) ** 2,
        lambda x: 2 * (g @ x @ h) * np.outer(g, h).conj(),
    )

    result = mk.maximize(power, mk.SymmetricUnitary(8))

    assert result.converged
    assert_allclose(result.value, (np.vdot(g, g) * np.vdot(h, h)).real)


@pytest.mark.parametrize("rank", [1, 2, 5])
def test_the_nearest_symmetric_unitary_matrix_is_takagis(rank):
    manifold, factor = mk.SymmetricUnitary(5), gaussian(0, (20, 5, rank), True)
    matrices = factor @ factor.mT

    x = manifold.nearest_point(matrices)

    assert violation(manifold, x) < 1e-12
    assert_allclose(mk.real_inner(x, matrices), np.linalg.svdvals(matrices).sum(axis=1))


def test_the_ball_agrees_with_pymanopt():
    theirs = pytest.importorskip("pymanopt.manifolds").PoincareBall(4)
    ball = mk.PoincareBall(4)
    x, y = 0.999 * mk.RealHypersphere(4).random_point(0), ball.random_point(1)
    v = tangent(ball, x, length=9.0)

    assert_allclose(ball.norm(x, v), theirs.norm(x, v))
    assert_allclose(ball.exp(x, v), theirs.exp(x, v))
    assert_allclose(ball.log(x, y), theirs.log(x, y))
    assert_allclose(ball.distance(x, y), theirs.dist(x, y))
    assert np.isnan(ball.nearest_point(np.ones(4))).all()


@pytest.mark.parametrize("stepper", [None, mk.TrustRegionStepper()])
@pytest.mark.parametrize("x0", [None, np.eye(40)[0]], ids=["inside", "corner"])
def test_the_projection_on_the_simplex_has_its_zeros(stepper, x0):
    a = 0.3 * gaussian(1, (40,), False)
    criterion = mk.from_functions(lambda x: (x - a) @ (x - a), lambda x: 2 * (x - a))
    level = np.max((np.cumsum(np.sort(a)[::-1]) - 1) / np.arange(1, 41))

    result = mk.minimize(criterion, mk.Simplex(40), x0, stepper=stepper)

    assert result.converged
    assert_allclose(result.x, np.maximum(a - level, 0), atol=1e-5)


def test_the_simplex_measures_bhattacharyyas_angle():
    x, y = np.array([0.5, 0.5, 0]), np.array([0.2, 0.3, 0.5])

    assert_allclose(mk.Simplex(3).distance(x, y), 2 * np.arccos(np.sqrt(x * y).sum()))
    assert np.isnan(mk.Simplex(3).nearest_point(-y)).all()


def test_entropic_transport_ends_at_sinkhorns_plan():
    cost = np.random.default_rng(0).random((6, 6))
    plan = np.exp(-cost / 0.2)
    for _ in range(500):
        plan = (plan / plan.sum(axis=0)).T
    criterion = mk.from_functions(
        lambda x: np.sum(x * (cost + 0.2 * np.log(x))),
        lambda x: cost + 0.2 * (np.log(x) + 1),
    )

    result = mk.minimize(criterion, mk.DoublyStochastic(6))

    assert result.converged
    assert_allclose(result.x, plan, atol=1e-6)


@pytest.mark.parametrize("x0", [None, np.eye(8), np.tri(8)])
def test_a_linear_cost_ends_at_the_best_assignment(x0):
    cost = np.random.default_rng(0).random((8, 8))
    criterion = mk.from_functions(lambda x: np.sum(cost * x), lambda x: cost)

    result = mk.minimize(criterion, mk.DoublyStochastic(8), x0)

    assert result.converged
    assert_allclose(result.x, np.eye(8)[linear_sum_assignment(cost)[1]], atol=1e-8)


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_singular_covariances_have_no_distance_in_any_units(dtype):
    cone, units = mk.PositiveDefinite(6), 10.0 ** np.arange(-3, 3)
    samples = gaussian(0, (200, 6, 50), False)
    sound = (units[:, None] * (samples @ samples.mT) * units).astype(dtype)
    samples -= samples.mean(axis=1, keepdims=True)
    singular = (units[:, None] * (samples @ samples.mT) * units).astype(dtype)

    assert np.isfinite(cone.distance(sound[0], sound)).all()
    assert np.isnan(cone.distance(sound, singular)).all()
    assert np.isnan(cone.distance(singular, singular)).all()
    for matrix in singular[:10]:
        with pytest.raises(ValueError, match="y must be positive definite"):
            cone.distance(sound[0], matrix)
        with pytest.raises(ValueError, match="x must be positive definite"):
            cone.log(matrix, sound[0])
