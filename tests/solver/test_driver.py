"""Long batches: their workers, their progress, and what an interruption leaves."""

import _thread
import threading
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose

import manifoldkit as mk
from manifoldkit._support import progress_bar
from manifoldkit.solver import chunks
from tests.support.quotients import paper_family

A, B = paper_family(np.random.default_rng(0), 60)
EXPECTED = mk.maximize_quotient(A, B, 5)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_ENTRIES", 5 * 40)


def assert_holds_what_was_finished(result, expected):
    done = result.status != mk.Status.NOT_RUN
    assert 0 < done.sum() < done.size
    assert result.converged[done].all()
    assert_allclose(result.x[done], expected.x[done], atol=1e-12)
    assert np.isnan(result.value[~done]).all()


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_a_callbacks_exception_carries_the_finished_problems(n_jobs):
    def watch(progress):
        if 42 in progress.index:
            raise RuntimeError("enough")

    with pytest.raises(RuntimeError, match="enough") as caught:
        mk.maximize_quotient(A, B, 5, callbacks=watch, n_jobs=n_jobs, history=True)
    assert_holds_what_was_finished(caught.value.result, EXPECTED)
    assert "were finished" in caught.value.__notes__[0]


def test_problems_that_finished_early_in_a_chunk_are_kept():
    d = np.arange(1.0, 7)
    criterion = mk.from_functions(lambda x: x @ (d * x), lambda x: 2 * d * x)
    problem = (
        criterion,
        mk.RealHypersphere(6),
        mk.RealHypersphere(6).random_point(0, (4, 5)),
    )

    def watch(progress):
        if len(progress.index) < 10:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        mk.minimize(*problem, callbacks=watch)
    assert_holds_what_was_finished(caught.value.result, mk.minimize(*problem))


@pytest.mark.usefixtures("small_chunks")
def test_ctrl_c_stops_every_worker_within_a_step():
    calls, once = [], threading.Lock()

    def watch(progress):
        calls.append(threading.get_ident())
        time.sleep(0.02)
        if once.acquire(blocking=False):
            _thread.interrupt_main()

    endless = {"stopping": mk.GradientTolerance(absolute=0) & mk.MaxIterations(10**4)}
    threads = threading.active_count()
    with pytest.raises(KeyboardInterrupt):
        mk.maximize_quotient(
            A,
            B,
            5,
            callbacks=watch,
            n_jobs=2,
            stepper=mk.RetractionStepper(
                mk.SteepestDirection(False), mk.FixedStep(1e-6)
            ),
            **endless,
        )
    assert threading.active_count() == threads
    assert len(calls) < 100


@pytest.mark.usefixtures("small_chunks")
def test_joblibs_configuration_chooses_the_workers(monkeypatch):
    monkeypatch.setattr(joblib._parallel_backends, "cpu_count", lambda: 4)
    assert chunks.plan(60, 40, None, None)[1] == 4
    with joblib.parallel_config(n_jobs=1):
        assert chunks.plan(60, 40, None, None)[1] == 1
        assert chunks.plan(60, 40, None, 2)[1] == 2


@pytest.mark.filterwarnings("ignore:os.fork", "ignore:This process")
@pytest.mark.parametrize("backend", ["multiprocessing", "threading"])
def test_joblibs_backends_give_the_same_answers(backend):
    with joblib.parallel_config(backend):
        result = mk.maximize_quotient(A, B, 5, n_jobs=2)
    assert np.array_equal(result.x, EXPECTED.x)


@pytest.mark.usefixtures("small_chunks")
def test_one_keyword_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress_bar, "FIRST_LINE_SECONDS", 0)
    mk.maximize_quotient(A, B, 5, n_jobs=1)
    assert not capsys.readouterr().err
    mk.maximize_quotient(A, B, 5, n_jobs=1, progress=True)
    assert "5 of 60 solved" in capsys.readouterr().err


@pytest.mark.parametrize("rows", [0, slice(3)])
def test_one_keyword_prints_the_iterations(capsys, rows):
    start = mk.ComplexHypersphere(8, 5, 5).random_point(0)
    result = mk.maximize_quotient(A[rows], B[rows], 5, x0=start, verbose=True)
    header, *lines = capsys.readouterr().out.splitlines()
    assert "gradient norm" in header
    assert len(lines) == np.max(result.iterations) + 1
    last = np.asarray(result.value)[result.iterations == np.max(result.iterations)]
    assert_allclose(float(lines[-1].split()[1]), np.median(last))
