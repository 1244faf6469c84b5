import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit import recovery
from manifoldkit.recovery import watch
from tests.support.recovery import picture, ratings, sampled_transform, some_of


def each_method():
    """Yield a solve, with its residual, for each way of taking steps."""
    rng = np.random.default_rng(0)
    a = 3 * rng.normal(size=(90, 120)) * np.logspace(0, 2, 90)[:, None]
    y = a @ (rng.normal(size=(10, 2)) @ rng.normal(size=(2, 12))).ravel()

    def residual(x):
        return norm(a @ x.ravel() - y)

    yield lambda **o: recovery.minimize_l1(a, y, **o), residual
    yield lambda **o: recovery.minimize_nuclear_norm(a, y, (10, 12), **o), residual
    yield lambda **o: recovery.minimize_nuclear_norm(a, y, (10, 12), 99, **o), residual
    kept = some_of(256, 0.3)
    fast = sampled_transform("inverse DCT", (16, 16), kept)
    pixels = rng.uniform(size=kept.size)
    yield (
        lambda **o: recovery.minimize_l1(fast, pixels, **o),
        lambda x: norm(fast @ x - pixels),
    )
    expander = recovery.RankExpander.gaussian(30, 15, 3, rng=rng)
    factor = rng.normal(size=(30, 3))
    z = expander(factor @ factor.T) + np.eye(15)
    yield (
        lambda **o: recovery.recover_psd(expander, z, 3, **o),
        lambda x: norm(expander(x) - z),
    )


@pytest.fixture(params=list(each_method()))
def method(request):
    return request.param


def test_callbacks_see_each_step_in_the_users_units(method):
    solve, residual = method
    seen, values = [], []

    def look(progress):
        seen.append(progress)
        progress.x[:] = np.nan
        values.append(progress.value)

    watched = solve(callbacks=look, stopping=mk.MaxIterations(45))
    kept = []
    plain = solve(callbacks=kept.append, stopping=mk.MaxIterations(45))

    assert [progress.iteration for progress in seen] == list(range(len(seen)))
    assert len(seen) > 20
    assert_allclose(watched.x, plain.x)
    for progress, value in zip(kept, values, strict=True):
        x = progress.x
        assert_allclose(value, norm(x, "nuc" if x.ndim == 2 else 1))
        assert_allclose(progress.residual, residual(x), 1e-6, 1e-9 * residual(0 * x))


@pytest.mark.parametrize(
    ("rule", "status"),
    [
        (mk.MaxIterations(20), mk.Status.MAX_ITERATIONS),
        (mk.StopWhen(lambda now: now.iteration == 20), mk.Status.STOPPED),
    ],
)
def test_a_stopped_recovery_returns_a_useful_answer(method, rule, status):
    solve, residual = method
    steps = []

    result = solve(stopping=rule, callbacks=[steps.append])

    assert (result.status, result.certified, result.converged) == (status, False, False)
    assert len(steps) == 21
    assert_allclose(result.residual, residual(result.x))
    assert result.residual < 0.6 * residual(0 * result.x)
    if hasattr(result, "dual"):
        assert 0 < result.lower_bound <= solve().value


def test_no_time_leaves_the_start(method):
    result = method[0](stopping=mk.MaxTime(0))

    assert result.status is mk.Status.MAX_TIME
    assert np.isfinite(result.x).all()


def test_more_steps_give_a_better_answer(rng):
    photograph = picture("china", 48)
    table = np.where(rng.random(photograph.shape) < 0.5, photograph, np.nan)
    optimum = recovery.complete_matrix(table).x

    errors = [
        norm(recovery.complete_matrix(table, stopping=mk.MaxIterations(n)).x - optimum)
        for n in (5, 15, 40, 80)
    ]

    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-3 * norm(optimum)


def test_only_an_answer_that_interpolates_is_stopped_by_default(monkeypatch, rng):
    monkeypatch.setattr(watch, "_SATURATED_SECONDS", 0)
    stars, known = ratings(40, 60, 900)
    noisy = np.where(known, stars, np.nan)
    exact = np.outer(*rng.normal(size=(2, 40)))
    exact[rng.random(exact.shape) < 0.5] = np.nan

    stopped = recovery.complete_matrix(noisy)

    assert stopped.status is mk.Status.MAX_TIME
    assert "raise epsilon" in stopped.reason
    assert recovery.complete_matrix(noisy, stopping=mk.MaxTime(600)).certified
    assert recovery.complete_matrix(exact).certified


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stopping": mk.GradientTolerance()}, "judged by its certificate"),
        ({"stopping": 10}, "stopping must be a StoppingRule"),
        ({"callbacks": 10}, "callbacks must be a function"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        recovery.complete_matrix([[1, None]], **options)
