import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from tests.support.spiked import explained, stream

from_samples = mk.Criterion.from_samples
SAMPLES, BEST = stream(2000, 12, 3)
FRAMES = mk.Stiefel(12, 3)


def adam(schedule):
    return mk.RetractionStepper(mk.Adam(), mk.ScheduledStep(schedule))


def misfit(x, A, b):
    r = A @ x - b
    return r @ r / len(r), 2 * r @ A / len(r)


def pca(steps, samples=SAMPLES, **options):
    criterion = from_samples(explained, samples, batch_size=64, core_ndim=2)
    return mk.maximize(criterion, FRAMES, stopping=mk.MaxIterations(steps), **options)


@pytest.mark.parametrize("unit", [1, 1e-9, 1e9])
@pytest.mark.parametrize("stepper", [None, adam(lambda k: 0.2 / (1 + k / 20))])
def test_online_pca_comes_near_and_reports_the_exact_value(stepper, unit):
    result = pca(300, unit * SAMPLES, stepper=stepper)
    assert 0.998 < result.value / unit**2 / BEST < 1
    assert result.status == mk.Status.MAX_ITERATIONS
    value, gradient = explained(result.x, unit * SAMPLES)
    assert_allclose(result.value, value)
    assert_allclose(
        result.gradient_norm, np.linalg.norm(FRAMES.project(result.x, gradient))
    )


def test_each_pass_shows_each_sample_once_in_a_new_order():
    calls = []

    def record(x, rows):
        calls.append(rows.tolist())
        return x @ x + rows.mean(), 2 * x

    criterion = from_samples(record, np.arange(12), batch_size=4)
    mk.minimize(criterion, mk.Euclidean(2), stopping=mk.MaxIterations(6))
    first, second, last = np.reshape(calls[-9:], (3, 12))
    assert sorted(first) == sorted(second) == list(last) == list(range(12))
    assert list(first) != list(second)


def test_the_seed_alone_decides_the_course():
    x0, other = FRAMES.random_point(1), stream(2000, 12, 3, seed=1)[0]
    alone = pca(50, x0=x0, rng=3).x
    assert_array_equal(pca(50, x0=x0, rng=3).x, alone)
    assert not np.allclose(pca(50, x0=x0, rng=4).x, alone)
    batch = pca(50, np.stack([other, np.nan * other, SAMPLES]), x0=x0, rng=3)
    assert batch.status[1] == mk.Status.NOT_FINITE
    assert_allclose(batch.x[2], alone, atol=1e-9)


def test_adam_takes_the_steps_of_torch_in_a_flat_space():
    torch, rng = pytest.importorskip("torch"), np.random.default_rng(0)
    A, b, x0 = rng.normal(size=(9, 4)) * [1, 10, 100, 1], rng.normal(size=9), np.ones(4)
    x = torch.tensor(x0, requires_grad=True)
    peer = torch.optim.Adam([x], lr=0.3, eps=0)
    for _ in range(30):
        x.grad = torch.tensor(misfit(x.detach().numpy(), A, b)[1])
        peer.step()
    options = {"stepper": adam(lambda k: 0.3), "stopping": mk.MaxIterations(30)}
    criterion = mk.from_functions(value_and_gradient=lambda x: misfit(x, A, b))
    assert_allclose(
        mk.minimize(criterion, mk.Euclidean(4), x0, **options).x, x.detach()
    )


def test_adam_moves_each_part_of_a_product_by_the_step():
    spheres = mk.Power(mk.RealHypersphere(3), 2)
    space, weights = mk.Product(spheres, mk.Euclidean(2)), np.array([[1.0], [1e6]])
    criterion = mk.from_functions(
        lambda x: (weights * x[0]).sum() + 1e-3 * x[1] @ x[1],
        lambda x: (weights + 0 * x[0], 2e-3 * x[1]),
    )
    x0 = space.random_point(0)
    options = {"stepper": adam(lambda k: 1e-3), "stopping": mk.MaxIterations(1)}
    x = mk.minimize(criterion, space, x0, **options).x
    assert_allclose(np.linalg.norm(x[0] - x0[0], axis=-1), 1e-3, rtol=1e-5)
    assert_allclose(abs(x[1] - x0[1]), 1e-3)


@pytest.mark.parametrize(
    "stopping", [mk.GradientTolerance(), mk.GradientTolerance(absolute=1e-3)]
)
def test_a_level_minibatch_is_no_convergence(stopping):
    # Only one sample in a hundred has a slope.
    weights = 1.0 * (np.arange(200) < 2)
    criterion = from_samples(
        lambda x, w: (w.mean() * x @ x, 2 * w.mean() * x), weights, batch_size=2
    )
    options = {
        "stepper": adam(lambda k: 1e-3),
        "stopping": stopping | mk.MaxIterations(450),
    }
    result = mk.minimize(criterion, mk.Euclidean(2), [1, 2], **options)
    assert result.status == mk.Status.MAX_ITERATIONS
    assert result.value < 0.05


def test_an_exact_fit_converges_once_all_samples_agree():
    A, truth = np.random.default_rng(0).normal(size=(200, 3)), np.array([1, -2, 3])
    criterion = from_samples(misfit, (A, A @ truth), batch_size=16)
    descent = mk.RetractionStepper(mk.SteepestDirection(), mk.FixedStep(0.1))
    result = mk.minimize(criterion, mk.Euclidean(3), stepper=descent)
    assert result.converged
    assert_allclose(result.x, truth, rtol=1e-7)


@pytest.mark.parametrize("autodiff", [None, "autograd", "torch", "jax"])
def test_the_default_stepper_reaches_a_fit_far_from_its_start(autodiff):
    pytest.importorskip(autodiff or "numpy")
    rng = np.random.default_rng(0)
    A = rng.normal(size=(500, 3))
    b = A @ [100, -200, 50] + 10 * rng.normal(size=500)
    function = (lambda x, A, b: ((A @ x - b) ** 2).mean()) if autodiff else misfit
    criterion = from_samples(function, (A, b), batch_size=50, autodiff=autodiff)
    result = mk.minimize(criterion, mk.Euclidean(3), stopping=mk.MaxIterations(600))
    assert result.value < 1.02 * np.linalg.lstsq(A, b)[1][0] / 500


def test_a_stepper_that_searches_gets_all_the_samples():
    result = pca(200, stepper=mk.RetractionStepper())
    assert result.converged
    assert_allclose(result.value, BEST)
    assert mk.check_criterion(
        from_samples(explained, SAMPLES, batch_size=700), FRAMES
    ).ok


def test_one_bad_sample_is_reported_even_if_no_step_meets_it():
    samples = SAMPLES.copy()
    samples[1234, 0] = np.nan
    for steps in (0, 200):
        with pytest.raises(ValueError, match="not finite"):
            pca(steps, samples)
    assert_allclose(pca(0).value, explained(pca(0).x, SAMPLES)[0])


def test_misuse_is_named():
    with pytest.raises(ValueError, match=r"same number of rows.*\[3, 4\]"):
        from_samples(misfit, (np.ones((3, 2)), np.ones(4)))
    with pytest.raises(ValueError, match="batch_size must be at least 1"):
        from_samples(explained, SAMPLES, batch_size=0)
    with pytest.raises(ValueError, match="step 2 of the schedule must be at least 0"):
        pca(5, stepper=adam(lambda k: 0.1 - 0.06 * k))


def test_sparse_samples_stay_sparse():
    rows = scipy.sparse.random_array((300, 6), density=0.5, rng=0)
    targets, kinds = rows @ np.arange(6.0), set()

    def error(w, inputs, outputs):
        kinds.add(scipy.sparse.issparse(inputs))
        misses = inputs @ w - outputs
        return np.mean(misses**2), 2 * inputs.T @ misses / len(misses)

    def solve(inputs):
        fit = mk.Criterion.from_samples(error, (inputs, targets))
        return mk.minimize(fit, mk.Euclidean(6), stopping=mk.MaxIterations(30)).x

    x = solve(rows)
    assert kinds == {True}
    assert np.allclose(x, solve(rows.toarray()))
