import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk


def unit(x):
    return x / np.linalg.norm(x, axis=-1, keepdims=True)


def draw(shape, complex_valued=False, seed=0):
    noise = np.random.default_rng(seed).normal(size=(*shape, 2))
    return noise @ [1, 1j] if complex_valued else noise[..., 0]


def grid_minimum(points, weights):
    """Return the least variance over a dense grid on the circle or the 2-sphere."""
    k = np.arange(20_000) + 0.5
    if points.shape[-1] == 2:
        grid = np.exp(2j * np.pi * k / len(k)).view(float).reshape(-1, 2)
    else:
        z, turn = 1 - 2 * k / len(k), np.pi * (1 + 5**0.5) * k
        ring = np.sqrt(1 - z * z)
        grid = np.stack([ring * np.cos(turn), ring * np.sin(turn), z], axis=1)
    angles = np.arccos(np.clip(grid @ unit(points).T, -1, 1))
    return np.min(angles**2 @ weights) / weights.sum()


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("shape", [(4,), (4, 2)])
def test_the_derivatives_and_the_restriction_are_right(shape, complex_valued):
    points = draw((2, 9, *shape), complex_valued)
    criterion = mk.KarcherVariance(points, np.arange(1, 10), matrices=len(shape) == 2)
    kind = mk.ComplexHypersphere if complex_valued else mk.RealHypersphere
    report = mk.check_criterion(criterion, kind(*shape, alpha=3))
    assert report.ok, report


@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("angle", [1e-9, 1e-4, 0.02, 1.0, 3.0, np.pi - 1e-3])
def test_two_points_divide_their_arc_by_their_weights(angle, complex_valued):
    x, u = np.linalg.qr(draw((5, 2), complex_valued))[0].T
    points = [x, np.cos(angle) * x + np.sin(angle) * u]

    result = mk.karcher_mean(points, [1, 3])

    expected = np.cos(0.75 * angle) * x + np.sin(0.75 * angle) * u
    tolerance = 1e-4 if angle > 3 else 2e-6 * angle
    assert result.converged
    assert_allclose(result.x, expected, atol=tolerance, rtol=0)
    assert_allclose(result.value, 3 / 16 * angle**2, rtol=1e-6)


def test_points_on_an_arc_average_their_angles():
    angles, weights = np.array([-1.2, -0.3, 0.1, 1.5]), np.array([1, 2, 3, 4])
    mean = np.average(angles, weights=weights)
    result = mk.karcher_mean(np.exp(1j * angles)[:, None], weights)
    assert_allclose(result.x, [np.exp(1j * mean)], atol=1e-7)
    assert_allclose(result.value, np.average((angles - mean) ** 2, weights=weights))


def test_a_ring_on_the_equator_has_its_mean_at_a_pole():
    turns = 2 * np.pi * np.arange(3) / 3
    result = mk.karcher_mean(
        np.stack([np.cos(turns), np.sin(turns), 0 * turns], axis=1)
    )
    assert_allclose(abs(result.x), [0, 0, 1], atol=1e-6)
    assert_allclose(result.value, np.pi**2 / 4)


@pytest.mark.parametrize("x0", [None, [1, 0, 0]])
@pytest.mark.parametrize("share", [0.5, 0.7, 0.99])
def test_opposite_points_have_their_means_on_a_parallel(share, x0):
    result = mk.karcher_mean([[1, 0, 0], [-1, 0, 0]], [share, 1 - share], x0=x0)
    assert result.converged
    assert_allclose(result.x[0], np.cos((1 - share) * np.pi), atol=1e-6)
    assert_allclose(result.value, share * (1 - share) * np.pi**2)


@pytest.mark.parametrize(("n", "m"), [(2, 5), (2, 30), (3, 6), (3, 40)])
def test_spread_out_points_reach_the_global_minimum(n, m):
    points, weights = draw((25, m, n)), np.random.default_rng(1).random((25, m))
    result = mk.karcher_mean(points, weights)
    assert result.converged.all()
    assert np.all(
        result.value <= np.array([*map(grid_minimum, points, weights)]) + 1e-9
    )


def test_the_excess_bounds_the_gap_and_vanishes_for_a_cluster():
    points, sphere = draw((12, 3)) + np.array([2, 0, 0]), mk.RealHypersphere(3, alpha=2)
    criterion, x = mk.KarcherVariance(points), sphere.random_point(0, (200,))
    best = mk.minimize(criterion, sphere)
    assert np.all(criterion.excess(x) >= criterion.value(x) - best.value)
    assert criterion.excess(best.x) < 1e-12


def test_matrices_agree_with_the_manifold_s_own_logarithm():
    sphere, weights = mk.ComplexHypersphere(4, 3, alpha=5), np.arange(1, 8) / 28
    points = sphere.nearest_point(draw((7, 4, 3), True) + 1)
    result = mk.karcher_mean(points, weights, sphere)
    x = np.broadcast_to(result.x, points.shape)
    assert_allclose(np.tensordot(weights, sphere.log(x, points), 1), 0, atol=1e-6)
    assert_allclose(result.value, weights @ sphere.distance(x, points) ** 2)


def test_one_point_or_equal_points_are_their_own_mean():
    for points in ([[3, 4]], [[3, 4]] * 5):
        result = mk.karcher_mean(points)
        assert result.converged
        assert_allclose(result.x, [0.6, 0.8])
        assert result.value < 1e-30


def test_the_periodic_search_and_the_maximum_use_the_same_criterion():
    criterion, sphere = mk.KarcherVariance(draw((9, 3)) + 1), mk.RealHypersphere(3)
    stepper = mk.GeodesicStepper(stepsize=mk.PeriodicGeodesicSearch())
    periodic = mk.minimize(criterion, sphere, [0, -1, 0], stepper=stepper)
    assert_allclose(periodic.x, mk.minimize(criterion, sphere).x, atol=1e-6)
    samples = criterion.value(sphere.random_point(0, (2000,)))
    assert mk.maximize(criterion, sphere).value >= samples.max()


def test_a_batch_equals_single_solves_and_isolates_bad_sets():
    points, weights = draw((2, 3, 3, 3)), np.ones((2, 3, 3))
    points[0, 0, 1], points[0, 1, 2], weights[0, 2, 0] = np.nan, 0, -1
    before = points.copy()

    result = mk.karcher_mean(points, weights)

    assert list(result.status[0]) == [mk.Status.BAD_DATA] * 3
    assert np.isnan(result.value[0]).all()
    assert_allclose(result.value[1], [mk.karcher_mean(p).value for p in points[1]])
    assert_array_equal(points, before)
    assert mk.karcher_mean(np.empty((0, 4, 3))).x.shape == (0, 3)


def test_weights_may_carry_the_batch_and_hide_padding():
    points = np.array([[1, 0], [0, 1], [np.nan, np.nan], [0, 0]])
    result = mk.karcher_mean(points, [[1, 1, 0, 0], [2, 1, 0, 0]])
    assert_allclose(np.arctan2(*result.x.T[::-1]), [np.pi / 4, np.pi / 6], atol=1e-7)


@pytest.mark.parametrize("spread", [1e-4, 0.3, 30])
def test_single_precision_converges_in_single_precision(spread):
    points = 1 + spread * draw((20, 500, 3))
    result = mk.karcher_mean(points.astype(np.float32))
    assert result.x.dtype == result.value.dtype == np.float32
    assert result.converged.all()
    assert_allclose(result.value, mk.karcher_mean(points).value, rtol=1e-3)


@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize("complex_valued", [False, True])
@pytest.mark.parametrize("batch", [(), (3,)])
def test_other_array_libraries_agree(library, complex_valued, batch):
    xp = pytest.importorskip(library)
    for spread in (1e-3, 30):
        points, weights = (
            1 + spread * draw((*batch, 12, 2), complex_valued),
            np.arange(12),
        )
        result = mk.karcher_mean(xp.asarray(points), weights)
        assert type(result.x) is type(xp.asarray(points))
        expected = mk.karcher_mean(points, weights).value
        assert_allclose(np.from_dlpack(result.value), expected)


def test_the_criterion_pickles():
    criterion, x = mk.KarcherVariance(draw((5, 3))), np.array([0.0, 0.6, 0.8])
    assert pickle.loads(pickle.dumps(criterion)).value(x) == criterion.value(x)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 0], [np.nan, 1]],), "zero, NaN or infinite"),
        (([[1, 0], [np.inf, 1]],), "zero, NaN or infinite"),
        (([[1, 0], [0, 0]],), "zero, NaN or infinite"),
        (([1, 0],), "points must have the shape"),
        ((np.empty((0, 3)),), "at least one point"),
        ((np.eye(2), [1, 2, 3]), "one for each of the 2 points"),
        ((np.eye(2), [1, -1]), "at least 0"),
        ((np.eye(2), [0, 0]), "not all 0"),
        ((np.eye(2), [1, np.nan]), "must be finite"),
        ((np.eye(2), [1, 1j]), "must be real"),
        ((np.ones((3, 2, 2)), np.ones((4, 2))), "batch shapes that differ"),
        ((np.eye(2), None, mk.RealHypersphere(3)), r"shape \(2,\)"),
        ((1j * np.eye(2), None, mk.RealHypersphere(2)), "ComplexHypersphere"),
        ((np.eye(2), None, "sphere"), "must be a Manifold"),
        (([np.eye(2)], None, mk.Stiefel(2, 2)), "needs a manifold with `log`"),
        ((np.eye(2), None, mk.PositiveDefinite(2)), "at least one point"),
        ((np.ones((0, 2)), None, mk.Euclidean(2)), "at least one point"),
        (([np.eye(2), np.ones((2, 2))], None, mk.PositiveDefinite(2)), "definite"),
        (([np.eye(2), np.tri(2)], None, mk.PositiveDefinite(2)), "not Hermitian"),
        (([np.eye(2)], [-1], mk.PositiveDefinite(2)), "at least 0"),
        (([[0, 0], [1, 1]], None, mk.PoincareBall(2)), "cannot be brought onto"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mk.karcher_mean(*arguments)


@pytest.mark.parametrize("length", [1e-200, 1e200, np.float32(3e-23), np.float32(1e25)])
def test_only_directions_count_at_any_length(length):
    points = np.array([[3 * length, 4 * length], [-4, 3]], type(length))
    assert_allclose(mk.karcher_mean(points).x, np.array([-1, 7]) / 50**0.5, rtol=1e-5)
