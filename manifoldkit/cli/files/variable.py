"""What every reader yields: a named array, sized from its header and not yet loaded."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

NUMERIC_KINDS = "biufc"
MAX_NUMBERS = 250_000_000
MAX_SPARSE_ROWS = 10_000_000


class Variable(NamedTuple):
    """An array in a file.

    Attributes:
        name: Its name, with dots before struct fields; empty if the format has none.
        shape: The shape that the file declares.
        load: Returns an array, a sparse matrix or, for a MATLAB cell, a list of them.
            It refuses a size past the limits before it reads.
    """

    name: str
    shape: tuple[int, ...]
    load: Callable[[], Any]


class ContentError(ValueError):
    """A fault in a file that is already put in the user's terms."""


def format_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "scalar"


def check_problem(label: str, shape: tuple[int, ...]) -> None:
    """Refuse a problem too large to hold densely, as a mapped or sparse file's may be."""
    if math.prod(shape) > MAX_NUMBERS:
        raise ValueError(
            f"{label} has problems of {format_shape(shape)}, over the limit of "
            f"{MAX_NUMBERS:,} numbers for one"
        )


def check_size(shape: tuple[int, ...], stored: int | None = None) -> None:
    """Refuse an array too large to load; `stored` counts a sparse matrix's entries."""
    count = math.prod(map(int, shape)) if stored is None else stored
    if count > MAX_NUMBERS:
        raise ContentError(
            f"declares {count:,} numbers ({format_shape(shape)}), over the limit of "
            f"{MAX_NUMBERS:,}; save a larger batch as .npy, which is memory-mapped"
        )
    if stored is not None and max(shape) > MAX_SPARSE_ROWS:
        raise ContentError(
            f"declares a sparse {format_shape(shape)} matrix, over the limit of "
            f"{MAX_SPARSE_ROWS:,} rows or columns"
        )
