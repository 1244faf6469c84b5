"""The command

Each row is a whole run of `manifoldkit` in a new process on one core, start-up and files
included, in CPU time. The problems are the paper's 8×5 family at β = 2, and the memory
is the process's peak resident size. `MANIFOLDKIT_PROBLEMS=1000000` sets the size of the
long run, which then needs 3.5 GB of disk. The peer is a loop over SciPy's L-BFGS-B,
timed without start-up or files.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import scipy.io

from benchmarks.harness import Row, best_time
from benchmarks.quotient_peers import scipy_lbfgs
from tests.support.quotients import gaussian, paper_family

LONG_RUN = int(os.environ.get("MANIFOLDKIT_PROBLEMS", 100_000))
SHORT_RUN = 10_000
SOLVE = ["--streams", "5", "--beta", "2", "--jobs", "1"]
# A child's peak memory starts from its parent's, so a small process stands between.
LAUNCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def command(*arguments, repeats=1):
    """Return the least CPU time of the command, and its peak memory in MB."""
    line = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "manifoldkit"]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    seconds, peak = min(
        tuple(
            map(
                float,
                subprocess.check_output([*line, *arguments], env=environment).split(),
            )
        )
        for _ in range(repeats)
    )
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def mapped_row(folder, count, start_up):
    paths = [folder / "A.npy", folder / "B.npy"]
    files = [
        np.lib.format.open_memmap(path, "w+", complex, (count, 8, 8)) for path in paths
    ]
    rng = np.random.default_rng(count)
    for start in range(0, count, SHORT_RUN):
        drawn = paper_family(rng, min(SHORT_RUN, count - start))
        for file, matrices in zip(files, drawn, strict=True):
            file[start : start + SHORT_RUN] = matrices
    seconds, peak = command("quotient", *paths, *SOLVE, "--out", folder / "out.npz")
    note = (
        f"{(seconds - start_up) / count * 1e6:.0f} µs a problem after start-up; "
        f"{peak:.0f} MB; {np.load(folder / 'out.npz')['converged'].mean():.3%} converged"
    )
    return Row(f"{count:,} problems, memory-mapped .npy to .npz", seconds, note=note)


def resumed_row(folder, count):
    paths = [folder / "A.npy", folder / "B.npy"]
    out = ["--out", folder / "out.npz", "--resume"]
    seconds, peak = command("quotient", *paths, *SOLVE, *out)
    job = f"`--resume` of those {count:,}, with none left to solve"
    return Row(
        job, seconds, note=f"checks the inputs and reads the result; {peak:.0f} MB"
    )


def matlab_row(folder, count=1000):
    rng = np.random.default_rng(0)
    A, B = paper_family(rng, count)
    batches = {"A": A.transpose(1, 2, 0), "B": B.transpose(1, 2, 0)}
    scipy.io.savemat(folder / "in.mat", batches, do_compression=True)
    out = folder / "out.mat"
    seconds, _ = command("quotient", folder / "in.mat", *SOLVE, "--out", out, repeats=3)
    starts = gaussian(rng, count, 8, 5)
    peer_seconds, theirs = best_time(
        lambda: [scipy_lbfgs(A[k], B[k], 2, starts[k]) for k in range(count)]
    )
    level = np.mean(scipy.io.loadmat(out)["value"].ravel() >= np.array(theirs) - 1e-6)
    job = f"{count:,} problems, .mat to .mat"
    note = f"ln F at least the peer's on {level:.1%}"
    return Row(job, seconds, "SciPy L-BFGS-B", peer_seconds, 2, note)


def rows():
    start_up, _ = command("--help", repeats=5)
    yield Row("`--help`", start_up, note="target: under 0.5 s")
    yield Row("The paper's experiment", command("quotient", repeats=3)[0])
    with tempfile.TemporaryDirectory() as name:
        yield matlab_row(Path(name))
        for count in (SHORT_RUN, LONG_RUN):
            yield mapped_row(Path(name), count, start_up)
        yield resumed_row(Path(name), LONG_RUN)
