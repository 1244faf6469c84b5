"""What a command does around its job: check the outputs first, and report last."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from manifoldkit._support.imports import require
from manifoldkit.cli.blocks import JobResult
from manifoldkit.cli.files.reading import Source
from manifoldkit.cli.files.writing import (
    RESULT_SUFFIXES,
    STATUS_NAMES,
    check_output,
    replacing,
)
from manifoldkit.cli.settings import Exit, Outputs
from manifoldkit.cli.terminal import show, show_unless_gone, warn
from manifoldkit.result import Status

PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg")
Lines = list[tuple[str, str]]


def check_outputs(outputs: Outputs, inputs: Sequence[Path]) -> None:
    """Raise now if a result could not be written later."""
    if outputs.resume and outputs.out is None:
        raise ValueError("--resume needs the --out of the run that it goes on with")
    if outputs.out is not None:
        check_output(outputs.out, RESULT_SUFFIXES, inputs)
    if outputs.plot is not None:
        check_output(outputs.plot, PLOT_SUFFIXES, inputs)
        require("matplotlib", "plot")


def report(
    run: JobResult,
    outputs: Outputs,
    sources: Sequence[Source],
    title: str,
    lines: Lines,
    draw: Callable[[Any], None],
) -> Exit:
    """Print the summary or the JSON, draw the plot, and return the exit status."""
    status = run.fields["status"]
    done = np.count_nonzero(status != Status.NOT_RUN)
    if done < status.size:
        kept = f"; they are in {run.saved_to}, and --resume goes on" * bool(
            run.saved_to
        )
        warn(f"interrupted after {done:,} of {status.size:,} problems{kept}")
    if outputs.json:
        fields = {name: _listed(name, array) for name, array in run.fields.items()}
        fields |= {"seconds": run.seconds, "read": [s._asdict() for s in sources]}
        text = [json.dumps(fields, allow_nan=False)]
    else:
        lines = [*_source_lines(sources), *lines, *_status_lines(status)]
        if done > run.solved:
            lines.append(("Resumed", f"{done - run.solved:,} solved before"))
        lines.append(("Time", _duration(run)))
        lines += [("Saved", str(run.saved_to))] * bool(run.saved_to)
        text = [*title.splitlines(), *(f"  {name:<18}{line}" for name, line in lines)]
    (show_unless_gone if done < status.size else show)(text, sys.stdout)
    # The picture of a partial result must not replace that of a whole one.
    if outputs.plot is not None and (done == status.size or not outputs.plot.exists()):
        figure = require("matplotlib.figure", "plot").Figure(
            (9, 3.6), layout="constrained"
        )
        figure.suptitle(title.splitlines()[0], fontsize="medium")
        draw(figure)
        with replacing(outputs.plot) as stream:
            figure.savefig(stream, format=outputs.plot.suffix[1:].lower())
    if done < status.size:
        return Exit.INTERRUPTED
    return Exit.CONVERGED if np.all(status == Status.CONVERGED) else Exit.FAILED


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def spread_of(numbers: np.ndarray, style: str, unit: str = "") -> str:
    """Describe one number, or the median and range of those of a batch that exist."""
    numbers = numbers[np.isfinite(numbers)]
    if numbers.size < 2:
        return f"{numbers[0]:{style}}{unit}" if numbers.size else "none"
    low, middle, high = (format(q, style) for q in np.quantile(numbers, [0, 0.5, 1]))
    return f"median {middle}{unit}, from {low} to {high}"


def _listed(name: str, array: np.ndarray) -> Any:
    if name == "status":
        return np.asarray(np.array(STATUS_NAMES, dtype=object)[array]).tolist()
    return np.where(np.isfinite(array), array.astype(object), np.array(None)).tolist()


def _source_lines(sources: Sequence[Source]) -> Lines:
    return [
        (
            "" if k else "Read",
            f"{variable or 'the array'} ({shape}) from {file}, as {reading}",
        )
        for k, (file, variable, shape, reading) in enumerate(sources)
    ]


def _status_lines(status: np.ndarray) -> Lines:
    if status.ndim == 0:
        return [("Status", str(Status(int(status))))]
    lines: Lines = []
    for code, first, count in zip(
        *np.unique(status, return_index=True, return_counts=True), strict=True
    ):
        text = f"{count:,} converged"
        if code != Status.CONVERGED:
            index = ", ".join(map(str, np.unravel_index(first, status.shape)))
            text = f"{count:,}: {Status(code)} (first at [{index}], counting from 0)"
        lines.append(("" if lines else "Status", text))
    return lines


def _duration(run: JobResult) -> str:
    text = (
        f"{run.seconds:,.2f} s" if run.seconds >= 1 else f"{run.seconds * 1e3:.1f} ms"
    )
    if run.solved < 2:
        return text
    return f"{text}, {run.solved / run.seconds:,.0f} problems a second"
