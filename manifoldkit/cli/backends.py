"""Where a block of problems is solved: on these cores, a torch device or a cluster."""

import itertools
import logging
import warnings
from collections.abc import Callable, Generator, Iterable
from functools import partial
from typing import Any

import numpy as np

from manifoldkit._support.imports import require
from manifoldkit.arrays import is_sparse, to_numpy
from manifoldkit.cli.settings import Resources
from manifoldkit.cluster import stream_blocks
from manifoldkit.solver.chunks import check_jobs

Block = dict[str, np.ndarray]

# Blocks grow with the cores only this far, so that memory stays flat on any machine.
MAX_CORE_SCALE = 4
ACCELERATOR_SCALE = 16


def check_resources(resources: Resources) -> None:
    """Raise ValueError if the options ask for what this machine lacks."""
    try:
        check_jobs(resources.jobs)
    except ValueError as error:
        raise ValueError(str(error).replace("n_jobs", "--jobs")) from None
    # On a cluster the device is the workers' own.
    if resources.device is not None and resources.scheduler is None:
        _to_device(np.zeros(1, np.float32), resources.device)


def block_scale(resources: Resources) -> float:
    """Return the size of a block, in units of about one core's work for a second."""
    if resources.scheduler is not None:
        return 0.5  # Dask's scheduler is slow to pass on more than some 10 MB a task
    if resources.device not in (None, "cpu"):
        return ACCELERATOR_SCALE
    from joblib import effective_n_jobs

    return min(effective_n_jobs(resources.jobs or -1), MAX_CORE_SCALE)


def solve_blocks(
    solve: Callable[..., Any],
    names: tuple[str, ...],
    blocks: Iterable[tuple[Any, ...]],
    resources: Resources,
) -> Generator[Block, None, None]:
    """Yield the named fields of each block's result, as NumPy arrays."""
    jobs, device, scheduler = resources
    if scheduler is None:
        task = partial(_solve_block, solve, names, jobs, device)
        yield from itertools.starmap(task, blocks)
        return
    task = partial(_solve_block, solve, names, jobs or 1, device)
    # Dask logs tracebacks of its own for faults that reach us as exceptions too.
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield from stream_blocks(scheduler, task, blocks)


def _solve_block(
    solve: Callable[..., Any],
    names: tuple[str, ...],
    jobs: int | None,
    device: str | None,
    *arrays: Any,
) -> Block:
    if device is not None:
        arrays = tuple(_to_device(array, device) for array in arrays)
    fields = solve(*arrays, n_jobs=jobs)
    return {
        name: np.asarray(fields[name], np.int8)
        if name == "status"
        else to_numpy(fields[name])
        for name in names
    }


def _to_device(array: Any, device: str) -> Any:
    if is_sparse(array):
        raise ValueError("--device needs dense matrices; leave it out for sparse ones")
    torch = require("torch", "torch")
    try:
        return torch.asarray(array, device=device, copy=True)
    # torch reports a missing device in several ways, an assertion among them.
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"--device {device} is not available: {cause}") from None
