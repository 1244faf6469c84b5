"""The commands' options. The work is imported only when asked for, so help is quick."""

import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from manifoldkit.cli.settings import Exit, Outputs, Resources
from manifoldkit.cli.terminal import warn

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 if every problem converged, 1 if any did not, 2 for bad "
    "input, 130 if interrupted.",
)


class BatchAxis(StrEnum):
    FIRST = "first"
    LAST = "last"


class Objective(StrEnum):
    SUM = "sum"
    MAX_MIN = "max-min"


Out = Annotated[
    Path | None, Option(metavar="FILE", help="Write the results to .npz or .mat.")
]
Json = Annotated[
    bool, Option("--json", help="Print one JSON object in place of the summary.")
]
Plot = Annotated[
    Path | None, Option(metavar="FILE", help="Draw the results to .png, .svg or .pdf.")
]
Resume = Annotated[
    bool, Option("--resume", help="Solve only the problems that --out still lacks.")
]
Jobs = Annotated[
    int | None,
    Option(metavar="N", help="Cores to use; by default all of them for a large batch."),
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="Solve on this torch device, such as cuda.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Solve on the Dask cluster at tcp://HOST:PORT."),
]
Seed = Annotated[int, Option(metavar="N", min=0, help="Seed of every random draw.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"manifoldkit {version('manifoldkit')}")
        raise typer.Exit


@app.callback()
def manifoldkit(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Riemannian optimisation on matrices from NumPy, MATLAB, Octave, Excel or CSV."""


@app.command(short_help="Maximise det(x'Bx)^beta / det(x'Ax).")
def quotient(
    files: Annotated[
        list[Path] | None,
        Argument(metavar="FILE", help="One file with A and B, or A's and B's."),
    ] = None,
    streams: Annotated[
        int | None, Option(metavar="P", min=1, help="Columns of x; needed with a file.")
    ] = None,
    beta: Annotated[
        float | None, Option(metavar="B", help="Exponent, from 1; needed with a file.")
    ] = None,
    alpha: Annotated[
        float | None, Option(metavar="A", help="The power tr(x'x); by default P.")
    ] = None,
    a_name: Annotated[
        str | None, Option(metavar="NAME", help="A's variable or struct field.")
    ] = None,
    b_name: Annotated[
        str | None, Option(metavar="NAME", help="B's variable or struct field.")
    ] = None,
    batch_axis: Annotated[
        BatchAxis | None, Option(help="Only needed where the data cannot settle it.")
    ] = None,
    out: Out = None,
    resume: Resume = False,
    json: Json = False,
    plot: Plot = None,
    jobs: Jobs = None,
    device: Device = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
) -> None:
    """Maximise F = det(x'Bx)^beta / det(x'Ax) over n-by-P matrices with tr(x'x) = alpha.

    A and B are matrices, or batches of them, in .npz, .npy, .mat, .h5, .mtx, .xlsx or text.
    With no file, run the experiment of Fiori's 2011 paper: its method beside ours.
    """
    from manifoldkit.cli.quotient_command import run_quotient

    raise typer.Exit(
        run_quotient(
            files or [],
            Outputs(out, json, plot, resume),
            Resources(jobs, device, scheduler),
            streams=streams,
            beta=beta,
            alpha=alpha,
            names=(a_name, b_name),
            batch_axis=batch_axis,
            seed=seed,
        )
    )


@app.command(short_help="Design precoders for a MIMO broadcast channel.")
def precode(
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", help="All users' channels, or one file a user."),
    ],
    streams: Annotated[
        str, Option(metavar="L", help="Streams of every user, or of each, as in 2,1.")
    ],
    snr: Annotated[
        str | None,
        Option(metavar="DB", help="Total power over the noise, in dB; 0,10,20 sweeps."),
    ] = None,
    power: Annotated[
        float | None, Option(metavar="W", help="Total power, in place of --snr.")
    ] = None,
    noise: Annotated[
        str | None,
        Option(
            metavar="W", help="Noise power of every user, or of each; by default 1."
        ),
    ] = None,
    antenna_power: Annotated[
        str | None, Option(metavar="W", help="A limit for every antenna, or for each.")
    ] = None,
    power_axis: Annotated[
        int | None,
        Option(
            metavar="N", help="The batch axis that shares the power: 0 first, -1 last."
        ),
    ] = None,
    objective: Annotated[
        Objective, Option(help="Maximise the weighted sum, or the least rate/weight.")
    ] = Objective.SUM,
    minimum_rates: Annotated[
        str | None,
        Option(metavar="R", help="A floor in bit/s/Hz for every user, or for each."),
    ] = None,
    channel_error: Annotated[
        str | None,
        Option(
            metavar="V",
            help="Variance of the estimation error, for every user or each.",
        ),
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="X", help="A weight for each user, as in 2,1.")
    ] = None,
    normalize: Annotated[
        bool,
        Option("--normalize", help="First scale the channels to unit mean power."),
    ] = False,
    name: Annotated[
        str | None,
        Option(
            "--name", metavar="NAME", help="The channels' variable or struct field."
        ),
    ] = None,
    axes: Annotated[
        str | None,
        Option(
            metavar="ROLES", help="The stored axes, as in receive,transmit,users,batch."
        ),
    ] = None,
    x0: Annotated[
        Path | None, Option(metavar="FILE", help="Start from an earlier --out.")
    ] = None,
    starts: Annotated[
        int, Option(metavar="N", min=1, help="Search harder, from this many starts.")
    ] = 1,
    tolerance: Annotated[
        float | None,
        Option(metavar="T", help="The relative gradient that counts as converged."),
    ] = None,
    seed: Seed = 0,
    out: Out = None,
    resume: Resume = False,
    json: Json = False,
    plot: Plot = None,
    jobs: Jobs = None,
    device: Device = None,
    scheduler: Scheduler = None,
) -> None:
    """Find the precoders and receive filters that maximise the weighted sum rate.

    NumPy files hold (batch..., users, receive, transmit). With one file for each user
    there is no users axis, and MATLAB files keep the batch last.
    """
    from manifoldkit.cli.precode import run_precode

    raise typer.Exit(
        run_precode(
            files,
            Outputs(out, json, plot, resume),
            Resources(jobs, device, scheduler),
            name=name,
            axes=axes,
            snr=snr,
            power=power,
            normalize=normalize,
            power_axis=power_axis,
            x0=x0,
            lists={
                "streams": streams,
                "weights": weights,
                "noise": noise,
                "antenna_power": antenna_power,
                "minimum_rates": minimum_rates,
                "channel_error": channel_error,
            },
            options={
                "objective": objective.value,
                "starts": starts,
                "rng": seed,
                "tolerance": tolerance,
            },
        )
    )


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with its status. Bad input gets one line."""
    try:
        app(arguments, prog_name="manifoldkit")
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        cause = "out of memory" if isinstance(error, MemoryError) else str(error)
        warn(" ".join([*cause.splitlines(), *getattr(error, "__notes__", [])]))
        sys.exit(Exit.BAD_INPUT)
