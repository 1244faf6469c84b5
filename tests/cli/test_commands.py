import json
import os
import signal
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit.cli import main
from manifoldkit.cli import quotient_command as quotient
from manifoldkit.cli.experiment import paper_problem

A3 = np.array([[2, 1j, 0], [-1j, 2, 1], [0, 1, 3]])
B3 = np.array([[1, 0, 1j], [0, 2, 0], [-1j, 0, 1]])
SOLVE = "quotient in.npz --streams 5 --beta 2"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; give its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line, *paths):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *map(str, paths)])
        return ended.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def problems(command):
    A, B = np.stack([paper_problem(seed) for seed in range(12)], axis=1)
    np.savez("in.npz", A=A, B=B)
    return A, B


@pytest.fixture
def blocks_of_four(monkeypatch):
    monkeypatch.setattr(quotient, "BLOCK_NUMBERS", 4 * 64)


def log_quotient(A, B, x):
    gram = [np.linalg.slogdet(x.conj().mT @ K @ x)[1] for K in (A, B)]
    return 2 * gram[1] - gram[0]


def test_the_papers_experiment_runs_without_a_file(command):
    status, out, _ = command("quotient")
    assert status == 0
    assert "8x5 complex, beta = 2, alpha = 5, S = 50" in out
    result = json.loads(command("quotient --json")[1])
    paper, ours = result["paper_index"], result["index"]
    assert paper[0] == ours[0] == 0
    assert np.all(np.diff(paper) >= 0)
    assert 0.01 < ours[-1] - paper[-1] < 5
    assert f"{ours[-1]:.3f}" in out


@pytest.mark.parametrize(("p", "expected"), [(1, 1.632408638), (2, 1.720657224)])
def test_two_text_files_give_the_known_maximum(command, p, expected):
    np.savetxt("a.txt", A3)
    np.savetxt("b.csv", B3, delimiter=",")
    line = f"quotient a.txt b.csv --streams {p} --beta 2"
    status, out, _ = command(line + " --json")
    result = json.loads(out)
    assert (status, result["status"]) == (0, "converged")
    assert result["value"] == pytest.approx(expected, abs=1e-9)
    gap = 10 * np.log10(np.exp(result["upper_bound"] - expected))
    assert f"{gap:.3f} dB" in command(line)[1]
    shifted = json.loads(command(f"{line} --json --alpha {3 * p}")[1])
    assert shifted["value"] == pytest.approx(expected + p * np.log(3), abs=1e-8)


def test_a_sparse_pair_from_the_suitesparse_collection(command, data):
    folder = data / "formats"
    line = "quotient --streams 3 --beta 1 --json"
    _, out, _ = command(line, folder / "bcsstk01.mtx", folder / "bcsstm01.mat")
    assert json.loads(out)["value"] == pytest.approx(-11.900194, abs=1e-6)
    status, _, error = command(line, folder / "expected.npy", folder / "expected.npy")
    assert status == 2
    assert "expected.npy: A is not Hermitian" in error


@pytest.mark.usefixtures("blocks_of_four")
@pytest.mark.parametrize("batch", [(12,), (3, 4)])
def test_results_are_saved_in_each_formats_own_axis_order(command, problems, batch):
    A, B = problems[0].reshape(*batch, 8, 8), problems[1][0]
    scipy.io.savemat("in.mat", {"a": np.moveaxis(A, (-2, -1), (0, 1)), "b": B})
    for out in ("out.npz", "out.mat"):
        assert (
            command(f"quotient in.mat --streams 5 --beta 2 --jobs 1 --out {out}")[0]
            == 0
        )
    saved, matlab = np.load("out.npz"), scipy.io.loadmat("out.mat")
    assert_allclose(saved["value"], mk.maximize_quotient(A, B, 5, 2).value, atol=1e-9)
    assert_allclose(log_quotient(A, B, saved["x"]), saved["value"], atol=1e-9)
    assert np.all(saved["status_names"][saved["status"]] == "converged")
    assert_array_equal(np.moveaxis(matlab["x"], (0, 1), (-2, -1)), saved["x"])
    assert_array_equal(matlab["value"], saved["value"].reshape(batch[0], -1))


@pytest.mark.parametrize("dtype", [">f8", "f4", "i2"])
def test_any_number_type_is_solved(command, dtype):
    np.save("a.npy", np.diag([100, 1]).astype(dtype)[None])
    scipy.sparse.save_npz("b.npz", scipy.sparse.csr_array(np.diag([100, 12])))
    _, out, _ = command("quotient a.npy b.npz --streams 1 --beta 2 --json")
    assert_allclose(json.loads(out)["value"], [np.log(144)], rtol=1e-5)


def test_a_failed_problem_is_named_and_the_rest_are_solved(command, problems):
    A, B = problems
    A[7] *= -1
    np.savez("in.npz", A=A, B=B)
    status, out, _ = command(SOLVE + " --plot out.png")
    assert status == 1
    assert "11 converged" in out
    assert "1: A is not positive definite (first at [7]" in out
    result = json.loads(command(SOLVE + " --json")[1])
    assert result["value"][7] is None
    assert result["status"][6:8] == ["converged", "a_not_positive_definite"]


def test_an_empty_batch_gives_an_empty_result(command):
    np.savez("in.npz", A=np.empty((0, 8, 8)), B=np.empty((0, 8, 8)))
    assert command(SOLVE + " --out out.npz --plot out.svg")[0] == 0
    assert np.load("out.npz")["x"].shape == (0, 8, 5)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("quotient gone.npz --streams 1 --beta 2", "gone.npz: No such file"),
        ("quotient . --streams 1 --beta 2", "directory"),
        ("quotient in.npz --streams 1", "--beta"),
        ("quotient in.npz --streams 9 --beta 2", "--streams 9"),
        ("quotient in.npz --streams 2 --beta 0.5", "beta"),
        (SOLVE + " --alpha -1", "alpha"),
        (SOLVE + " --jobs 0", "--jobs"),
        ("precode in.npz --streams 1 --snr 10", "--name"),
        ("precode in.npz --name A --streams two --snr 10", "--streams"),
        ("precode in.npz --name A --streams 1 --snr nan", "--snr"),
        ("precode in.npz --name A --streams 1 --snr 0 --weights 1,2", "12 users"),
        ("precode in.npz --name A --streams 1 --snr 0 --axes a,b,c", "--axes"),
    ],
)
def test_bad_input_gets_one_line(command, problems, line, cause):
    status, out, error = command(line)
    assert (status, out, error.count("\n")) == (2, "", 1)
    assert cause in error


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--out in.npz", "is an input"),
        ("--out link.npz", "is an input"),
        ("--out gone/out.npz", "folder does not exist"),
        ("--out out.csv", ".npz or .mat"),
        ("--out .", "is a folder"),
        ("--plot out.npz", ".png"),
        ("--plot gone/out.png", "folder does not exist"),
    ],
)
def test_a_bad_output_path_is_found_first(
    command, problems, monkeypatch, option, cause
):
    os.link("in.npz", "link.npz")
    monkeypatch.setattr(quotient, "read_matrices", pytest.fail)
    status, _, error = command(f"{SOLVE} {option}")
    assert status == 2
    assert cause in error


def test_a_failed_write_leaves_the_old_result(command, problems, monkeypatch, tmp_path):
    def fill_the_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.npz").write_text("old")
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    status, _, error = command(SOLVE + " --out out.npz")
    assert status == 2
    assert "out.npz: cannot write: No space" in error
    assert (tmp_path / "out.npz").read_text() == "old"
    assert sorted(os.listdir()) == ["in.npz", "out.npz"]


def run_out_of_memory():
    raise MemoryError


@pytest.mark.usefixtures("blocks_of_four")
@pytest.mark.parametrize(
    ("mishap", "expected"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), 130),
        (lambda: signal.raise_signal(signal.SIGTERM), 130),
        (run_out_of_memory, 2),
    ],
)
def test_a_run_cut_short_saves_the_finished_problems(
    command, problems, monkeypatch, mishap, expected
):
    A, B = problems

    def solve_until_the_third_block(a, *others, **options):
        if np.array_equal(a, A[8:]):
            mishap()
        return mk.maximize_quotient(a, *others, **options)

    monkeypatch.setattr(quotient, "maximize_quotient", solve_until_the_third_block)
    assert command(SOLVE + " --jobs 1 --out out.npz")[0] == expected
    saved = np.load("out.npz")
    names = saved["status_names"][saved["status"]].tolist()
    assert names == ["converged"] * 8 + ["not_run"] * 4
    assert_allclose(log_quotient(A[:8], B[:8], saved["x"][:8]), saved["value"][:8])
    assert np.isnan(saved["x"][8:]).all()
    assert not saved["converged"][8:].any()


def test_memory_does_not_grow_with_the_file(command, monkeypatch):
    monkeypatch.setattr(quotient, "BLOCK_NUMBERS", 2**13)
    monkeypatch.setattr("manifoldkit.cli.progress_bar.FIRST_LINE_SECONDS", 0)
    peaks = []
    for count in (64, 320, 1600):  # the first run pays for imports
        np.save("a.npy", np.broadcast_to(np.diag(np.arange(1.0, 17)), (count, 16, 16)))
        tracemalloc.start()
        _, _, error = command(
            "quotient a.npy a.npy --streams 8 --beta 2 --jobs 1 --out o.npz"
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 1280 * (16 * 8 * 8) / 2  # half of the added x
    assert error.startswith("32 of 1,600 solved")


@pytest.mark.parametrize("files", ["", "in.npz", "a.npy b.npy"])
def test_a_plot_is_drawn(command, problems, files):
    np.save("a.npy", problems[0][0])
    np.save("b.npy", problems[1][0])
    assert command(f"quotient {files} --streams 5 --beta 2 --plot out.png")[0] == 0
    assert pytest.importorskip("matplotlib.image").imread("out.png").std() > 0.05


def test_a_missing_extra_is_named_before_the_work(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    status, out, error = command("quotient --plot out.png")
    assert (status, out) == (2, "")
    assert "[plot]" in error


def test_a_torch_device_gives_the_same_values(command, problems):
    pytest.importorskip("torch")
    assert command(SOLVE + " --device cpu --out out.npz")[0] == 0
    expected = mk.maximize_quotient(*problems, 5, 2).value
    assert_allclose(np.load("out.npz")["value"], expected, atol=1e-8)
    status, _, error = command(SOLVE + " --device abacus")
    assert status == 2
    assert "--device abacus is not available" in error


def test_help_loads_no_heavy_library():
    line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "manifoldkit",
        "quotient",
        "--help",
    ]
    shown = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "--streams" in shown.stdout
    loaded = {row.split()[-1] for row in shown.stderr.splitlines()}
    assert not loaded & {"scipy", "matplotlib", "joblib", "rich.console", "dask"}


def plain_rates(channels, precoders, streams):
    rates = []
    for user, end in enumerate(np.cumsum(streams)):
        heard = channels[..., user, :, :] @ precoders
        others = np.delete(heard, range(end - streams[user], end), axis=-1)
        noise = np.eye(channels.shape[-2])
        logs = [np.linalg.slogdet(noise + m @ m.conj().mT)[1] for m in (heard, others)]
        rates.append((logs[0] - logs[1]) / np.log(2))
    return np.stack(rates, axis=-1)


@pytest.fixture
def channels(command):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 5, 2, 3, 4))
    np.savez("h.npz", H=real + 1j * imaginary)
    return real + 1j * imaginary


def test_precoders_keep_the_power_and_give_the_reported_rates(command, channels):
    line = "precode h.npz --streams 2,1 --snr 20"
    status, out, _ = command(f"{line} --weights 1,3 --out out.npz --plot out.png")
    saved = np.load("out.npz")
    rates = plain_rates(channels, saved["precoders"], [2, 1])
    assert status == 0
    assert_allclose(np.linalg.norm(saved["precoders"], axis=(1, 2)) ** 2, 100)
    assert_allclose(saved["rates"], rates, atol=1e-8)
    assert f"{rates.mean(axis=0) @ [1, 3]:.3f} bit/s/Hz" in out
    assert os.path.getsize("out.png") > 5000
    unweighted = np.array(json.loads(command(f"{line} --json")[1])["rates"])
    assert np.all(rates[:, 1] > unweighted[:, 1])


def test_matlab_channels_come_back_with_the_batch_last(command, channels):
    scipy.io.savemat("h.mat", {"H": channels.transpose(2, 3, 1, 0)})
    line = "precode h.mat --streams 2 --snr 10 --out out.mat"
    assert "--axes receive,transmit,users,batch" in command(line)[2]
    assert command(line + " --axes receive,transmit,users,batch")[0] == 0
    saved = scipy.io.loadmat("out.mat")
    precoders = saved["precoders"].transpose(2, 0, 1)
    assert_allclose(
        saved["rates"].T, plain_rates(channels, precoders, [2, 2]), atol=1e-8
    )


def test_one_user_in_a_text_file_gets_the_capacity(command, tmp_path):
    (tmp_path / "h.csv").write_text("3e-4,4e-4i\n")
    _, out, _ = command("precode h.csv --streams 1 --snr 10 --normalize --json")
    assert_allclose(json.loads(out)["rates"], [np.log2(1 + 10 * 2)])
