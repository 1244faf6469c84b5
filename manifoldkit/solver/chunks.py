"""Cutting a flat batch into cache-sized chunks, and choosing how many cores share them."""

import itertools
import math
from typing import Any

import numpy as np

from manifoldkit._support.validators import check_count
from manifoldkit.arrays import Array, namespace

# Entries in all the points of one chunk. Smaller chunks pay more for Python, larger ones
# leave the cache. An accelerator needs far more to be kept busy.
CHUNK_ENTRIES = 40_000
ACCELERATOR_CHUNK_ENTRIES = 10_000_000


def check_jobs(n_jobs: Any) -> None:
    """Raise unless `n_jobs` is None or a number of workers in joblib's convention."""
    if n_jobs is not None:
        check_count("n_jobs", n_jobs, least=-1024)
        if n_jobs == 0:
            raise ValueError("n_jobs must not be 0: 1 is one core, and -1 is all")


def plan(
    count: int, entries: int, model: Array | None, n_jobs: int | None
) -> tuple[list[slice], int]:
    """Return the chunks of `count` problems of `entries` each, and how many workers."""
    on_host = model is None or namespace(model) is np
    on_cpu = on_host or "cpu" in str(getattr(model, "device", "cpu")).lower()
    budget = CHUNK_ENTRIES if on_cpu else ACCELERATOR_CHUNK_ENTRIES
    chunks, workers = math.ceil(count / max(1, budget // entries)), 1
    # Other array libraries spread each operation over the cores themselves.
    if n_jobs is None and on_host and chunks >= 4:
        from joblib.parallel import get_active_backend

        n_jobs = get_active_backend()[1] or -1
    if n_jobs not in (None, 1):
        from joblib import effective_n_jobs

        workers = min(effective_n_jobs(n_jobs), count)
        # Threads take turns at Python, so a few of them do better with larger chunks.
        # Many share a fixed amount, so that memory does not grow with the cores.
        share = min(2, max(4 / workers, 0.25)) if workers > 1 else 1
        chunks = math.ceil(count / max(1, int(share * budget) // entries))
        chunks = min(workers * math.ceil(chunks / workers), count)
    edges = [count * i // chunks for i in range(chunks + 1)]
    return [slice(*pair) for pair in itertools.pairwise(edges)], workers
