import json
import signal
import socket

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit import cluster
from manifoldkit.cli import ledger, main, precode
from manifoldkit.cli import quotient_command as quotient
from manifoldkit.cli.experiment import paper_problem
from manifoldkit.precoding import design_precoders

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

A, B = np.stack([paper_problem(seed) for seed in range(24)], axis=1)
HERE = {"scheduler": "synchronous"}


@pytest.fixture(scope="module")
def expected():
    return mk.maximize_quotient(A, B, 5, 2)


@pytest.fixture(scope="module")
def running_cluster():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=50,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def client(running_cluster):
    running_cluster.wait_for_workers(2, timeout=60)
    return running_cluster


def test_nothing_is_solved_until_asked_and_each_block_once(expected):
    read = []

    def spy(block):
        read.append(len(block))
        return block

    lazy_a = da.from_array(A, chunks=(10, 8, 8)).map_blocks(spy, meta=A[:0])
    lazy = mk.maximize_quotient(lazy_a, B, 5, 2)
    assert "x (24, 8, 5)" in repr(lazy)
    assert lazy.value.chunks == ((10, 10, 4),)
    assert read == []
    result = lazy.compute(**HERE)
    assert sorted(read) == [4, 10, 10]
    assert_allclose(result.value, expected.value, atol=1e-9)
    assert_array_equal(result.upper_bound, expected.upper_bound)
    assert result.status[0] is mk.Status.CONVERGED
    assert "24 converged" in repr(result)


def test_any_chunks_broadcasting_and_precision():
    a, b = A[:6].reshape(2, 3, 8, 8).astype("c8"), B[:3].astype("c8")
    lazy = mk.maximize_quotient(
        da.from_array(a, (1, 2, 3, 5)), da.from_array(b, 1), 5, 2
    )
    result = lazy.persist(**HERE).compute(**HERE)
    assert result.x.dtype == lazy.x.dtype == np.complex64
    assert_allclose(result.value, mk.maximize_quotient(a, b, 5, 2).value, atol=1e-3)


def test_one_problem_and_a_shared_matrix(expected):
    one = mk.maximize_quotient(da.from_array(A[0]), B[0], 5, 2).compute(**HERE)
    assert one.value == pytest.approx(expected.value[0])
    assert "converged" in repr(one)
    shared = mk.maximize_quotient(A[0].tolist(), da.from_array(B[:3], (1, 8, 8)), 5, 2)
    assert shared.value.compute(**HERE)[0] == pytest.approx(expected.value[0])


def test_a_bad_problem_alone_in_its_block_gets_a_status():
    a = da.from_array(np.stack([A[0], -A[1]]), chunks=(1, 8, 8))
    status = mk.maximize_quotient(a, B[:2], 5, 2).status.compute(**HERE)
    assert list(status) == [mk.Status.CONVERGED, mk.Status.A_NOT_POSITIVE_DEFINITE]


@pytest.mark.parametrize(
    ("b", "options", "cause"),
    [
        (B, {"p": 9}, "p"),
        (B, {"p": 5, "beta": 0.5}, "beta"),
        (B[:5], {"p": 5}, "batches of A and B differ"),
        (B[0, 0], {"p": 5}, "B needs 2 axes"),
        (B, {"p": 5, "history": True}, "history"),
        (B, {"p": 5, "progress": True}, "ProgressBar"),
    ],
)
def test_bad_arguments_raise_at_once(b, options, cause):
    with pytest.raises(ValueError, match=cause):
        mk.maximize_quotient(da.from_array(A), b, **options)


def test_callbacks_and_printing_see_only_the_users_problems(capsys):
    seen = []
    lazy = mk.maximize_quotient(
        da.from_array(A), B, 5, 2, callbacks=seen.append, verbose=True
    )
    assert (seen, capsys.readouterr().out) == ([], "")
    lazy.compute(**HERE)
    assert seen
    assert "gradient norm" in capsys.readouterr().out


def test_a_generator_gives_every_compute_the_starts_of_the_plain_call():
    def solve(A):
        rng, stopping = np.random.default_rng(1), mk.MaxIterations(0)
        return mk.maximize_quotient(A, B, 5, 2, starts=30, rng=rng, stopping=stopping)

    lazy = solve(da.from_array(A, chunks=(8, 8, 8)))
    for _ in range(2):
        assert_allclose(lazy.compute(**HERE).value, solve(A).value)


def test_an_exception_does_not_offer_a_block_as_the_batch(monkeypatch):
    def solve(A):
        def stop_in_the_second_chunk(progress):
            starts.append(progress.iteration == 0)
            if sum(starts) > 1:
                raise KeyError

        starts, settings = [], {"n_jobs": 1, "stopping": mk.MaxIterations(1)}
        return mk.maximize_quotient(
            A, B, 8, 2, callbacks=stop_in_the_second_chunk, **settings
        )

    monkeypatch.setattr("manifoldkit.solver.chunks.CHUNK_ENTRIES", 4 * 64)
    with pytest.raises(KeyError) as plain:
        solve(A)
    assert plain.value.result is not None
    with pytest.raises(KeyError) as lazy:
        solve(da.from_array(A, chunks=(12, 8, 8))).compute(**HERE)
    assert lazy.value.result is None
    assert not getattr(lazy.value, "__notes__", [])


def test_precoders_on_the_cluster(client):
    channels = A[:6, :4, :4].reshape(6, 2, 2, 4)
    lazy = design_precoders(da.from_array(channels, chunks=2), [2, 1], 100.0, [1, 2])
    assert lazy.precoders.shape == (6, 4, 3)
    expected = design_precoders(channels, [2, 1], 100.0, [1, 2])
    assert_allclose(lazy.compute(scheduler=client).rates, expected.rates, atol=1e-6)


def dying_once(folder, function):
    """Wrap `function` so that a worker's process ends in the run's fourth call."""

    def call(*arguments, **options):
        import os

        for turn in range(4):
            try:
                os.mkdir(folder / str(turn))
            except FileExistsError:
                continue
            if turn == 3:
                os._exit(1)
            break
        return function(*arguments, **options)

    return call


def test_no_problem_is_lost_with_a_worker(client, expected, tmp_path):
    lazy_a = da.from_array(A, chunks=(3, 8, 8))
    lazy_a = lazy_a.map_blocks(dying_once(tmp_path, np.copy), meta=A[:0])
    before = set(client.nthreads())
    result = mk.maximize_quotient(lazy_a, B, 5, 2).compute(scheduler=client)
    assert len(before - set(client.nthreads())) == 1
    assert_allclose(result.value, expected.value, atol=1e-9)


def run_command(tmp_path, address):
    np.savez(tmp_path / "in.npz", A=A, B=B)
    line = f"--streams 5 --beta 2 --json --scheduler {address}".split()
    with pytest.raises(SystemExit) as ended:
        main(["quotient", str(tmp_path / "in.npz"), *line])
    return ended.value.code or 0


def test_the_command_loses_no_problem_with_a_worker(
    client, expected, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(quotient, "BLOCK_NUMBERS", 4 * 64)
    monkeypatch.setattr(quotient, "_solve", dying_once(tmp_path, solve_remotely()))
    before = set(client.nthreads())
    assert run_command(tmp_path, client.scheduler.address) == 0
    assert len(before - set(client.nthreads())) == 1
    assert_allclose(json.loads(capsys.readouterr().out)["value"], expected.value)


@pytest.mark.parametrize("place", ["--scheduler {}", "--device cpu"])
def test_a_sweep_is_resumed_elsewhere(place, client, tmp_path, monkeypatch):
    if "device" in place:
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(precode, "BLOCK_NUMBERS", 4 * 16)
    np.save("H.npy", A[:6, :4, :4].reshape(3, 2, 2, 2, 4))
    place = place.format(client.scheduler.address)

    def run(options):
        line = "precode H.npy --streams 1 --snr 0,10 --power-axis -1 --normalize"
        with pytest.raises(SystemExit) as ended:
            main(f"{line} {options}".split())
        return ended.value.code

    with monkeypatch.context() as patch:
        patch.setattr(
            ledger.Ledger, "save_if_due", lambda _: signal.raise_signal(signal.SIGINT)
        )
        assert run(f"--out part.npz {place}") == 130
    assert 0 < np.load("part.npz")["converged"].sum() < 12
    assert run(f"--out part.npz --resume {place}") == run("--out whole.npz") == 0
    for name in ("rates", "zero_forcing_rates"):
        assert_allclose(
            np.load("part.npz")[name], np.load("whole.npz")[name], atol=1e-6
        )


def solve_remotely():
    def solve(*arguments, **options):
        from manifoldkit.cli.quotient_command import (
            _solve,  # the worker's own, unpatched
        )

        return _solve(*arguments, **options)

    return solve


def test_an_address_without_a_scheduler_gets_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        assert run_command(tmp_path, address) == 2
    assert f"no Dask scheduler at {address}" in capsys.readouterr().err


def test_blocks_of_unknown_size_are_named():
    chosen = da.from_array(A)[da.arange(len(A)) > 2]
    with pytest.raises(ValueError, match=r"A has blocks .* compute_chunk_sizes"):
        mk.maximize_quotient(chosen, B[0], 5)
