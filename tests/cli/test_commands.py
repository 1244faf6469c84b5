import io
import json
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import manifoldkit as mk
from manifoldkit.cli import quotient_command as quotient

A3 = np.array([[2, 1j, 0], [-1j, 2, 1], [0, 1, 3]])
B3 = np.array([[1, 0, 1j], [0, 2, 0], [-1j, 0, 1]])
SOLVE = "quotient in.npz --streams 5 --beta 2"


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


def test_memory_does_not_grow_with_the_file(command, monkeypatch):
    monkeypatch.setattr(quotient, "BLOCK_NUMBERS", 2**13)
    monkeypatch.setattr("manifoldkit._support.progress_bar.FIRST_LINE_SECONDS", 0)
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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("workspace_with_object.mat", -0.693147),
        ("octave/default.mat", 7.109145),
        ("octave/v7.mat", 7.109145),
    ],
)
def test_whole_workspaces_give_the_known_maximum(command, data, name, expected):
    _, out, _ = command("quotient --streams 2 --beta 2 --json", data / "formats" / name)
    assert json.loads(out)["value"] == pytest.approx(expected, abs=1e-6)


def test_the_summary_says_what_was_read(command):
    scipy.io.savemat("a.mat", {"noise": np.dstack([A3, A3]), "f": [1, 2, 3]})
    np.savetxt("b.csv", B3)
    line = "quotient a.mat b.csv --streams 1 --beta 2"
    out = command(line)[1]
    assert "noise (3×3×2) from a.mat, as A, a batch of 2" in out
    assert "the array (3×3) from b.csv, as B" in out
    read = json.loads(command(line + " --json")[1])["read"]
    assert (read[0]["variable"], read[0]["shape"]) == ("noise", "3×3×2")


def test_control_codes_in_names_are_shown_as_text(command):
    np.savez("a\x1b[2J.npz", **{"\x1b]0;x\a": A3})
    files = ["a\x1b[2J.npz"] * 2
    line = "quotient --streams 1 --beta 2"
    for printed in (command(line, *files)[1], command(f"{line} --a-name Z", *files)[2]):
        assert r"\x1b]0;x\x07" in printed
        assert r"a\x1b[2J.npz" in printed
        assert "\x1b" not in printed


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_a_name_that_the_terminal_cannot_spell(
    command, problems, monkeypatch, encoding
):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", terminal)
    assert command(f"{SOLVE} --out 结果.npz")[0] == 0
    assert rb"\u7ed3\u679c.npz" in terminal.buffer.getvalue()
    assert np.load("结果.npz")["converged"].all()
