"""What every reader yields: a named array, sized from its header and not yet loaded."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

NUMERIC_KINDS = "biufc"
MAX_NUMBERS = 250_000_000
MAX_SPARSE_ROWS = 10_000_000


class Variable(NamedTuple):
    """An array in a file, or MATLAB cells that each hold one.

    Attributes:
        name: Its name, with dots before struct fields; empty if the format has none.
        shape: The shape that the file declares; for cells, that of the first.
        load: Returns an array or a sparse matrix, or for cells a flat list of them.
            It refuses a size past the limits before it reads.
        matlab: Whether MATLAB or Octave wrote it, whose users keep batch axes last.
        cells: The shape of the cells, without axes of length 1.
        labels: What a table calls its first row and its first column.
    """

    name: str
    shape: tuple[int, ...]
    load: Callable[[], Any]
    matlab: bool = False
    cells: tuple[int, ...] = ()
    labels: tuple[str, str] = ("", "")

    @property
    def size_text(self) -> str:
        cells = f"{format_shape(self.cells)} cells of " if self.cells else ""
        return cells + format_shape(self.shape)


class Cells(NamedTuple):
    """A cell array or struct array, with the last axis running fastest."""

    shape: tuple[int, ...]
    contents: list["Tree"]


# A dict is a struct or a group, and None is anything that holds no numbers.
Tree: TypeAlias = "Variable | Cells | dict[str, Tree] | None"


class ContentError(ValueError):
    """A fault in a file that is already put in the user's terms."""


def variables_of(tree: Tree, name: str = "") -> Iterator[Variable]:
    """Yield a tree's arrays. What all cells hold under one name is one variable."""
    if isinstance(tree, Variable):
        yield tree._replace(name=name)
    elif isinstance(tree, dict):
        for field, inner in tree.items():
            yield from variables_of(inner, f"{name}.{field}" if name else field)
    elif tree is not None and tree.contents:
        held = [{v.name: v for v in variables_of(c, name)} for c in tree.contents]
        shape = tuple(length for length in tree.shape if length > 1)
        for key, first in held[0].items():
            if all(key in cell and cell[key].cells == first.cells for cell in held):
                load = partial(_load_cells, [cell[key] for cell in held])
                yield first._replace(load=load, cells=shape + first.cells or (1,))


def _load_cells(parts: list[Variable]) -> list[Any]:
    if parts[0].cells:
        return [array for part in parts for array in part.load()]
    # Sparse matrices in cells are made dense, so they count in full.
    check_size((sum(math.prod(part.shape) for part in parts),))
    return [part.load() for part in parts]


def format_shape(shape: tuple[int, ...]) -> str:
    return "×".join(map(str, shape)) or "scalar"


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


def check_problem(label: str, shape: tuple[int, ...], limit: int = MAX_NUMBERS) -> None:
    """Refuse a problem too large to hold densely, as a mapped or sparse file's may be."""
    if math.prod(shape) > limit:
        raise ValueError(
            f"{label} has problems of {format_shape(shape)}, over the limit of "
            f"{limit:,} numbers for one"
        )
