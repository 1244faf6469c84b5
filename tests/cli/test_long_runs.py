import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit.cli import ledger, quotient_command

pytestmark = pytest.mark.usefixtures("blocks_of_four")
SOLVE = "quotient in.npz --streams 5 --beta 2 --jobs 1"
STOP_SIGNALS = [
    getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)
]


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture
def calls(monkeypatch):
    """Run `calls.mishaps[k]` in the solver's k-th call, and list each call's size."""

    class Calls(list):
        mishaps = {}  # noqa: RUF012

    def solve(A, *others, **options):
        calls.mishaps.pop(len(calls), lambda: None)()
        calls.append(len(A))
        return mk.maximize_quotient(A, *others, **options)

    calls = Calls()
    monkeypatch.setattr(quotient_command, "maximize_quotient", solve)
    return calls


def fields(name):
    if name.endswith(".npz"):
        return dict(np.load(name))
    saved = {k: v for k, v in scipy.io.loadmat(name).items() if not k.startswith("__")}
    return saved | {
        "status_names": np.array(["".join(c) for c in saved["status_names"].flat])
    }


def finished(name):
    return np.count_nonzero(fields(name)["status"] != mk.Status.NOT_RUN)


@pytest.mark.parametrize("number", STOP_SIGNALS)
def test_a_signal_saves_the_finished_problems(command, problems, calls, number):
    calls.mishaps[2] = lambda: signal.raise_signal(number)
    status, _, error = command(f"{SOLVE} --out out.npz")
    assert status == 130
    assert "8 of 12 problems; they are in out.npz" in error
    saved = np.load("out.npz")
    names = saved["status_names"][saved["status"]].tolist()
    assert names == ["converged"] * 8 + ["not_run"] * 4
    expected = mk.maximize_quotient(*problems, 5, 2).value
    assert_allclose(saved["value"][:8], expected[:8])
    assert np.isnan(saved["x"][8:]).all()
    assert not saved["converged"][8:].any()


def test_a_failure_saves_them_too(command, problems, calls):
    def run_out_of_memory():
        raise MemoryError

    calls.mishaps[2] = run_out_of_memory
    status, _, error = command(f"{SOLVE} --out out.npz")
    assert (status, finished("out.npz")) == (2, 8)
    assert "out of memory (what was finished is in out.npz" in error


def test_a_second_signal_does_not_break_into_the_save(
    command, problems, calls, monkeypatch
):
    calls.mishaps[1] = press_ctrl_c
    monkeypatch.setattr(os, "fsync", lambda _: press_ctrl_c())
    assert command(f"{SOLVE} --out out.npz")[0] == 130
    assert finished("out.npz") == 4


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGHUP")
def test_nohup_is_respected(command, problems, calls):
    calls.mishaps[1] = lambda: signal.raise_signal(signal.SIGHUP)
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        assert command(SOLVE)[0] == 0
    finally:
        signal.signal(signal.SIGHUP, previous)


@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGHUP")
def test_closing_the_terminal_saves_the_finished_problems(problems):
    script = """
import fcntl, os, sys, termios, time
from manifoldkit.cli import main, quotient_command as command
screen, terminal = os.openpty()
fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
os.dup2(terminal, 1), os.dup2(terminal, 2)
command.BLOCK_NUMBERS, solve, calls = 4 * 64, command.maximize_quotient, []
def solve_until_the_window_closes(*arguments, **options):
    calls.append(None)
    if len(calls) == 3:
        os.close(screen)
        time.sleep(30)
    return solve(*arguments, **options)
command.maximize_quotient = solve_until_the_window_closes
main(sys.argv[1:])
"""
    line = [sys.executable, "-c", script, *SOLVE.split(), "--out", "out.npz"]
    environment = os.environ | {"PYTHONPATH": str(Path(mk.__file__).parents[1])}
    environment.pop("PYTHONUNBUFFERED", None)  # It would hide output left in a buffer.
    ended = subprocess.run(line, start_new_session=True, env=environment)
    assert (ended.returncode, finished("out.npz")) == (130, 8)


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize("batch", [(12,), (2, 6)])
def test_resuming_solves_only_the_rest(command, problems, calls, suffix, batch):
    A, B = (matrices.reshape(*batch, 8, 8) for matrices in problems)
    A.reshape(12, 8, 8)[1] *= -1  # a failed problem is finished too
    np.savez("in.npz", A=A, B=B)
    calls.mishaps.update({1: press_ctrl_c, 2: press_ctrl_c})
    line = f"{SOLVE} --resume --out out{suffix}"
    assert [command(line)[0] for _ in range(4)] == [130, 130, 1, 1]
    assert calls == [4, 4, 4]
    written = os.stat(f"out{suffix}")
    assert "12 solved before" in command(line)[1]
    assert os.stat(f"out{suffix}").st_mtime_ns == written.st_mtime_ns
    command(f"{SOLVE} --out whole{suffix}")
    resumed, whole = fields(f"out{suffix}"), fields(f"whole{suffix}")
    assert resumed.keys() == whole.keys()
    for name, array in whole.items():
        assert_array_equal(resumed[name], array, strict=True)
    assert len(os.listdir()) == 3


def test_a_partial_result_replaces_no_file(command, problems, calls):
    command(f"{SOLVE} --out out.npz")
    complete = Path("out.npz").read_bytes()
    rerun = f"{SOLVE} --alpha 2 --out out.npz"
    calls.mishaps.update({5: press_ctrl_c, 6: press_ctrl_c})
    assert "they are in out.partial.npz" in command(rerun)[2]
    assert "they are in out.partial2.npz" in command(rerun)[2]
    assert Path("out.npz").read_bytes() == complete
    assert (finished("out.partial.npz"), finished("out.partial2.npz")) == (8, 4)
    calls.clear()
    assert command(f"{rerun} --resume")[0] == 0
    assert calls == [4]
    assert_allclose(np.linalg.norm(np.load("out.npz")["x"], axis=(1, 2)) ** 2, 2)
    assert not Path("out.partial.npz").exists()


def test_a_long_run_saves_as_it_goes(command, problems, calls, monkeypatch):
    monkeypatch.setattr(ledger, "SAVE_SECONDS", 0)
    monkeypatch.setattr(ledger, "SAVE_SHARE", np.inf)
    Path("out.npz").write_text("old")
    seen = []
    calls.mishaps[2] = lambda: seen.append(finished("out.partial.npz"))
    assert command(f"{SOLVE} --out out.npz")[0] == 0
    assert (seen, finished("out.npz")) == ([8], 12)
    assert sorted(os.listdir()) == ["in.npz", "out.npz"]


@pytest.mark.parametrize("out", ["out.npz", "out.mat"])
def test_resuming_refuses_other_options_and_inputs(command, problems, calls, out):
    calls.mishaps[1] = press_ctrl_c
    line = f"{SOLVE} --out {out} --resume"
    command(line)
    partial = Path(out).read_bytes()
    assert "with --beta 2, not with --beta 2.5" in command(f"{line} --beta 2.5")[2]
    assert "--seed" in command(f"{line} --seed 1")[2]
    A, B = problems
    np.savez("in.npz", A=A, B=np.concatenate([B[:-1], B[-1:] * (1 + 1e-15)]))
    assert "other inputs" in command(line)[2]
    assert Path(out).read_bytes() == partial
    np.savez_compressed("in.npz", B=B, A=A)  # the numbers count, not the file
    assert command(line)[0] == 0
    assert "--resume needs the --out" in command(f"{SOLVE} --resume")[2]


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
def test_a_result_of_the_first_release_is_resumed(command, data, calls, suffix):
    out = f"out{suffix}"
    shutil.copyfile(data / "formats" / f"result_0.1.0{suffix}", out)
    old = fields(out)
    np.savez("in.npz", A=[np.eye(3), -np.eye(3)], B=np.diag([1.0, 2, 3]))
    line = f"quotient in.npz --beta 2 --out {out} --resume --streams"
    assert "no field x of the shape" in command(f"{line} 1")[2]
    status, _, error = command(f"{line} 2")
    assert (status, calls) == (1, [])
    assert "could not check" in error
    command(f"quotient in.npz --beta 2 --streams 2 --out new{suffix}")
    for name in (out, f"new{suffix}"):
        new = fields(name)
        for key, array in old.items():
            assert (new[key].dtype.kind, new[key].ndim) == (
                array.dtype.kind,
                array.ndim,
            )
        assert_allclose(new["value"], old["value"])
        assert_array_equal(new["status"], old["status"])
        for was, now in zip(
            old["status_names"].flat, new["status_names"].flat, strict=False
        ):
            assert was == now or not was


def test_resuming_tells_sparse_inputs_apart(command):
    def resume(diagonal):
        scipy.io.mmwrite("M.mtx", scipy.sparse.diags_array(diagonal))
        return command("quotient M.mtx M.mtx --streams 1 --beta 2 --resume --out o.npz")

    assert resume([1.0, 2, 3])[0] == 0
    assert "1 solved before" in resume([1.0, 2, 3])[1]
    assert "made from other inputs" in resume([1.0, 2, 4])[2]
