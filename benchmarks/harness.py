"""Timing, memory and the table row that every benchmark shares."""

import os
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.memory import peak_megabytes

__all__ = ["DATA", "Row", "best_time", "peak_megabytes"]

DATA = Path(
    os.environ.get("MANIFOLDKIT_DATA", Path(__file__).parents[2] / "shared/data")
)


class Row(NamedTuple):
    """One job: our time, the fastest peer's, and the evidence of equal accuracy."""

    job: str
    seconds: float
    peer: str = ""
    peer_seconds: float | None = None
    target: float | None = None
    note: str = ""


def best_time(job, budget=0.5, repeats=7, clock=time.process_time):
    """Return the least time of up to `repeats` runs of `job()`, and its last result.

    Repeats end once `budget` seconds are spent. The default clock is CPU time, which
    on one thread is the wall time of an idle machine.
    """
    times = []
    while len(times) < repeats and sum(times) < budget:
        start = clock()
        result = job()
        times.append(clock() - start)
    return min(times), result
