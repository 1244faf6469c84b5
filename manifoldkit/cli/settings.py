"""The options and exit statuses that both commands share."""

from enum import IntEnum
from pathlib import Path
from typing import NamedTuple


class Exit(IntEnum):
    CONVERGED = 0
    FAILED = 1
    BAD_INPUT = 2
    INTERRUPTED = 130


class Outputs(NamedTuple):
    """Where the results go."""

    out: Path | None
    json: bool
    plot: Path | None
    resume: bool


class Resources(NamedTuple):
    """Where the work is done."""

    jobs: int | None
    device: str | None
    scheduler: str | None
