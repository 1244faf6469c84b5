"""`manifoldkit quotient`."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import attrs

from manifoldkit.cli import experiment, plots
from manifoldkit.cli.backends import check_resources
from manifoldkit.cli.blocks import run_job
from manifoldkit.cli.files.matrices import read_matrices
from manifoldkit.cli.files.reading import Source
from manifoldkit.cli.job import Data, Job
from manifoldkit.cli.settings import Exit, Outputs, Resources
from manifoldkit.cli.summary import check_outputs, counted, report, spread_of
from manifoldkit.criteria.quotient.maximize import maximize_quotient

BLOCK_NUMBERS = 2**19
REPORTED = ("value", "upper_bound", "status", "converged", "iterations")


def run_quotient(
    files: Sequence[Path],
    outputs: Outputs,
    resources: Resources,
    *,
    streams: int | None,
    beta: float | None,
    alpha: float | None,
    names: tuple[str | None, str | None],
    batch_axis: str | None,
    seed: int,
) -> Exit:
    """Solve the problems in `files`, or else the paper's, and report on them."""
    check_outputs(outputs, files)
    check_resources(resources)
    sources: list[Source] = []
    if not files:
        streams = experiment.STREAMS if streams is None else streams
        beta = experiment.BETA if beta is None else beta
        A, B = experiment.paper_problem(seed, rank_at_least=streams)
    else:
        A, B, sources = read_matrices(files, *names, batch_axis)
    if streams is None or beta is None:
        raise ValueError("a file needs --streams P and --beta B")
    if streams > (n := A.shape[-1]):
        raise ValueError(f"--streams {streams} is more than the {n} rows of A and B")
    alpha = streams if alpha is None else alpha
    single = A.ndim == B.ndim == 2

    job = Job(
        partial(_solve, files, p=streams, beta=beta, alpha=alpha, rng=seed),
        (Data(A, 2), Data(B, 2)),
        {"--streams": streams, "--beta": beta, "--alpha": alpha, "--seed": seed},
        BLOCK_NUMBERS,
        shapes=dict.fromkeys((*REPORTED, "gradient_norm"), ()) | {"x": (n, streams)},
        reported=REPORTED + ("x",) * single,
    )
    run = run_job(job, resources, outputs)

    value, bound = run.fields["value"], run.fields["upper_bound"]
    gaps = experiment.DECIBELS * (bound - value)
    kind = "complex" if "c" in (A.dtype.kind, B.dtype.kind) else "real"
    setting = f"{n}x{streams} {kind}, beta = {beta:g}, alpha = {alpha:g}"
    lines = [
        ("ln F", spread_of(value, ".9f" if single else ".4f")),
        ("Below the bound", spread_of(gaps, ".3f", " dB")),
    ]
    if single:
        draw = partial(plots.draw_quotient, run.fields.pop("x"), value, bound)
    else:
        draw = partial(plots.draw_quotients, value, gaps)
    if files:
        title = f"{counted(math.prod(job.batch), 'problem')}, {setting}"
        return report(run, outputs, sources, title, lines, draw)

    start, courses = experiment.compare(A, B, streams, beta, alpha, seed)
    best, limit = (experiment.DECIBELS * float(v - start) for v in (value, bound))
    title = f"The paper's experiment: {setting}, S = {experiment.SAMPLES}"
    run.fields.update(courses)
    named = {experiment.LABELS[key]: course for key, course in courses.items()}
    draw = partial(plots.draw_experiment, named, best, limit)
    return report(
        run, outputs, sources, f"{title}\n{experiment.table(named, best)}", lines, draw
    )


def _solve(files: Sequence[Path], A: Any, B: Any, **options: Any) -> dict[str, Any]:
    try:
        return attrs.asdict(maximize_quotient(A, B, **options), recurse=False)
    except ValueError as error:
        source = " and ".join(map(str, files)) or "the paper's experiment"
        raise ValueError(f"{source}: {error}") from None
