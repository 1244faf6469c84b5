"""What holds on every manifold."""

import contextlib
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit.arrays import convert_like, take, tree_map
from manifoldkit.manifolds.points import batch_shape
from manifoldkit.manifolds.traits import (
    embed,
    retraction_curve,
    traits_of,
    working_form,
)
from tests.manifolds.zoo import (
    MANIFOLDS,
    PERIODIC,
    each,
    flat,
    misfit,
    offering,
    tangent,
    violation,
)

EXTREME_SHAPES = [
    mk.ComplexHypersphere(1),
    mk.RealHypersphere(30, 7, alpha=1e6),
    mk.Stiefel(3, 2),
    mk.Stiefel(5, 5),
    mk.ComplexStiefel(2, 2),
    mk.ComplexStiefel(40, 6, diagonal=[1, 2, 3, 0, 5, 60]),
    mk.Grassmann(7, 5),
    mk.ComplexGrassmann(40, 6),
    mk.Oblique(2, 30),
    mk.ComplexOblique(1, 3),
    mk.Unitary(12),
    mk.SpecialOrthogonal(13),
    mk.PositiveDefinite(1),
    mk.HermitianPositiveDefinite(12),
    mk.ComplexCircle(2, 1, 3),
    mk.GeneralizedStiefel(mk.PositiveDefinite(5).random_point(0, (2, 3)), 2),
    mk.SymmetricUnitary(1),
    mk.SymmetricUnitary(9),
    mk.PoincareBall(1),
    mk.Simplex(1),
    mk.Simplex(200),
    mk.DoublyStochastic(1),
    mk.DoublyStochastic(12),
]


@each(MANIFOLDS + PERIODIC + EXTREME_SHAPES)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_the_public_checks_pass(manifold, dtype):
    report = mk.check_manifold(manifold, dtype=dtype)

    assert report.ok, report


@each()
@pytest.mark.parametrize("batch", [(), (0,), (1,), (4,), (2, 3)])
def test_random_points_are_on_the_manifold(manifold, batch):
    x = manifold.random_point(0, batch)

    assert batch_shape(manifold, x) == batch
    assert 0 in batch or violation(manifold, x) < 1e-13


@each()
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_steps_of_any_length_stay_on_the_manifold(manifold, dtype):
    x = manifold.random_point(0, (6,))
    lengths = np.array(
        [0, 1e-9, 1, 3.9, 1e2, 1e4] if traits_of(manifold).embedded else 6 * [5]
    )
    x, v = convert_like((x, tangent(manifold, x, length=lengths)), np.zeros((), dtype))

    assert violation(manifold, manifold.retract(x, v)) < 100 * np.finfo(dtype).eps


@each(
    [mk.Stiefel(4, 2), mk.Stiefel(4, 2, retraction="polar"), mk.ComplexGrassmann(4, 2)]
)
def test_long_and_short_steps_share_a_batch_of_several_axes(manifold):
    x = manifold.random_point(0, (3, 3))
    v = tangent(manifold, x, length=np.where(np.eye(3), 100, 0.1))

    together = manifold.retract(x, v)

    for index in np.ndindex(3, 3):
        assert_allclose(
            together[index], manifold.retract(x[index], v[index]), atol=1e-12
        )


@each(offering("log"))
def test_no_distance_and_tiny_ones_are_exact(manifold):
    x = manifold.random_point(0)
    v = tangent(manifold, x, length=1e-9)

    assert manifold.distance(x, x) == 0
    assert not flat(manifold.log(x, x)).any()
    assert_allclose(manifold.distance(x, manifold.exp(x, v)), 1e-9, rtol=1e-5)
    assert_allclose(flat(manifold.log(x, manifold.exp(x, v))), flat(v), atol=1e-14)


@each(offering("log"))
def test_log_leads_to_any_point_by_a_shortest_way(manifold):
    x, y = manifold.random_point(0, (50,)), manifold.random_point(1, (50,))

    v = manifold.log(x, y)

    assert manifold.distance(manifold.exp(x, v), y).max() < 1e-11
    assert_allclose(manifold.norm(x, v), manifold.distance(x, y))
    assert_allclose(flat(manifold.project(x, v)), flat(v), atol=1e-11)


@each(MANIFOLDS + PERIODIC)
def test_the_faster_form_has_every_method_and_the_same_geometry(manifold):
    faster = working_form(manifold)
    x, y = manifold.random_point(0, (2,)), manifold.random_point(1, (2,))
    gradient, product = manifold.random_point(2, (2,)), manifold.random_point(3, (2,))
    t = np.array([0.1, 0.2])

    def along(m, curve, v):
        end, velocity = curve(x, v, t)
        return end, m.inner(end, m.convert_gradient(end, gradient), velocity)

    for operation in [
        lambda m, v: (embed(m, x, m.project(x, v)), m.norm(x, v), m.inner(x, v, v)),
        lambda m, v: (m.retract(x, v), retraction_curve(m)(x, v, t)[0]),
        lambda m, v: embed(m, x, m.convert_hessian(x, gradient, product, v)),
        lambda m, v: (along(m, m.geodesic, v), m.exp(x, v)),
        lambda m, v: (embed(m, x, m.log(x, y)), m.distance(x, y)),
        lambda m, v: m.period(x, v),
        lambda m, v: (m.nearest_point(y), m.length_scale(x), np.array(m.dimension)),
    ]:
        try:
            expected = operation(manifold, manifold.convert_gradient(x, gradient))
        except NotImplementedError:
            continue
        found = operation(faster, faster.convert_gradient(x, gradient))
        assert_allclose(flat(found), flat(expected), atol=1e-11)


@each()
def test_norms_and_squared_distances_have_gradients_at_zero(manifold):
    torch = pytest.importorskip("torch")
    x = tree_map(torch.tensor, manifold.random_point(0))
    functions = [(0 * x, lambda v: manifold.norm(x, v))]
    if manifold in offering("log"):
        functions.append((x, lambda y: manifold.distance(y, x) ** 2))
        functions.append((x, lambda y: manifold.distance(x, y) ** 2))

    for at, function in functions:
        leaf = tree_map(lambda a: a.clone().requires_grad_(), at)
        function(leaf).backward()
        assert_allclose(flat(tree_map(lambda a: a.grad, leaf)), 0, atol=1e-12)


@each()
@pytest.mark.parametrize("poison", [np.nan, np.inf])
@np.errstate(all="ignore")
def test_a_bad_member_spoils_no_operation(manifold, poison):
    x = manifold.random_point(0, (4,))
    y, v = manifold.random_point(1, (4,)), tangent(manifold, x)
    bad_x, bad_v = tree_map(lambda a: np.concat([a[:3], poison * a[3:]]), (x, v))
    calls = {
        "nearest_point": [(x,), (bad_x,)],
        "project": [(x, y), (bad_x, y)],
        "inner": [(x, v, v), (bad_x, v, v)],
        "transport": [(x, y, v), (bad_x, y, v)],
        "retract": [(x, v), (x, bad_v), (bad_x, v)],
        "exp": [(x, v), (x, bad_v), (bad_x, v)],
        "log": [(x, y), (bad_x, y)],
        "distance": [(y, x), (y, bad_x)],
    }
    for name, arguments in calls.items():
        try:
            clean, *spoilt = (getattr(manifold, name)(*row) for row in arguments)
        except NotImplementedError:
            continue
        for answer in spoilt:
            assert_array_equal(
                flat(take(answer, slice(3))), flat(take(clean, slice(3)))
            )


@each([m for m in MANIFOLDS if m.is_complex and isinstance(m.shape[0], int)])
def test_a_point_typed_as_real_gives_the_same_answers(manifold):
    real = manifold.nearest_point(manifold.random_point(0).real).real
    y, v = manifold.random_point(1), tangent(manifold, real + 0j)

    for name, other in {"project": y, "retract": v, "exp": v, "log": y}.items():
        with contextlib.suppress(NotImplementedError):
            method = getattr(manifold, name)
            assert_allclose(method(real, other), method(real + 0j, other), atol=1e-13)


@each([mk.Stiefel(3, 3, diagonal=[1, 4, 9]), mk.Unitary(3), mk.Oblique(3, 3)])
def test_integers_count_as_floats(manifold):
    whole = np.array([[1, 2, 0], [0, 1, 5], [3, 0, 1]])

    assert_allclose(manifold.nearest_point(whole), manifold.nearest_point(1.0 * whole))


@each(PERIODIC)
def test_the_periodic_search_works_where_geodesics_close(manifold):
    criterion, x0 = misfit(manifold, (3,))
    stepper = mk.GeodesicStepper(stepsize=mk.PeriodicGeodesicSearch(samples=8))

    result = mk.minimize(criterion, manifold, x0, stepper=stepper)

    assert result.converged.all()
    assert criterion.error(result.x) < 1e-6


@each([m for m in MANIFOLDS if not traits_of(m).great_circles])
def test_the_periodic_search_says_where_they_do_not(manifold):
    criterion, x0 = misfit(manifold)
    stepper = mk.GeodesicStepper(stepsize=mk.PeriodicGeodesicSearch())

    with pytest.raises(ValueError, match="no geodesics that close; use Wolfe"):
        mk.minimize(criterion, manifold, x0, stepper=stepper)


@each()
def test_a_used_manifold_pickles_compares_and_hashes(manifold):
    x = manifold.random_point(0)

    twin = pickle.loads(pickle.dumps(manifold))

    if not hasattr(manifold, "B"):  # Arrays of data have no equality to compare by.
        assert hash(twin) == hash(manifold)
        assert MANIFOLDS.count(twin) == 1
    assert_array_equal(flat(twin.random_point(0)), flat(x))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: mk.Stiefel(2, 3), ValueError, "p must be at most n = 2"),
        (lambda: mk.Grassmann(2, 3), ValueError, "p must be at most n = 2"),
        (lambda: mk.Oblique(0, 3), ValueError, "n must be at least 1"),
        (lambda: mk.Unitary(2.5), TypeError, "n must be a whole number"),
        (lambda: mk.PositiveDefinite(-1), ValueError, "n must be at least 1"),
        (lambda: mk.RealHypersphere(3, alpha=0), ValueError, "alpha must be above 0"),
        (lambda: mk.Stiefel(4, 2, diagonal=[1]), ValueError, "p = 2 entries"),
        (lambda: mk.Stiefel(4, 2, diagonal=[1, -1]), ValueError, "not negative"),
        (lambda: mk.Stiefel(4, 2, diagonal=[1, 1j]), ValueError, "not negative"),
        (lambda: mk.Stiefel(4, 2, diagonal=[1, np.nan]), ValueError, "finite"),
        (lambda: mk.Stiefel(4, 2, diagonal=[0, 0]), ValueError, "above zero"),
        (
            lambda: mk.Stiefel(4, 2, diagonal=np.ones((2, 2))),
            ValueError,
            "diagonal matrix",
        ),
        (lambda: mk.Stiefel(1, 3, diagonal=[1, 0, 1]), ValueError, "positive entries"),
        (lambda: mk.Unitary(2, retraction="svd"), ValueError, "one of 'qr', 'polar'"),
        (lambda: mk.FixedRank(4, 2, 3), ValueError, "rank must be at most 2"),
        (lambda: mk.GeneralizedStiefel(np.ones(3), 1), ValueError, "n, n"),
        (lambda: mk.GeneralizedStiefel(np.eye(2), 3), ValueError, "at most n = 2"),
        (lambda: mk.GeneralizedStiefel(np.ones((2, 2)), 1), ValueError, "B.*definite"),
        (lambda: mk.GeneralizedStiefel(np.tri(2), 1), ValueError, "B.*Hermitian"),
        (lambda: mk.GeneralizedStiefel(np.eye(2) + 0j, 1), ValueError, "B is complex"),
        (lambda: mk.Product(), TypeError, "at least one"),
        (lambda: mk.Product(mk.Unitary), TypeError, "call it to make one"),
    ],
)
def test_bad_settings_are_named(make, error, message):
    with pytest.raises(error, match=message):
        make()
