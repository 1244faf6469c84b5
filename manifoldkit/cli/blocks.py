"""Feed a batch to a solver block by block, for progress, Ctrl-C and flat memory."""

import math
import mmap
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from manifoldkit.arrays import as_floating
from manifoldkit.cli.backends import Block, block_scale, solve_blocks
from manifoldkit.cli.files.reading import is_sparse
from manifoldkit.cli.files.writing import ResultFile
from manifoldkit.cli.progress_bar import progress
from manifoldkit.cli.settings import Resources
from manifoldkit.result import Status


class Job(NamedTuple):
    """A batch of problems and the function that solves them.

    Attributes:
        solve: Called as `solve(*arrays, n_jobs=...)`.
        arrays: Each has batch axes, which broadcast, and then `core_ndim` more.
        core_ndim: The number of axes of one problem's data.
        block_numbers: How many numbers of one array are about a second's work.
        reported: The small fields of the result, which stay in memory.
        saved: The other fields, which only go to the output file.
    """

    solve: Callable[..., Any]
    arrays: tuple[Any, ...]
    core_ndim: int
    block_numbers: int
    reported: tuple[str, ...]
    saved: tuple[str, ...]

    @property
    def batch(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(a.shape[: -self.core_ndim] for a in self.arrays))


class JobResult(NamedTuple):
    """The reported fields, shaped like the batch, and how the work went."""

    fields: Block
    seconds: float
    interrupted: bool


def run_job(job: Job, resources: Resources, out: Path | None) -> JobResult:
    """Solve every problem. If cut short, save those done and mark the rest NOT_RUN."""
    count = math.prod(job.batch)
    numbers = max(1, *(math.prod(a.shape[-job.core_ndim :]) for a in job.arrays))
    size = max(1, int(job.block_numbers * block_scale(resources) / numbers))
    if count > size and not any(resources):
        resources = resources._replace(jobs=-1)  # the solver sees only a small block
    # An empty batch is one empty block, which gives the fields their shapes.
    starts = range(0, max(count, 1), size)
    inputs = (_take(job, start, min(start + size, count)) for start in starts)
    names = job.reported + (job.saved if out else ())
    reported: Block = {}
    done, begun = 0, time.perf_counter()
    cut_short: BaseException | None = None

    def store(start: int, block: Block) -> None:
        for name in job.reported:
            array = block[name]
            if name not in reported:
                reported[name] = np.empty((count, *array.shape[1:]), array.dtype)
            reported[name][start : start + len(array)] = array
        file.write(start, block)

    with closing(ResultFile(out, job.batch)) as file:
        try:
            with (
                _on_stop_signals(signal.default_int_handler),
                progress(count) as show,
                closing(solve_blocks(job.solve, names, inputs, resources)) as blocks,
            ):
                for block in blocks:
                    store(done, block)
                    done += len(block["status"])
                    show(done)
        except (KeyboardInterrupt, Exception) as error:
            if done == 0:  # nothing to save, so an earlier result stays in place
                raise
            cut_short = error
        seconds = time.perf_counter() - begun
        # A second Ctrl-C must not lose what the first one is saving.
        with _on_stop_signals(signal.SIG_IGN):
            for start in range(done, count, size):
                store(start, _not_run(block, min(size, count - start)))
            file.save()
    if isinstance(cut_short, Exception):
        raise cut_short
    fields = {k: a.reshape(job.batch + a.shape[1:]) for k, a in reported.items()}
    return JobResult(fields, seconds, interrupted=cut_short is not None)


def _take(job: Job, start: int, stop: int) -> tuple[Any, ...]:
    """Copy out some problems, counted through the batch. Shared data stay whole."""
    batch, taken = job.batch, []
    for array in job.arrays:
        if array.ndim > job.core_ndim:
            spread = np.broadcast_to(array, batch + array.shape[-job.core_ndim :])
            block = spread[np.unravel_index(np.arange(start, stop), batch)]
            _release_pages(array)
            array = block
        taken.append(array if is_sparse(array) else as_floating(array, "the data"))
    return tuple(taken)


def _release_pages(array: Any) -> None:
    """Unmap what was read of a memory-mapped file, or it counts as our memory."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)


def _not_run(model: Block, count: int) -> Block:
    block = {
        name: np.full(
            (count, *array.shape[1:]),
            np.nan if array.dtype.kind in "fc" else 0,
            array.dtype,
        )
        for name, array in model.items()
    }
    block["status"][:] = Status.NOT_RUN
    return block


@contextmanager
def _on_stop_signals(handler: Any) -> Iterator[None]:
    """Handle Ctrl-C, and the SIGTERM of a job queue, in the given way."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, old)
