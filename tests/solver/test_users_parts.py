"""What a user wrote is what runs, and cannot harm the solve or be hidden by it."""

import inspect
import math

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit.precoding import WeightedSumRate
from tests.support.memory import peak_megabytes

RNG = np.random.default_rng(0)
D, SPHERE = np.array([1.0, 2, 3]), mk.RealHypersphere(3)
RAYLEIGH = mk.from_functions(lambda x: x @ (D * x), lambda x: 2 * D * x)
A, B = (g @ g.T for g in RNG.normal(size=(2, 4, 8)))
SAMPLES, SIGNAL = (
    RNG.laplace(size=(200, 4)),
    np.convolve(RNG.choice([-1.0, 1], 300), [1, 0.3]),
)
MATRICES = mk.RealHypersphere(4, 2, 2)

# Each built-in criterion, with arguments and a manifold that suit it.
BUILT_IN = {
    mk.DeterminantQuotient: ((A, B), MATRICES),
    mk.WeightedLogDeterminants: (([A, B], [-1, 2]), MATRICES),
    mk.ExplainedVariance: ((A,), mk.Stiefel(4, 2)),
    mk.RayleighQuotient: ((A, B), mk.Stiefel(4, 2)),
    mk.RelativeUncertainty: ((A, B), mk.Stiefel(4, 2)),
    mk.NonGaussianity: ((SAMPLES,), mk.Stiefel(4, 2)),
    mk.Bussgang: ((SIGNAL, 4, [-1, 1]), mk.RealHypersphere(4)),
    mk.ConstantModulus: ((SIGNAL, 4), mk.RealHypersphere(4)),
    mk.ShalviWeinstein: ((SIGNAL, 4), mk.RealHypersphere(4)),
    mk.KarcherVariance: (
        (mk.RealHypersphere(4).nearest_point(SAMPLES[:9] + 5),),
        mk.RealHypersphere(4),
    ),
    mk.RetrievalLoss: ((SAMPLES[:40], np.arange(40) % 3), MATRICES),
    mk.Coherence: ((), mk.Oblique(3, 4)),
    mk.ThomsonEnergy: ((), mk.Oblique(3, 4)),
    WeightedSumRate: (
        (RNG.normal(size=(2, 1, 3)) + 0j, 1),
        mk.ComplexHypersphere(3, 2),
    ),
}


def test_every_public_criterion_is_listed():
    public = [getattr(mk, name) for name in mk.__all__]
    kinds = {k for k in public if inspect.isclass(k) and issubclass(k, mk.Criterion)}
    assert kinds - {mk.Criterion} <= set(BUILT_IN)


@pytest.mark.parametrize("kind", BUILT_IN, ids=lambda kind: kind.__name__)
@pytest.mark.parametrize(
    "stepper", [None, mk.TrustRegionStepper()], ids=["line", "trust"]
)
def test_a_penalty_added_to_a_built_in_criterion_is_optimised(kind, stepper):
    arguments, manifold = BUILT_IN[kind]
    target = manifold.random_point(3)
    if kind is mk.KarcherVariance:
        target = arguments[0][0]

    class Penalised(kind):
        def evaluate(self, x):
            value, gradient, shared = super().evaluate(x)
            gap = x - target
            penalty = 1e6 * mk.real_inner(gap, gap, target.ndim)
            return mk.Evaluation(value - penalty, gradient - 2e6 * gap, shared)

    criterion = Penalised(*arguments)
    start = manifold.nearest_point(target + 0.05 * manifold.random_point(4))
    result = mk.maximize(criterion, manifold, start, stepper=stepper)
    assert result.converged
    assert result.upper_bound is None
    assert_allclose(result.x, target, atol=5e-3)
    assert_allclose(result.value, criterion.value(result.x), rtol=1e-8)
    own = mk.maximize(criterion, manifold, stepper=stepper)
    assert_allclose(own.value, criterion.value(own.x), rtol=1e-8)


@pytest.mark.parametrize("kind", BUILT_IN, ids=lambda kind: kind.__name__)
def test_a_start_and_a_preconditioner_of_ones_own_are_used(kind):
    arguments, manifold = BUILT_IN[kind]
    start, seen, calls = manifold.random_point(3), [], []

    class Mine(kind):
        def start(self, manifold, maximize):
            return start

        def preconditioner(self, x, shared=None):
            return None

        def precondition(self, x, v, preconditioner):
            calls.append(1)
            return v

    options = {"callbacks": lambda p: seen.append(p.x), "stopping": mk.MaxIterations(2)}
    mk.maximize(Mine(*arguments), manifold, **options)
    assert_allclose(seen[0], start)
    assert calls


def test_a_subclass_that_overrides_nothing_keeps_the_bound():
    class Named(mk.DeterminantQuotient):
        def describe(self):
            return "mine"

    result = mk.maximize(Named(A, B), MATRICES)
    assert result.upper_bound == mk.maximize_quotient(A, B, 2).upper_bound


def shifted_in_place(x):
    x -= 3
    return 2 * x


class InPlace(mk.Criterion):
    def evaluate(self, x):
        x -= 3
        return np.vecdot(x, x), 2 * x


@pytest.mark.parametrize(
    "criterion",
    [
        mk.from_functions(lambda x: np.sum((x - 3) ** 2), shifted_in_place),
        mk.from_functions(
            lambda x: np.sum(shifted_in_place(x) ** 2) / 4, shifted_in_place
        ),
        InPlace(),
    ],
)
@pytest.mark.parametrize("start", [np.ones(2), np.ones((3, 2))])
def test_a_criterion_may_change_the_point_that_it_is_given(criterion, start):
    assert_allclose(mk.minimize(criterion, mk.Euclidean(2), start).x, 3 * start)


@pytest.mark.parametrize("message", ["unknown domain name", "NaN is not a user"])
@pytest.mark.parametrize("batch", [(), (2,)])
def test_a_users_own_error_reaches_them(message, batch):
    calls = []

    def value(x):
        calls.append(x)
        if len(calls) > 4:
            raise ValueError(message)
        return x @ (D * x)

    criterion = mk.from_functions(value, lambda x: 2 * D * x)
    with pytest.raises(ValueError, match=message):
        mk.minimize(criterion, SPHERE, SPHERE.random_point(0, batch))


@pytest.mark.parametrize("size", [1e-100, 1, 1e100])
def test_evaluate_may_return_a_plain_pair(size):
    class Plain(mk.Criterion):
        def evaluate(self, x):
            return size * x @ (D * x), size * 2 * D * x

    result = mk.minimize(Plain(), SPHERE)
    assert result.converged
    assert_allclose([result.value, Plain().value(result.x)], size)


@pytest.mark.parametrize("start", [[0.1], [[0.1], [-5.0], [2.9]]])
def test_a_search_steps_back_from_a_manifold_that_raises(start):
    class Fragile(mk.EmbeddedManifold):
        shape, is_complex = (1,), False

        def project(self, x, v):
            if np.any(x > 3):
                raise np.linalg.LinAlgError("singular")
            return v

        def retract(self, x, v):
            return x + v

    hill = mk.from_functions(
        lambda x: math.hypot(0.1, x[0] - 2.8),
        lambda x: (x - 2.8) / np.hypot(0.1, x - 2.8),
    )
    result = mk.minimize(hill, Fragile(), start)
    assert np.all(result.converged)
    assert_allclose(result.x, 2.8, rtol=1e-6)


def test_absurd_counts_are_refused():
    with pytest.raises(ValueError, match="starts must be at most"):
        mk.minimize(RAYLEIGH, SPHERE, starts=10**9)
    with pytest.raises(ValueError, match="samples must be at most"):
        mk.PeriodicGeodesicSearch(samples=10**9)


@attrs.frozen(eq=False)
class Peaks(mk.Criterion):
    def evaluate(self, x):
        weights = 1 + np.arange(x.shape[-1])
        return x**4 @ weights, 4 * weights * x**3


def test_memory_does_not_grow_with_the_starts():
    def solve(starts):
        options = {"starts": starts, "stopping": mk.MaxIterations(1)}
        return peak_megabytes(
            lambda: mk.maximize(Peaks(), mk.RealHypersphere(40), **options)
        )

    (few, low), (many, high) = solve(2_000), solve(20_000)
    assert many < 1.5 * few
    assert high.value >= low.value
    assert high.evaluations > 9 * low.evaluations


@pytest.mark.parametrize(
    "function",
    [
        mk.minimize,
        mk.maximize,
        mk.maximize_quotient,
        mk.deconvolve,
        mk.extreme_eigenpairs,
        mk.independent_components,
        mk.karcher_mean,
        mk.learn_projection,
        mk.minor_components,
        mk.pack_lines,
        mk.pack_points,
        mk.principal_components,
    ],
)
def test_one_call_functions_show_the_same_options_and_name_a_misspelt_one(function):
    shown = inspect.signature(function).parameters
    assert {
        "stepper",
        "stopping",
        "callbacks",
        "history",
        "rng",
        "starts",
        "n_jobs",
    } <= {*shown}
    with pytest.raises(TypeError, match="'stoping'; did you mean 'stopping'"):
        function(stoping=None)


def test_a_line_is_read_only():
    class Meddler(mk.Wolfe):
        def choose(self, line, memory):
            for name in ("value", "slope", "noise", "initial_step", "greatest_step"):
                with pytest.raises(AttributeError):
                    setattr(line, name, 0)
            return super().choose(line, memory)

    assert mk.minimize(
        RAYLEIGH, SPHERE, stepper=mk.RetractionStepper(stepsize=Meddler())
    ).converged
