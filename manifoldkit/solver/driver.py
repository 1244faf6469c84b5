"""Solving the chunks of a batch, on one core or several, without losing finished work."""

import contextlib
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from manifoldkit._support import progress_bar
from manifoldkit.arrays import Array, assign, namespace, tree_map
from manifoldkit.result import Status
from manifoldkit.solver.loop import CANCELLED
from manifoldkit.solver.outcomes import Outcome, padded_histories


def solve_in_chunks(
    solve: Callable[..., Outcome],
    task: Callable[[slice], tuple],
    parts: list[slice],
    workers: int,
    present: Callable[[Outcome], Any],
    progress: bool = False,
) -> Any:
    """Return `present` of the joined outcomes of `solve(*task(rows))` for all parts.

    An exception, such as that of Ctrl-C, stops every worker within a step. Its `result`
    then holds what was finished, with the status `NOT_RUN` for the rest; None if
    nothing was.
    """
    count = parts[-1].stop
    with progress_bar.progress(count) if progress else contextlib.nullcontext() as show:
        collector = _Collector(count, show)

        def work(rows: slice) -> None:
            try:
                collector.add(rows, solve(*task(rows)))
            except BaseException as error:
                if salvaged := vars(error).pop("salvaged", None):
                    collector.add(*salvaged)
                raise

        try:
            if workers == 1:
                for rows in parts:
                    work(rows)
            elif (backend := _processes()) is None:
                _in_threads(work, parts, workers)
            else:
                from joblib import Parallel, delayed

                lazily = "generator" if backend.supports_return_generator else "list"
                calls = (delayed(solve)(*task(rows)) for rows in parts)
                outcomes = Parallel(workers, return_as=lazily)(calls)
                for rows, outcome in zip(parts, outcomes, strict=True):
                    collector.add(rows, outcome)
        except BaseException as error:
            vars(error)["result"] = None
            if collector.done:
                vars(error)["result"] = present(collector.outcome())
                error.add_note(
                    f"{collector.done:,} of {count:,} problems were finished; they "
                    "are in this exception's `result`"
                )
            raise
    return present(collector.outcome())


def _processes() -> Any:
    """Return the joblib backend that the user has chosen, unless it runs threads."""
    from joblib.parallel import get_active_backend

    backend, _ = get_active_backend(prefer="threads")
    return None if getattr(backend, "uses_threads", False) else backend


def _in_threads(
    work: Callable[[slice], None], parts: list[slice], workers: int
) -> None:
    from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait

    from threadpoolctl import threadpool_limits

    cancelled = threading.Event()
    pool = ThreadPoolExecutor(workers, initializer=CANCELLED.set, initargs=(cancelled,))
    with threadpool_limits(1):
        try:
            waiting = {pool.submit(work, rows) for rows in parts}
            while waiting:
                # An endless wait would be deaf to Ctrl-C on Windows and in notebooks.
                done, waiting = wait(waiting, 0.1, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


class _Collector:
    """Holds each finished problem once, in its place in the batch."""

    def __init__(self, count: int, show: Callable[[int], None] | None) -> None:
        self.done = 0
        self._count, self._show, self._lock = count, show, threading.Lock()
        self._whole: Any = None
        self._histories: list[tuple[Any, np.ndarray]] = []

    def add(self, rows: slice | np.ndarray, outcome: Outcome) -> None:
        history, outcome = outcome.history, outcome._replace(history=None)
        size = outcome.status.shape[0]
        with self._lock:
            if size == self._count and isinstance(rows, slice):
                self._whole = outcome
            elif self._whole is None:
                blank = tree_map(self._blank, outcome)
                self._whole = blank._replace(status=blank.status + int(Status.NOT_RUN))
            if self._whole is not outcome:
                fields = zip(self._whole, outcome, strict=True)
                self._whole = Outcome(*(_with(*pair, rows) for pair in fields))
            if history is not None:
                self._histories.append((rows, history))
            self.done += size
            if self._show:
                self._show(self.done)

    def outcome(self) -> Outcome:
        if not self._histories:
            return self._whole
        places, tables = zip(*self._histories, strict=True)
        tables = tuple(padded_histories(list(tables)))
        history = np.full((self._count, *tables[0].shape[1:]), np.nan)
        for rows, table in zip(places, tables, strict=True):
            history[rows] = table
        return self._whole._replace(history=history)

    def _blank(self, x: Array) -> Array:
        xp, shape = namespace(x), (self._count, *x.shape[1:])
        fill = 0 if xp.isdtype(x.dtype, ("integral", "bool")) else math.nan
        return xp.full(shape, fill, dtype=x.dtype, device=x.device)


def _with(whole: Any, part: Any, rows: slice | np.ndarray) -> Any:
    """Return a field of the whole batch with `part` at `rows`, unless either is None."""
    if whole is None or part is None:
        return whole

    def put(all_rows: Array, some: Array) -> Array:
        if isinstance(rows, slice):
            return assign(all_rows, (rows, ...), some)
        mask = np.isin(np.arange(all_rows.shape[0]), rows)
        return assign(all_rows, namespace(some).asarray(mask, device=some.device), some)

    return tree_map(put, whole, part)
