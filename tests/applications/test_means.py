"""Karcher means of covariances, and on every manifold with a logarithm."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from sklearn import datasets

import manifoldkit as mk
from manifoldkit.applications.averaging.covariance_variance import CovarianceVariance
from manifoldkit.arrays import convert_like, scale, take, tree_map
from tests.manifolds.zoo import each, flat, offering, tangent
from tests.support.covariances import windows, wishart

CONES = [mk.PositiveDefinite(4), mk.HermitianPositiveDefinite(3)]
WITH_LOG = offering("log")


def cluster(manifold, shape, length=0.3):
    centre = manifold.random_point(0)
    x = tree_map(lambda a: np.broadcast_to(a, (*shape, *a.shape)), centre)
    return manifold.exp(x, tangent(manifold, x, length=length))


def pull(covariances, mean):
    """Return the norm of the mean logarithm, which bounds the distance to the mean."""
    total = 0
    for matrix in covariances:
        values, vectors = scipy.linalg.eigh(matrix, mean)
        axes = np.linalg.cholesky(mean).conj().T @ vectors
        total = total + axes * np.log(values) @ axes.conj().T
    return np.linalg.norm(total) / len(covariances)


@each(WITH_LOG)
def test_two_points_divide_their_geodesic_by_their_weights(manifold):
    points = cluster(manifold, (2,))
    x, y = (tree_map(lambda a, i=i: a[i], points) for i in range(2))

    result = mk.karcher_mean(points, [1, 3], manifold)

    assert result.converged
    expected = manifold.exp(x, 0.75 * manifold.log(x, y))
    assert manifold.distance(result.x, expected) < 1e-6
    assert_allclose(result.value, 3 / 16 * manifold.distance(x, y) ** 2)


@each(WITH_LOG)
@np.errstate(all="ignore")
def test_a_batch_hides_padding_and_isolates_bad_sets(manifold):
    points, weights = cluster(manifold, (4, 5)), np.ones((4, 5))
    poison = np.ones((4, 5))
    poison[:2, 4], weights[0, 4], weights[2, 0] = np.nan, 0, -1

    result = mk.karcher_mean(scale(poison, points), weights, manifold)

    good, bad = mk.Status.CONVERGED, mk.Status.BAD_DATA
    assert list(result.status) == [good, bad, bad, good]
    for row, count in ((0, 4), (3, 5)):
        alone = tree_map(lambda a, i=row, k=count: a[i, :k], points)
        assert_allclose(result.value[row], mk.karcher_mean(alone, None, manifold).value)
    assert mk.karcher_mean(take(points, slice(0)), None, manifold).value.shape == (0,)


@each(WITH_LOG)
def test_the_solver_s_options_and_a_batch_of_weights_serve(manifold):
    points, weights = cluster(manifold, (4,)), [[1, 2, 3, 4], [1, 1, 1, 0]]
    expected = [mk.karcher_mean(points, w, manifold).value for w in weights]

    for options in (
        {"stepper": mk.TrustRegionStepper()},
        {"starts": 2},
        {"x0": manifold.random_point(0)},
    ):
        result = mk.karcher_mean(points, weights, manifold, **options)
        assert result.converged.all()
        assert_allclose(result.value, expected)


@each(WITH_LOG)
@pytest.mark.parametrize("length", [0, 0.3])
def test_single_precision_and_equal_points_converge(manifold, length):
    points = cluster(manifold, (6,), length)

    single = mk.karcher_mean(convert_like(points, np.float32(0)), None, manifold)
    double = mk.karcher_mean(points, None, manifold)

    assert single.converged
    assert double.converged
    assert flat(single.x).real.dtype == np.float32
    assert_allclose(single.value, double.value, atol=1e-6)


@each([*CONES, mk.SpecialOrthogonal(3), mk.Product(CONES[0], mk.ComplexCircle(2))])
@pytest.mark.parametrize("library", ["array_api_strict", "torch"])
@pytest.mark.parametrize("shape", [(5,), (2, 5)])
def test_other_array_libraries_agree(manifold, library, shape):
    xp, points = pytest.importorskip(library), cluster(manifold, shape, 6.0)

    result = mk.karcher_mean(tree_map(xp.asarray, points), np.arange(5), manifold)

    expected = mk.karcher_mean(points, np.arange(5), manifold).value
    assert_allclose(np.from_dlpack(result.value), expected)


@each(CONES)
def test_the_derivatives_for_covariances_are_right(manifold):
    criterion = CovarianceVariance(
        cluster(manifold, (2, 7), 4.0), np.full((2, 7), 1 / 7)
    )
    x = manifold.random_point(1, (2,))
    v = tangent(manifold, x)

    step = criterion.precondition(
        x, criterion.hessian(x, v), criterion.preconditioner(x)
    )

    report = mk.check_criterion(criterion, manifold)
    assert report.ok, report
    assert manifold.norm(x, step - v).max() < 1e-3


@pytest.mark.parametrize("load", [datasets.load_wine, datasets.load_breast_cancer])
def test_covariances_of_real_data_have_one_mean_in_any_units(load):
    covariances = windows(load().data, 50, 12)
    cone = mk.PositiveDefinite(covariances.shape[-1])
    units = 10.0 ** np.linspace(-20, 20, cone.n)

    result = mk.karcher_mean(covariances, manifold=cone)
    scaled = mk.karcher_mean(units[:, None] * covariances * units, manifold=cone)

    assert result.converged
    assert result.iterations <= 3
    assert pull(covariances, result.x) < 1e-6
    assert cone.distance(scaled.x / units[:, None] / units, result.x) < 1e-6


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_heartbeats_have_pyriemanns_mean(data, dtype):
    peer = pytest.importorskip("pyriemann.geometry.mean")
    covariances = windows(np.loadtxt(data / "signals/foetal_ecg.dat")[:, 1:], 50, 25)
    cone = mk.PositiveDefinite(8)

    result = mk.karcher_mean(covariances.astype(dtype), manifold=cone)

    assert result.converged
    distance = cone.distance(result.x.astype(float), peer.mean_riemann(covariances))
    assert distance < (1e-6 if dtype is float else 1e-3)


@pytest.mark.parametrize("spread", [1, 4, 10])
def test_far_apart_covariances_still_reach_their_mean(spread):
    rng, cone = np.random.default_rng(0), mk.PositiveDefinite(5)
    axes = mk.SpecialOrthogonal(5).random_point(rng, (20, 6))
    covariances = axes * np.exp(rng.uniform(-spread, spread, (20, 6, 1, 5))) @ axes.mT

    result = mk.karcher_mean(covariances, manifold=cone)

    assert result.converged.all()
    assert max(map(pull, covariances, result.x)) < 1e-5


def test_commuting_covariances_have_their_geometric_mean():
    logs = (
        np.random.default_rng(0).uniform(-12, 12, (9, 3)) + 30 * np.arange(9)[:, None]
    )

    result = mk.karcher_mean(
        np.exp(logs)[..., None] * np.eye(3), None, mk.PositiveDefinite(3)
    )

    assert_allclose(np.log(np.diag(result.x)), logs.mean(axis=0), atol=1e-5)


def test_referenced_channels_are_refused_or_flagged():
    centring, cone = np.eye(6) - 1 / 6, mk.PositiveDefinite(6)
    sound = wishart(40, 6, 30)
    singular = centring @ sound @ centring

    for one in singular:
        with pytest.raises(ValueError, match="positive definite"):
            mk.karcher_mean([sound[0], one], manifold=cone)
    both = mk.karcher_mean([singular, sound], manifold=cone)
    assert list(both.status) == [mk.Status.BAD_DATA, mk.Status.CONVERGED]


def test_spread_out_rotations_seldom_miss_the_best_of_many_starts():
    rotations = mk.SpecialOrthogonal(3)
    points = Rotation.random(200, rng=0).as_matrix().reshape(40, 5, 3, 3)

    result = mk.karcher_mean(points, None, rotations)

    assert result.converged.all()
    best = mk.karcher_mean(points, None, rotations, starts=20).value
    # One solve from the Euclidean mean misses 6 of these.
    assert np.sum(result.value > best + 1e-9) <= 2


def test_a_wide_factor_hides_no_error_in_another():
    rotations, flat_space = mk.SpecialOrthogonal(3), mk.Euclidean(3)
    points = cluster(rotations, (9,), 1.5), cluster(flat_space, (9,), 1e6)

    result = mk.karcher_mean(points, None, mk.Product(rotations, flat_space))

    assert result.converged
    alone = mk.karcher_mean(points[0], None, rotations).x
    assert_allclose(result.x[0], alone, atol=1e-5)
    assert_allclose(result.x[1], points[1].mean(axis=0))


def test_histograms_with_empty_bins_average_as_their_roots_do():
    histograms = np.array([[0.5, 0.5, 0, 0], [0, 0.2, 0.8, 0], [1, 0, 0, 0]])

    result = mk.karcher_mean(histograms, None, mk.Simplex(4))

    assert result.converged
    assert_allclose(result.x, mk.karcher_mean(histograms**0.5).x ** 2, atol=1e-6)


def test_a_logarithm_of_one_s_own_defines_the_mean():
    class Flat(mk.PositiveDefinite):
        def inner(self, x, u, v):
            return mk.real_inner(u, v)

        def retract(self, x, v):
            return x + v

        def log(self, x, y):
            return y - x

    covariances = wishart(5, 3, 10)

    result = mk.karcher_mean(covariances, None, Flat(3))

    assert_allclose(result.x, covariances.mean(axis=0))
