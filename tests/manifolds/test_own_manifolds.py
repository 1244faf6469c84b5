"""Manifolds that users write, or derive from the built-in ones."""

import copy

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from tests.manifolds.zoo import MANIFOLDS, each, misfit, offering

steppers = pytest.mark.parametrize(
    "stepper",
    [None, mk.RetractionStepper(mk.ConjugateGradient()), mk.TrustRegionStepper()],
    ids=["default", "conjugate", "trust"],
)
# Each method, with a stepper that needs it.
USERS = {
    "inner": None,
    "norm": None,
    "project": None,
    "retract": None,
    "transport": None,
    "convert_gradient": None,
    "nearest_point": None,
    "length_scale": None,
    "convert_hessian": mk.TrustRegionStepper(),
    "geodesic": mk.GeodesicStepper(),
    "exp": mk.GeodesicStepper(),
}


def derived(manifold, **methods):
    """Return the manifold as an instance of a subclass with `methods`."""
    twin = copy.copy(manifold)
    kind = type("Derived", (type(manifold),), {"__module__": __name__, **methods})
    object.__setattr__(twin, "__class__", kind)
    return twin


@each()
@pytest.mark.parametrize("method", USERS)
def test_an_override_is_what_runs(manifold, method):
    if method in ("geodesic", "exp") and manifold not in offering("exp"):
        pytest.skip("it has no geodesics")
    calls, inherited = [], getattr(type(manifold), method)
    own = derived(manifold, **{method: lambda *a: calls.append(0) or inherited(*a)})
    criterion, x0 = misfit(manifold, with_hessian=True)

    result = mk.minimize(criterion, own, x0, stepper=USERS[method])

    once = method in ("nearest_point", "length_scale")
    assert len(calls) >= (1 if once else max(result.iterations - 1, 1))
    assert result.converged
    assert criterion.error(result.x) < 1e-4


@each([mk.SpecialOrthogonal(3), mk.PositiveDefinite(3)])
@pytest.mark.parametrize("method", ["retract", "transport", "exp"])
@pytest.mark.parametrize(
    "nest", [lambda m: mk.Power(m, 2), lambda m: mk.Product(mk.Unitary(2), m)]
)
def test_an_override_runs_inside_products_and_powers(manifold, method, nest):
    calls, inherited = [], getattr(type(manifold), method)
    own = derived(manifold, **{method: lambda *a: calls.append(0) or inherited(*a)})
    criterion, x0 = misfit(nest(manifold))

    result = mk.minimize(criterion, nest(own), x0, stepper=USERS[method])

    assert len(calls) >= result.iterations - 1 > 0
    assert criterion.error(result.x) < 1e-4


@each()
def test_a_metric_of_one_s_own_measures_the_gradient(manifold):
    own = derived(
        manifold,
        inner=lambda _, x, u, v: 9 * manifold.inner(x, u, v),
        convert_gradient=lambda _, x, g: 1 / 9 * manifold.convert_gradient(x, g),
    )
    criterion, x0 = misfit(manifold)

    first = mk.minimize(criterion, own, x0, stopping=mk.MaxIterations(0))

    plain = manifold.norm(x0, manifold.convert_gradient(x0, criterion.evaluate(x0)[1]))
    assert_allclose(first.gradient_norm, plain / 3)
    assert criterion.error(mk.minimize(criterion, own, x0).x) < 1e-4


@each([m for m in offering("log") if isinstance(m.shape[0], int)])
def test_a_direction_of_one_s_own_sees_the_manifold_as_it_was_given(manifold):
    criterion, x0 = misfit(manifold, away=0.3)

    class Homing(mk.Direction):
        def choose(self, problem, point, memory):
            assert problem.manifold == manifold
            return problem.manifold.log(point.x, criterion.target), None

    stepper = mk.GeodesicStepper(Homing(), mk.FixedStep(1.0))
    result = mk.minimize(
        criterion, manifold, x0, stepper=stepper, stopping=mk.MaxIterations(1)
    )

    assert criterion.error(result.x) < 1e-12


class Poses(mk.Manifold):
    """A complex unit vector and a real shift, in plain tuples."""

    def __repr__(self):
        return "Poses()"

    def inner(self, x, u, v):
        return np.vecdot(u[0], v[0]).real + np.vecdot(u[1], v[1])

    def project(self, x, v):
        return v[0] - np.vecdot(x[0], v[0]).real[..., None] * x[0], v[1]

    def retract(self, x, v):
        heading = x[0] + v[0]
        return heading / np.linalg.norm(heading, axis=-1, keepdims=True), x[1] + v[1]

    def random_point(self, rng, batch=()):
        rng = np.random.default_rng(rng)
        heading = mk.ComplexHypersphere(3).random_point(rng, batch)
        return heading, rng.normal(size=(*batch, 2))


HEADING, SHIFT = np.array([0.6, 0.8j, 0]), np.array([3.0, -4])


def pose_misfit(x):
    a, b = x[0] - HEADING, x[1] - SHIFT
    return np.vdot(a, a).real + 5 * np.vdot(b, b), (2 * a, 10 * b)


@steppers
@pytest.mark.parametrize(
    "options",
    [{}, {"starts": 3}, {"x0": ([1, 1, 1], [0, 0])}, {"x0": (np.eye(3), [0, 0])}],
)
def test_points_may_be_pairs_of_arrays(stepper, options):
    criterion = mk.from_functions(value_and_gradient=pose_misfit)

    result = mk.minimize(criterion, Poses(), stepper=stepper, **options)

    assert np.all(result.converged)
    assert abs(result.x[0] - HEADING).max() < 1e-5
    assert abs(result.x[1] - SHIFT).max() < 1e-5
    assert result.x[1].dtype == float


@each([Poses(), mk.Power(Poses(), 2), mk.Product(MANIFOLDS[0], Poses())])
def test_pairs_of_arrays_pass_the_checks(manifold):
    report = mk.check_manifold(manifold)

    assert report.ok, report


def test_criteria_are_checked_on_pairs_of_arrays():
    def halved(x):
        value, (a, b) = pose_misfit(x)
        return value, (a / 2, b / 2)

    right, wrong = (
        mk.from_functions(value_and_gradient=f) for f in (pose_misfit, halved)
    )

    assert mk.check_criterion(right, Poses()).ok
    assert "half" in mk.check_criterion(wrong, Poses()).cause


@attrs.frozen(eq=False, slots=False)
class Spheres(mk.Manifold):
    """A sphere in three dimensions, of another radius for each problem."""

    radius: np.ndarray = mk.batched(core_ndim=0)

    def inner(self, x, u, v):
        return np.vecdot(u, v)

    def project(self, x, v):
        return v - (np.vecdot(x, v) / self.radius**2)[..., None] * x

    def retract(self, x, v):
        return (self.radius / np.linalg.norm(x + v, axis=-1))[..., None] * (x + v)

    def random_point(self, rng, batch=()):
        return self.retract(np.random.default_rng(rng).normal(size=(*batch, 3)), 0)


RADII = [np.array([1.0, 2, 3]), np.arange(1.0, 9).reshape(2, 4)]
HEIGHT = mk.from_functions(lambda x: x[..., 2].sum(), lambda x: 0 * x + [0, 0, 1])


@steppers
@pytest.mark.parametrize("radius", RADII)
@pytest.mark.parametrize("options", [{}, {"starts": 3}, {"x0": [1, 1, 1]}])
def test_a_manifold_may_hold_a_batch_of_data(stepper, radius, options):
    spheres = Spheres(radius)

    one = mk.maximize(HEIGHT, spheres, stepper=stepper, **options)
    three = mk.maximize(HEIGHT, mk.Power(spheres, 3), stepper=stepper)

    assert one.converged.all()
    assert_allclose(one.value, radius)
    assert_allclose(three.value, 3 * radius)


@pytest.mark.parametrize("radius", RADII)
def test_a_batch_of_data_passes_the_checks_unless_its_problems_mix(radius):
    class Mixing(Spheres):
        def project(self, x, v):
            return v - (np.vecdot(x, v) / self.radius.max() ** 2)[..., None] * x

    for report in (
        mk.check_manifold(Spheres(radius)),
        mk.check_manifold(mk.Power(Spheres(radius), 3)),
        mk.check_criterion(HEIGHT, Spheres(radius)),
    ):
        assert report.ok, report
    assert "project mixes batch" in mk.check_manifold(Mixing(radius)).cause


def test_undeclared_data_are_named():
    @attrs.frozen(eq=False, slots=False)
    class Undeclared(Spheres):
        radius: np.ndarray

    assert "`batched`" in mk.check_manifold(Undeclared(RADII[0])).cause


def test_each_piece_of_a_power_of_square_frames_is_tried():
    target = np.stack([np.eye(3), -np.eye(3), -np.eye(3), np.eye(3)])
    criterion = mk.from_functions(
        lambda x: np.sum((x - target) ** 2), lambda x: 2 * (x - target)
    )

    assert mk.minimize(criterion, mk.Power(mk.Stiefel(3, 3), 4)).value < 1e-10
