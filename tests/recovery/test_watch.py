import inspect
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.linalg import norm
from numpy.testing import assert_allclose, assert_array_equal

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


def test_the_history_and_the_printed_rows_are_what_callbacks_see(method, capsys):
    seen, short = [], mk.MaxIterations(12)

    history = method[0](
        callbacks=seen.append, stopping=short, history=True, verbose=True
    ).history

    printed = np.loadtxt(capsys.readouterr().out.splitlines(), skiprows=1)
    rows = [(now.iteration, now.value, now.residual, now.seconds) for now in seen]
    assert_allclose(np.c_[np.arange(13), *history], rows)
    assert_allclose(printed, rows, 0.01, 1e-3)
    assert method[0](stopping=short).history is None
    assert not capsys.readouterr().out


def test_a_hermitian_fit_follows_the_stepper_the_seed_and_the_starts(rng):
    expander = recovery.RankExpander.gaussian(30, 15, 3, rng=rng)
    factor = rng.normal(size=(30, 3))
    y = expander(factor @ factor.T) + np.eye(15)

    def course(**options):
        result = recovery.recover_psd(expander, y, 3, history=True, **options)
        assert result.converged
        assert_allclose(result.residual, usual.residual, 1e-6)
        return list(result.history.value)

    usual = recovery.recover_psd(expander, y, 3)
    one = course(starts=1)

    assert course(starts=1, rng=0) == one != course(starts=1, rng=1)
    assert course(starts=1, stepper=mk.TrustRegionStepper()) != one
    assert len(one) < len(course()) < len(course(starts=10))
    for name in ("starts", "stepper", "rng"):
        with pytest.raises((TypeError, ValueError), match=name):
            recovery.recover_psd(expander, 0 * y, **{name: -1})


def test_help_shows_the_options_that_are_taken():
    shared = ["stopping", "callbacks", "history", "verbose"]
    convex, fitted = (
        inspect.signature(function).parameters
        for function in (recovery.minimize_l1, recovery.recover_hermitian)
    )

    assert list(convex) == ["operator", "y", "epsilon", "tol", *shared]
    assert {*fitted} == {"operators", "Y", "rank", "stepper", "rng", "starts", *shared}


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_arrays_of_other_libraries_are_taken(library, rng):
    xp = pytest.importorskip(library)
    x = np.outer(*rng.uniform(1, 2, (2, 20))).astype(np.float32)
    given = xp.asarray(np.where(rng.random(x.shape) < 0.6, x, np.nan))

    result = recovery.complete_matrix(given, history=True)

    assert result.certified
    assert_allclose(result.x, x, atol=1e-2)
    assert_allclose(result.entries([1], [2]), x[1, 2], atol=1e-2)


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
    monkeypatch.setattr(watch, "_SATURATED_WORK", 10 * 40 * 40 * 60)
    stars, known = ratings(40, 60, 900)
    noisy = np.where(known, stars, np.nan)
    exact = np.outer(*rng.normal(size=(2, 40)))
    exact[rng.random(exact.shape) < 0.5] = np.nan

    stopped = recovery.complete_matrix(noisy)
    hours = itertools.count(0, 3600)
    monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda: next(hours)))

    assert_array_equal(recovery.complete_matrix(noisy).x, stopped.x)
    assert stopped.status is mk.Status.MAX_ITERATIONS
    assert "raise epsilon" in stopped.reason
    assert recovery.complete_matrix(noisy, stopping=mk.MaxIterations(9999)).certified
    assert recovery.complete_matrix(exact).certified


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"stopping": mk.GradientTolerance()}, "judged by its certificate"),
        ({"stopping": 10}, "stopping must be a StoppingRule"),
        ({"callbacks": 10}, "callbacks must be a function"),
        ({"starts": 5}, "takes no starts: the problem is convex"),
        ({"rng": 5}, "takes no rng: the problem is convex"),
        ({"stepper": mk.TrustRegionStepper()}, "takes no stepper: it changes method"),
        ({"n_jobs": 2}, "takes no n_jobs: it solves one problem"),
        ({"progress": True}, "verbose=True prints"),
        ({"histroy": True}, "did you mean 'history'"),
    ],
)
def test_bad_options_are_named(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        recovery.complete_matrix([[1, None]], **options)
