"""Feed a batch to a solver block by block, for progress, Ctrl-C and flat memory."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from manifoldkit._support.progress_bar import progress
from manifoldkit.cli.backends import Block, block_scale, solve_blocks
from manifoldkit.cli.job import Job
from manifoldkit.cli.ledger import Ledger
from manifoldkit.cli.settings import Outputs, Resources


class JobResult(NamedTuple):
    """The reported fields, shaped like the batch, and how the work went."""

    fields: Block
    solved: int
    seconds: float
    saved_to: Path | None


def run_job(job: Job, resources: Resources, outputs: Outputs) -> JobResult:
    """Solve every problem. If cut short, save those done and mark the rest NOT_RUN."""
    with closing(Ledger(job, outputs)) as ledger, closing(StopSignals()) as stop:
        blocks = job.blocks(ledger.pending, block_scale(resources))
        if len(blocks) > 1 and not any(resources):
            # The solver sees only a block, and would judge it too small for all cores.
            resources = resources._replace(jobs=-1)
        if ledger.pending.size and not ledger.pending.any():
            blocks = []
        inputs = (tuple(d.take(rows, job.batch) for d in job.data) for rows in blocks)
        solved, begun = 0, time.perf_counter()
        try:
            with (
                progress(sum(rows.size for rows in blocks)) as show,
                closing(
                    solve_blocks(job.solve, ledger.names, inputs, resources)
                ) as found,
            ):
                for rows in blocks:
                    with stop.allowed():
                        block = next(found)
                    ledger.add(rows.ravel(), block)
                    solved += rows.size
                    show(solved)
                    ledger.save_if_due()
        except (KeyboardInterrupt, Exception) as error:
            if not solved:  # there is nothing new to save
                raise
            # A signal may come out as another error, such as that of a lost terminal.
            if not stop.received:
                if path := ledger.save():
                    error.add_note(
                        f"(what was finished is in {path}; --resume goes on)"
                    )
                raise
        seconds = time.perf_counter() - begun
        saved_to = ledger.save()
    fields = {k: a.reshape(job.batch + a.shape[1:]) for k, a in ledger.reported.items()}
    return JobResult(fields, solved, seconds, saved_to)


class StopSignals:
    """Takes Ctrl-C, a job queue's SIGTERM and a lost terminal's SIGHUP as one request.

    It raises KeyboardInterrupt only within `allowed`, so that no signal, first or
    repeated, breaks into the storing or saving of results.
    """

    def __init__(self) -> None:
        self.received = self._allowed = False
        numbers = [signal.SIGINT, signal.SIGTERM]
        # Windows has no SIGHUP, and `nohup` asks that it stay ignored.
        if (
            hasattr(signal, "SIGHUP")
            and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
        ):
            numbers.append(signal.SIGHUP)
        if threading.current_thread() is not threading.main_thread():
            numbers = []
        self._previous = {n: signal.signal(n, self._receive) for n in numbers}

    @contextmanager
    def allowed(self) -> Iterator[None]:
        try:
            self._allowed = True
            if self.received:
                self._receive()
            yield
        finally:
            self._allowed = False

    def close(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def _receive(self, *_: object) -> None:
        self.received = True
        if self._allowed:
            self._allowed = False
            raise KeyboardInterrupt
