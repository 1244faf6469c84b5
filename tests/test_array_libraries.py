"""Every manifold, stepper and rule on other array libraries and devices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.arrays import convert_like, epsilon, scale, to_numpy, tree_map
from manifoldkit.manifolds.traits import traits_of
from tests.manifolds.zoo import PERIODIC, each, flat, misfit, tangent

DIRECTIONS = [mk.SteepestDirection(), mk.ConjugateGradient(), mk.LBFGS()]
RULES = [
    mk.Wolfe(),
    mk.Backtracking(),
    mk.BarzilaiBorwein(),
    mk.FixedStep(0.2),
    mk.PeriodicGeodesicSearch(samples=4),
    mk.PeriodicGeodesicSearch(samples=20, refine=False),
]
STEPPERS = [
    *(mk.GeodesicStepper(mk.SteepestDirection(), rule) for rule in RULES),
    *(mk.RetractionStepper(direction) for direction in DIRECTIONS),
    mk.TrustRegionStepper(),
]


def zero(library, precision):
    """Return an array that stands for a library, a device and a precision."""
    xp = pytest.importorskip(library)
    # This library refuses to mix its pretended devices, as a GPU would.
    device = xp.Device("device1") if library == "array_api_strict" else "cpu"
    return xp.zeros((), dtype=getattr(xp, precision), device=device)


@pytest.fixture(
    params=[
        ("torch", "float64"),
        ("torch", "float32"),
        ("array_api_strict", "float64"),
        ("array_api_strict", "float32"),
    ],
    ids="-".join,
)
def model(request):
    return zero(*request.param)


@pytest.fixture(params=["torch", "array_api_strict"])
def single(request):
    return zero(request.param, "float32")


def assert_like(tree, model):
    def check(array):
        assert type(array) is type(model)
        assert array.device == model.device
        assert epsilon(array) == epsilon(model)

    tree_map(check, tree)


@each()
def test_the_geometry_is_numpys(manifold, model):
    x, y = manifold.random_point(0, (2,)), manifold.random_point(1, (2,))
    v, t = tangent(manifold, x, length=np.array([1.0, 5.0])), np.array([0.5, 0.1])
    calls = {
        "nearest_point": (x + y,),
        "transport": (x, y, v),
        "retract": (x, v),
        "convert_hessian": (x, y, y, v),
        "geodesic": (x, v, t),
        "exp": (x, v),
        "log": (x, y),
        "distance": (x, y),
    }
    for name, arguments in calls.items():
        method = getattr(manifold, name)
        try:
            expected = flat(method(*arguments))
        except NotImplementedError:
            continue

        answer = method(*convert_like(arguments, model))

        assert_like(answer, model)
        tolerance = 500 * epsilon(model) * abs(expected).max()
        assert_allclose(flat(answer), expected, atol=tolerance, err_msg=name)


@each([mk.ComplexHypersphere(3), mk.Oblique(3, 2), mk.SpecialOrthogonal(4)])
def test_log_reaches_the_antipode(manifold, model):
    x = convert_like(manifold.random_point(0, (2,)), model)

    y = manifold.exp(x, manifold.log(x, -x))

    assert_allclose(flat(y), -flat(x), atol=100 * epsilon(model))


@each()
@pytest.mark.parametrize(
    ("stepper", "batch"),
    [(mk.RetractionStepper(), ()), (mk.TrustRegionStepper(), (3,))],
    ids=["default", "trust"],
)
def test_every_manifold_is_solved_in_place(manifold, stepper, batch, single):
    criterion, x0 = misfit(
        manifold, batch, single, offset=1.0, with_hessian=bool(batch)
    )
    stopping = mk.GradientTolerance(1e-3)

    result = mk.minimize(criterion, manifold, x0, stepper=stepper, stopping=stopping)

    assert_like((result.x, result.value, result.gradient_norm), single)
    assert to_numpy(result.converged).all()
    assert criterion.error(result.x) < 0.1


@pytest.mark.parametrize("stepper", STEPPERS, ids=repr)
@pytest.mark.parametrize("batch", [(), (2, 2)])
def test_every_stepper_and_rule_takes_numpys_steps(stepper, batch, model):
    manifold = mk.ComplexHypersphere(3, 2)
    solver = mk.Solver(stepper, mk.MaxIterations(3), history=True)
    criterion, x0 = misfit(manifold, batch)
    expected = solver.minimize(criterion, manifold, x0)
    criterion, x0 = misfit(manifold, batch, model)

    result = solver.minimize(criterion, manifold, x0)

    assert_like((result.x, result.value), model)
    assert_allclose(flat(result.x), flat(expected.x), atol=10 * epsilon(model) ** 0.5)


@each(PERIODIC)
def test_periods_stay_in_place(manifold, single):
    x = manifold.random_point(0, (2,))
    v = tangent(manifold, x)

    period = manifold.period(*convert_like((x, v), single))

    assert_like(period, single)
    assert_allclose(flat(period), manifold.period(x, v), rtol=1e-5)


@each([mk.ComplexStiefel(4, 2), mk.SpecialOrthogonal(3), mk.PositiveDefinite(3)])
def test_a_bad_start_spoils_no_other(manifold, single):
    criterion, x0 = misfit(manifold, (3,), single, offset=1.0)
    x0 = scale(convert_like(np.array([np.nan, 1, 0]), single), x0)

    result = mk.minimize(criterion, manifold, x0)

    assert [status.name for status in result.status] == [
        "BAD_START",
        "CONVERGED",
        "BAD_START",
    ]


def test_random_starts_follow_the_data(model):
    manifold = mk.Product(mk.ComplexHypersphere(2), mk.Euclidean(1))
    criterion, _ = misfit(manifold, (2,), model, offset=1.0)

    result = mk.minimize(criterion, manifold, starts=2)

    assert_like(result.x, model)
    assert criterion.error(result.x) < 1e-2


@each()
@pytest.mark.parametrize(
    "stepper",
    [
        mk.RetractionStepper(finish=False),
        mk.TrustRegionStepper(max_inner_iterations=3, finish=False),
    ],
    ids=["default", "trust"],
)
def test_the_host_waits_only_a_few_times_a_step(manifold, stepper):
    torch = pytest.importorskip("torch")
    # Each of these makes the host wait for a GPU; factorisations do so to report errors.
    waiting = {"__bool__", "__int__", "__float__", "item", "tolist", "cpu", "nonzero"}
    waiting |= {"linalg_cholesky", "linalg_inv", "linalg_eigh", "linalg_svd"}
    names = []

    class Listener(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            names.append(function.__name__)
            return function(*args, **(kwargs or {}))

    criterion, x0 = misfit(
        manifold, (200,), zero("torch", "float64"), with_hessian=True
    )
    # A verdict's waits come once, however many steps there are.
    steps = mk.MaxIterations(4) | mk.GradientTolerance(absolute=0)
    with Listener():
        mk.minimize(criterion, manifold, x0, stepper=stepper, stopping=steps)

    # The positive definite cone factorises three times for each evaluation.
    limit = 22 if traits_of(manifold).embedded else 35
    assert 0 < sum(name in waiting for name in names) / 4 <= limit


def test_a_solve_adds_nothing_to_a_torch_graph():
    torch = pytest.importorskip("torch")
    weights = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    criterion = mk.Criterion.from_functions(
        lambda x: x @ (weights * x), lambda x: 2 * weights * x
    )
    start = torch.ones(3, requires_grad=True)
    result = mk.minimize(criterion, mk.RealHypersphere(3), start)
    assert not result.x.requires_grad
    assert not result.value.requires_grad
    assert abs(result.value - 1) < 1e-6
