"""Faults that users of such libraries have met, on every manifold and kind of stepper."""

import copy
import pickle

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit._support.batching import sliced
from manifoldkit.arrays import first_array, is_complex, scale, take, tree_map
from manifoldkit.manifolds.traits import traits_of
from tests.manifolds.zoo import (
    MANIFOLDS,
    Misfit,
    each,
    flat,
    misfit,
    offering,
    tangent,
    violation,
)

steppers = pytest.mark.parametrize(
    "stepper",
    [
        mk.RetractionStepper(),
        mk.RetractionStepper(mk.ConjugateGradient(), mk.Backtracking()),
        mk.TrustRegionStepper(),
    ],
    ids=["default", "conjugate", "trust"],
)
COMPLEX = [m for m in MANIFOLDS if m.is_complex and isinstance(m.shape[0], int)]
BALL = mk.PoincareBall(3)
CURVED = [m for m in MANIFOLDS if not isinstance(m, mk.Euclidean | mk.ComplexEuclidean)]


@attrs.frozen(eq=False)
class Altered(mk.Criterion):
    """A single `Misfit`, whose value and gradient pass through `alter(x, f, g)`."""

    inner: Misfit
    alter: object

    def evaluate(self, x):
        return mk.Evaluation(*self.alter(x, *self.inner.evaluate(x)[:2]))


@each()
@steppers
@pytest.mark.parametrize("offset", [0.0, 1.0])
def test_an_optimal_start_is_returned_at_once(manifold, stepper, offset):
    criterion, _ = misfit(manifold, offset=offset)

    result = mk.minimize(criterion, manifold, criterion.target, stepper=stepper)

    assert result.converged
    assert result.iterations == 0
    assert criterion.error(result.x) < 1e-14


@each()
@steppers
@pytest.mark.parametrize(("factor", "offset"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_units_never_decide_convergence(manifold, stepper, factor, offset):
    criterion, x0 = misfit(manifold, factor=factor, offset=offset)

    result = mk.minimize(criterion, manifold, x0, stepper=stepper)

    assert result.converged
    assert criterion.error(result.x) < 1e-4


@each()
@steppers
def test_single_precision_converges_in_single_precision(manifold, stepper):
    criterion, x0 = misfit(manifold, model=np.float32(0), offset=1.0)

    result = mk.minimize(criterion, manifold, x0, stepper=stepper)

    assert result.converged
    assert flat(result.x).real.dtype == result.value.dtype == np.float32
    assert criterion.error(result.x) < 1e-3


@each()
@pytest.mark.parametrize("size", [0.1, 1.0])
def test_a_real_start_in_lists_is_brought_onto_the_manifold(manifold, size):
    criterion, x0 = misfit(manifold)
    lists = tree_map(lambda a: (size * a.real).tolist(), x0)

    result = mk.minimize(criterion, manifold, lists, stopping=mk.MaxIterations(0))

    assert violation(manifold, result.x) < 1e-13
    assert flat(result.x).dtype == flat(x0).dtype


@each()
def test_a_start_with_no_nearest_point_is_named(manifold):
    criterion, x0 = misfit(manifold)

    for factor in [np.nan, np.inf, 0.0][
        : 2 + (manifold in CURVED and manifold != BALL)
    ]:
        with np.errstate(all="ignore"):
            bad = factor * x0
        with pytest.raises(ValueError, match="the start is"):
            mk.minimize(criterion, manifold, bad)


@each()
@steppers
def test_one_bad_problem_spoils_no_other(manifold, stepper):
    criterion, x0 = misfit(manifold, (4,), offset=1.0)
    criterion = criterion.aimed_at(scale(np.array([1, 1, np.nan, 1]), criterion.target))
    x0 = scale(np.array([np.nan, 1, 1, 1]), x0)

    result = mk.minimize(criterion, manifold, x0, stepper=stepper)

    failures = [mk.Status.BAD_START, mk.Status.NOT_FINITE]
    assert list(result.status[[0, 2]]) == failures
    assert result.converged[[1, 3]].all()
    rows = np.array([1, 3])
    assert sliced(criterion, rows).error(take(result.x, rows)) < 1e-4


@each()
def test_a_gradient_of_the_wrong_shape_names_both_shapes(manifold):
    inner, x0 = misfit(manifold)
    criterion = Altered(inner, lambda x, f, g: (f, tree_map(lambda a: a[..., None], g)))
    shape = first_array(x0).shape

    with pytest.raises(ValueError, match="shape") as error:
        mk.minimize(criterion, manifold, x0)

    assert str(shape) in str(error.value)
    assert str((*shape, 1)) in str(error.value)


@each()
@steppers
def test_a_gradient_of_the_wrong_sign_stalls(manifold, stepper):
    inner, x0 = misfit(manifold)
    criterion = Altered(inner, lambda x, f, g: (f, -g))

    result = mk.minimize(criterion, manifold, x0, stepper=stepper)

    assert "check_criterion" in str(result.status)
    assert violation(manifold, result.x) < 1e-13


@each()
@steppers
def test_trials_outside_the_domain_are_drawn_back(manifold, stepper):
    inner, x0 = misfit(manifold, away=0.02)
    # A cone with a rounded tip lures long steps over the edge of this level set.
    edge, outside = 1.001 * inner.value(x0), []

    def fenced(x, f, g):
        outside.append(not f < edge)
        root = np.sqrt(f + 1e-6) + (np.nan if outside[-1] else 0)
        return root, 0.5 / root * g

    result = mk.minimize(Altered(inner, fenced), manifold, x0, stepper=stepper)

    assert any(outside)
    assert result.converged
    assert inner.error(result.x) < 1e-4


@each(COMPLEX)
@steppers
def test_a_real_start_and_a_complex_typed_value_reach_a_complex_optimum(
    manifold, stepper
):
    inner, _ = misfit(manifold)
    criterion = Altered(inner, lambda x, f, g: (f + 0j, g))

    result = mk.minimize(criterion, manifold, inner.target.real, stepper=stepper)

    assert result.value.dtype == np.float64
    assert inner.error(result.x) < 1e-4


@each(COMPLEX)
@pytest.mark.parametrize(
    ("spoil", "cause"), [(np.conj, "conjugate"), (lambda g: g / 2, "factor")]
)
def test_the_check_names_a_faulty_gradient(manifold, spoil, cause):
    inner, _ = misfit(manifold)

    report = mk.check_criterion(Altered(inner, lambda x, f, g: (f, spoil(g))), manifold)

    assert not report.ok
    assert cause in report.cause


@each([m for m in MANIFOLDS if not m.is_complex])
def test_complex_data_on_a_real_manifold_are_refused(manifold):
    inner, x0 = misfit(manifold)

    with pytest.raises(ValueError, match="use a complex manifold"):
        mk.minimize(
            inner.aimed_at(inner.target + tree_map(lambda a: 0.3j + 0 * a, x0)),
            manifold,
            x0,
        )


@each(COMPLEX)
def test_the_inner_product_conjugates(manifold):
    x = manifold.random_point(0)
    v = tangent(manifold, x)

    product = manifold.inner(x, v, v)

    assert not is_complex(product)
    assert_allclose(product, 1)


@pytest.mark.parametrize(
    ("manifold", "kind"),
    [(m, mk.RetractionStepper) for m in CURVED]
    + [(m, mk.GeodesicStepper) for m in offering("exp") if m in CURVED],
    ids=repr,
)
def test_fixed_steps_do_not_drift(manifold, kind):
    inner, x0 = misfit(manifold)

    def pulled(x, f, g):
        # A pull along x, which projection removes, amplifies any drift.
        return f, g + 20 * x if traits_of(manifold).embedded and type(
            x
        ) is np.ndarray else g

    stepper = kind(mk.SteepestDirection(), mk.FixedStep(0.1))
    stopping = mk.GradientTolerance(absolute=0) | mk.MaxIterations(150)

    result = mk.minimize(
        Altered(inner, pulled), manifold, x0, stepper=stepper, stopping=stopping
    )

    assert violation(manifold, result.x) < 1e-14


@each()
@steppers
def test_one_iteration_records_both_ends_and_shares_nothing(manifold, stepper):
    criterion, x0 = misfit(manifold)
    kept = copy.deepcopy((criterion.target, x0))
    solver = pickle.loads(
        pickle.dumps(mk.Solver(stepper, mk.MaxIterations(1), history=True))
    )

    result = pickle.loads(pickle.dumps(solver.minimize(criterion, manifold, x0)))

    value, gradient, _ = criterion.evaluate(result.x)
    norm = manifold.norm(result.x, manifold.convert_gradient(result.x, gradient))
    assert_allclose(result.history.value, [criterion.value(x0), value])
    assert_allclose([result.gradient_norm, result.history.gradient_norm[1]], norm)
    assert_array_equal(flat((criterion.target, x0)), flat(kept))


@each()
def test_one_seed_gives_one_answer_that_shares_no_memory(manifold):
    criterion, x0 = misfit(manifold)

    first, second = (mk.minimize(criterion, manifold, rng=3) for _ in range(2))
    unmoved = mk.minimize(criterion, manifold, x0, stopping=mk.MaxIterations(0))

    assert_array_equal(flat(first.x), flat(second.x))
    assert not flat(
        tree_map(lambda *a: np.array(np.shares_memory(*a)), unmoved.x, x0)
    ).any()
