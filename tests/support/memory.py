"""Measuring memory."""

import tracemalloc


def peak_megabytes(job):
    """Return the most memory that `job()` held at once, and its result."""
    tracemalloc.start()
    try:
        result = job()
        return tracemalloc.get_traced_memory()[1] / 1e6, result
    finally:
        tracemalloc.stop()
