"""The solver on R(x) = xᵀ diag(1, 2, 3) x, and on other problems with known answers."""

import pickle

import attrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit.solver import chunks

C = np.diag([1.0, 2.0, 3.0])
H = np.array([[2, 1j], [-1j, 2]])
U = np.ones(3) / np.sqrt(3)
SPHERE = mk.RealHypersphere(3)


def rayleigh(factor=1.0, offset=0.0, matrix=C):
    return mk.Criterion.from_functions(
        value=lambda x: factor * (x.conj() @ matrix @ x) + offset,
        gradient=lambda x: 2 * factor * matrix @ x,
    )


@attrs.frozen(eq=False)
class Variance(mk.Criterion):
    covariance: np.ndarray = mk.batched(core_ndim=2)

    def evaluate(self, x):
        cx = self.covariance @ x
        return mk.Evaluation(mk.real_inner(x, cx), 2 * cx)


def covariances(*batch):
    samples = np.random.default_rng(0).normal(size=(*batch, 4, 20))
    return samples @ samples.mT


@pytest.mark.parametrize("offset", [0, -1])
def test_an_optimal_start_is_returned_at_once(offset):
    result = mk.minimize(rayleigh(offset=offset), SPHERE, [1, 0, 0])
    assert (result.iterations, result.status) == (0, mk.Status.CONVERGED)
    assert_array_equal(result.x, [1, 0, 0])


@pytest.mark.parametrize(
    ("factor", "offset"),
    [(1e-8, 0), (1e8, 0), (1, 1e6), (1, -1), (1e-100, 0), (1e100, 0)],
)
def test_units_never_decide_convergence(factor, offset):
    result = mk.minimize(rayleigh(factor, offset), SPHERE, U)
    assert result.converged
    assert_allclose(abs(result.x), [1, 0, 0], atol=1e-6)


def test_a_solution_is_still_converged_as_a_start():
    matrix = covariances()
    matrix -= np.linalg.eigvalsh(matrix)[0] * np.eye(4)
    criterion, sphere = rayleigh(matrix=matrix), mk.RealHypersphere(4)
    assert mk.minimize(criterion, sphere, np.linalg.eigh(matrix)[1][:, 0]).converged
    assert mk.minimize(criterion, sphere, mk.minimize(criterion, sphere).x).converged


@pytest.mark.parametrize("stiffness", [1e6, 1e8, 1e9, 1e10, 1e12])
def test_one_stiff_direction_does_not_hide_the_others(stiffness):
    result = mk.minimize(rayleigh(matrix=np.diag([1, 2, stiffness])), SPHERE, U)
    assert result.converged
    assert_allclose(result.value, 1, atol=1e-6)


def test_a_far_start_does_not_loosen_the_tolerance():
    criterion = mk.Criterion.from_functions(
        lambda x: np.cosh(x - 1).sum(), lambda x: np.sinh(x - 1)
    )
    result = mk.minimize(criterion, mk.Euclidean(2), [40.0, -3.0])
    assert result.converged
    assert_allclose(result.x, 1, atol=1e-3)


def test_a_kink_is_not_called_converged():
    criterion = mk.Criterion.from_functions(
        lambda x: abs(x - 0.3).sum(), lambda x: np.where(x > 0.3, 1.0, -1.0)
    )
    assert not mk.minimize(criterion, mk.Euclidean(2), [1.0, 2.0]).converged


def test_single_precision_is_kept_and_converges():
    result = mk.minimize(rayleigh(matrix=C.astype("f4")), SPHERE, U.astype("f4"))
    assert result.x.dtype == result.value.dtype == np.float32
    assert result.converged
    assert_allclose(abs(result.x), [1, 0, 0], atol=1e-4)


@pytest.mark.parametrize("start", [[1, 1, 0], [0.1] * 3, [1e-200] * 3, [1e200] * 3])
def test_the_start_is_brought_onto_the_sphere(start):
    assert_allclose(mk.minimize(rayleigh(), SPHERE, start).value, 1)


@pytest.mark.parametrize(
    "start", [[0, 0, 0], [np.nan, 1, 0], [np.inf, 1, 0], [1, 0], "abc"]
)
def test_a_bad_start_is_named(start):
    with pytest.raises((ValueError, TypeError), match="start"):
        mk.minimize(rayleigh(), SPHERE, start)


def test_a_bad_start_spoils_no_other():
    result = mk.minimize(rayleigh(), SPHERE, [U, [0, 0, 0], U])
    assert_array_equal(result.status == mk.Status.BAD_START, [False, True, False])
    assert_allclose(result.value, [1, np.nan, 1])


def test_a_gradient_of_the_wrong_shape_names_both_shapes():
    criterion = mk.Criterion.from_functions(lambda x: x @ x, lambda x: x[:, None])
    with pytest.raises(ValueError, match=r"\(3, 1\).*\(3,\)"):
        mk.minimize(criterion, SPHERE, U)


def test_a_real_start_reaches_a_complex_optimum():
    result = mk.minimize(rayleigh(matrix=H), mk.ComplexHypersphere(2), [1, 0])
    assert_allclose(result.value, 1)
    assert np.isrealobj(result.value)


def test_complex_data_on_a_real_sphere_is_refused():
    with pytest.raises(ValueError, match="ComplexHypersphere"):
        mk.minimize(rayleigh(matrix=H), mk.RealHypersphere(2), [1, 1])


def test_a_value_that_is_truly_complex_is_refused():
    criterion = mk.Criterion.from_functions(lambda x: x @ x, lambda x: 2 * x)
    with pytest.raises(ValueError, match="conjugate"):
        mk.minimize(criterion, mk.ComplexHypersphere(2), [1 + 1j, 0])


def test_history_holds_the_start_and_the_end():
    solver = mk.Solver(stopping=mk.MaxIterations(1), history=True)
    result = solver.maximize(rayleigh(), SPHERE, U)
    assert result.status == mk.Status.MAX_ITERATIONS
    assert_allclose(result.history.value, [2, result.value])
    gradient = SPHERE.project(result.x, 2 * C @ result.x)
    assert_allclose(result.gradient_norm, np.linalg.norm(gradient))
    assert_allclose(result.history.gradient_norm[-1], result.gradient_norm)


def test_inputs_stay_unchanged_and_everything_pickles():
    covariance, start = covariances(), np.array([[1.0], [0], [0], [0]])
    covariance.flags.writeable = start.flags.writeable = False
    parts = mk.Solver(history=True), Variance(covariance), mk.RealHypersphere(4, 1)
    solver, criterion, sphere = pickle.loads(pickle.dumps(parts))
    result = pickle.loads(pickle.dumps(solver.maximize(criterion, sphere, start)))
    assert result.status is mk.Status.CONVERGED
    assert_array_equal(result.x, parts[0].maximize(*parts[1:], start).x)
    idle = mk.maximize(*parts[1:], start, stopping=mk.MaxIterations(0))
    assert not np.shares_memory(idle.x, start)


def test_one_seed_gives_one_answer():
    first, again, other = (mk.minimize(rayleigh(), SPHERE, rng=s).x for s in (3, 3, 4))
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("batch", [(), (0,), (1,), (4,), (2, 3)])
@pytest.mark.parametrize("starts", [1, 3])
def test_each_problem_finds_its_top_eigenvalue(batch, starts):
    covariance = covariances(*batch)
    sphere = mk.RealHypersphere(4, 1)
    result = mk.maximize(Variance(covariance), sphere, starts=starts, history=True)
    assert result.x.shape == (*batch, 4, 1)
    assert np.shape(result.status) == np.shape(result.converged) == batch
    assert_allclose(result.value, np.linalg.eigvalsh(covariance)[..., -1])
    assert_array_equal(result.history.value[-1], result.value)
    assert str(result).startswith("Result")


def test_a_batch_gives_what_its_problems_give_alone():
    covariance, sphere = covariances(3, 1), mk.RealHypersphere(4, 1)
    starts = sphere.random_point(1, (2,))
    result = mk.maximize(Variance(covariance), sphere, starts)
    for i, j in np.ndindex(3, 2):
        alone = mk.maximize(Variance(covariance[i, 0]), sphere, starts[j])
        assert alone.iterations == result.iterations[i, j]
        assert_allclose(alone.x, result.x[i, j], atol=1e-12)


def test_chunks_and_cores_do_not_change_the_answers(monkeypatch):
    problem = Variance(covariances(50)), mk.RealHypersphere(4, 1)
    whole = mk.maximize(*problem, starts=2, history=True)
    monkeypatch.setattr(chunks, "CHUNK_ENTRIES", 56)
    for n_jobs in (1, 2, None):
        split = mk.maximize(*problem, starts=2, history=True, n_jobs=n_jobs)
        assert_array_equal(split.x, whole.x)
        assert_array_equal(split.history.value, whole.history.value)


def test_many_starts_escape_a_local_minimum():
    tilted = mk.Criterion.from_functions(
        lambda x: 0.1 * x[0] - x[0] ** 2, lambda x: np.array([0.1 - 2 * x[0], 0, 0])
    )
    assert_allclose(mk.minimize(tilted, SPHERE, U).value, -0.9)
    assert_allclose(mk.minimize(tilted, SPHERE, U, starts=8).value, -1.1)


def test_callbacks_see_each_running_problem():
    seen = []
    result = mk.maximize(
        Variance(covariances(5)), mk.RealHypersphere(4, 1), callbacks=seen.append
    )
    for i in range(5):
        own = [p.value[p.index == i].item() for p in seen if i in p.index]
        assert len(own) == result.iterations[i] + 1
        assert own[-1] == result.value[i]


@pytest.mark.parametrize(
    ("rule", "status", "iterations"),
    [
        (mk.MaxIterations(2), "MAX_ITERATIONS", 2),
        (mk.MaxTime(0), "MAX_TIME", 0),
        (mk.ValueChange(absolute=10), "VALUE_SETTLED", 1),
        (mk.GradientTolerance(absolute=10), "CONVERGED", 0),
        (mk.StopWhen(lambda p: p.value < 1.999), "STOPPED", 1),
        (mk.MaxIterations(3) | mk.ValueChange(absolute=10), "VALUE_SETTLED", 1),
        (mk.MaxIterations(3) & mk.ValueChange(absolute=10), "MAX_ITERATIONS", 3),
    ],
)
@pytest.mark.parametrize("start", [U, [U, U]])
def test_stopping_rules_report_themselves(rule, status, iterations, start):
    result = mk.minimize(rayleigh(), SPHERE, start, stopping=rule)
    assert np.all(result.status == mk.Status[status])
    assert np.all(result.iterations == iterations)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: mk.Solver(mk.GeodesicStepper), "call it"),
        (lambda: mk.Solver(stopping=5), "stopping must be a StoppingRule"),
        (lambda: mk.GeodesicStepper(mk.Wolfe()), "direction must be a Direction"),
        (lambda: mk.minimize(SPHERE, rayleigh()), "criterion must be a Criterion"),
        (lambda: mk.minimize(rayleigh(), SPHERE, n_jobs=0), "n_jobs"),
        (lambda: mk.RealHypersphere(3, alpha=0), "alpha must be above 0"),
        (lambda: mk.FixedStep(float("nan")), "step must be"),
        (lambda: mk.LBFGS(2.5), "memory must be a whole number"),
    ],
)
def test_misuse_names_the_argument(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_criterion_may_return_a_plain_pair():
    class Rayleigh(mk.Criterion):
        def evaluate(self, x):
            return x @ C @ x, 2 * C @ x

    assert_allclose(mk.minimize(Rayleigh(), SPHERE).value, 1)
