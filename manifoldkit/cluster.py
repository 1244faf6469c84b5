"""Batches on a Dask cluster: lazy results for Dask arrays, and streams of blocks."""

import collections
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

import attrs
import numpy as np

from manifoldkit._support.imports import require
from manifoldkit._support.seeds import fixed_seed
from manifoldkit.arrays import Array, as_floating

CONNECT_SECONDS = 10


def is_lazy(*arrays: Any) -> bool:
    """Tell whether any of the arguments is a Dask array."""
    return any(hasattr(array, "__dask_graph__") for array in arrays)


class LazyResult:
    """A result whose arrays, such as `value` and `status`, are lazy Dask arrays.

    They share one solve of each block if they are computed together: by `compute`, by
    `dask.compute(result.x, result.value)`, or after `persist`.
    """

    def __init__(self, template: Any, fields: dict[str, Array]) -> None:
        self._template, self._names = template, tuple(fields)
        vars(self).update(fields)

    def compute(self, **options: Any) -> Any:
        """Solve every block, and return the usual result in memory."""
        started = time.monotonic()
        fields = self._through("compute", options)
        if hasattr(self._template, "seconds"):
            fields["seconds"] = time.monotonic() - started
        return attrs.evolve(self._template, **fields)

    def persist(self, **options: Any) -> "LazyResult":
        """Start solving, and return a lazy result whose blocks stay on the workers."""
        return LazyResult(self._template, self._through("persist", options))

    def _through(self, action: str, options: dict[str, Any]) -> dict[str, Array]:
        run = getattr(require("dask", "dask"), action)
        return run({name: getattr(self, name) for name in self._names}, **options)[0]

    def __repr__(self) -> str:
        shapes = (f"{name} {getattr(self, name).shape}" for name in self._names)
        return f"Lazy result of {', '.join(shapes)}"


def map_blocks(
    solve: Callable[..., Any], arrays: dict[str, Any], core_ndim: int, **options: Any
) -> Any:
    """Return the `LazyResult` of `solve(*arrays, **options)`, taken block by block.

    Args:
        solve: Takes NumPy batches and `n_jobs`, and returns an attrs result.
        arrays: By name, Dask or NumPy arrays whose batch axes broadcast.
        core_ndim: The number of trailing axes that make up one problem's data.
        options: Passed on to `solve`.
    """
    da = require("dask.array", "dask")
    if options.get("history") or options.get("x0") is not None:
        raise ValueError("history and x0 are not available with Dask arrays")
    if options.get("progress"):
        raise ValueError(
            "with Dask arrays, progress is shown where the work is started: use "
            "dask.diagnostics.ProgressBar, or distributed.progress on a cluster"
        )
    blocks = []
    for name, array in arrays.items():
        if not is_lazy(array):
            array = da.from_array(as_floating(array, name))
        if array.ndim < core_ndim:
            raise ValueError(f"{name} needs {core_ndim} axes, not shape {array.shape}")
        if np.isnan(array.size):
            raise ValueError(
                f"{name} has blocks of unknown size; call its compute_chunk_sizes()"
            )
        # A block must hold whole problems.
        blocks.append(array.rechunk(dict.fromkeys(range(-core_ndim, 0), -1)))
    try:
        np.broadcast_shapes(*(block.shape[:-core_ndim] for block in blocks))
    except ValueError:
        shapes = " and ".join(str(block.shape) for block in blocks)
        raise ValueError(
            f"the batches of {' and '.join(arrays)} differ: shapes {shapes}"
        ) from None

    # Dask already gives each core a block, and takes the blocks in any order.
    options["n_jobs"] = options.get("n_jobs") or 1
    options["rng"] = fixed_seed(options.get("rng", 0))
    solve = partial(solve, **options)
    # One problem of zeros checks the arguments now, and shows each field's shape and type.
    zeros = (np.zeros((1, *block.shape[-core_ndim:]), block.dtype) for block in blocks)
    template = solve(*zeros, callbacks=(), verbose=False)
    empties = {
        name: field[:0]
        for name, field in attrs.asdict(template, recurse=False).items()
        if isinstance(field, np.ndarray)
    }
    inputs = [[f"{name}_in{k}" for k in range(core_ndim)] for name in arrays]
    outputs = [
        {f"{name}_{k}": size for k, size in enumerate(empty.shape[1:])}
        for name, empty in empties.items()
    ]
    fields = da.apply_gufunc(
        partial(_solve_block, solve, {k: e.dtype for k, e in empties.items()}),
        f"{_signature(inputs)}->{_signature(outputs)}",
        *blocks,
        meta=tuple(empties.values()),
        output_sizes={axis: size for axes in outputs for axis, size in axes.items()},
        allow_rechunk=True,
    )
    return LazyResult(template, dict(zip(empties, fields, strict=True)))


def _signature(arguments: Sequence[Iterable[str]]) -> str:
    return ",".join(f"({','.join(axes)})" for axes in arguments)


def _solve_block(
    solve: Callable[..., Any], dtypes: dict[str, np.dtype], *blocks: np.ndarray
) -> tuple[np.ndarray, ...]:
    try:
        result = solve(*blocks)
    except Exception as error:
        # The finished part of some block would pass for that of the whole batch.
        if vars(error).get("result") is not None:
            error.__notes__.pop()
            vars(error)["result"] = None
        raise
    return tuple(np.asarray(getattr(result, k), dtype) for k, dtype in dtypes.items())


def stream_blocks(
    address: str, solve: Callable[..., Any], blocks: Iterable[tuple]
) -> Generator[Any, None, None]:
    """Yield `solve(*block)` for each block in order, from the cluster at `address`.

    Only a few blocks for each worker thread are under way at once. The scheduler keeps
    each one until its result is fetched, so it can rerun those of a lost worker.

    Raises:
        ConnectionError: The scheduler cannot be reached, or the cluster fails.
    """
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(
            address, timeout=CONNECT_SECONDS, set_as_default=False
        )
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler at {address}: {error}") from None
    waiting: collections.deque = collections.deque()
    with client:
        try:
            for block in blocks:
                waiting.append(client.submit(solve, *block, pure=False))
                if len(waiting) > 2 * max(1, sum(client.nthreads().values())):
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        except (CancelledError, OSError, distributed.KilledWorker) as error:
            raise ConnectionError(f"the cluster at {address} failed: {error}") from None
