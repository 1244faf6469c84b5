"""Octave's text format, which its plain `save` writes under any file name.

Each value opens with `# name:`, `# type:` and further such lines. The members of a cell
or struct follow it as values of their own.
"""

import math
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from manifoldkit.cli.files.variable import (
    Cells,
    ContentError,
    Tree,
    Variable,
    check_size,
)

OPENING = re.compile(r"^[#%] name: *(\S+)\s*\n[#%] type: *(?:global )?(.*\S)", re.M)
KEYWORD = re.compile(r"^[#%] (\w+): *(\S+)", re.M)
COMMENT = re.compile(r"^[#%].*", re.M)
ARRAY = re.compile(
    r"(sparse )?(float )?(complex |bool |u?int\d+ )?(diagonal )?(matrix|scalar)|bool"
)
PAIRS_APART = str.maketrans("(,)", "   ")


class Entry(NamedTuple):
    name: str
    kind: str
    keywords: dict[str, str]
    body: str


def is_octave(text: str) -> bool:
    """Tell Octave's headers from comments: they name the writer, or one of its types."""
    kinds = (opening[2] for opening in OPENING.finditer(text))
    return text.startswith("# Created by Octave") or any(map(ARRAY.fullmatch, kinds))


def octave_tree(text: str) -> Tree:
    """Return the arrays, cells and structs in `text`."""
    parts = OPENING.split(text)[1:]
    entries = (
        Entry(name, kind, dict(KEYWORD.findall(rest)), COMMENT.sub("", rest).strip())
        for name, kind, rest in zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    )
    return {entry.name: _contents(entry, entries) for entry in entries}


def _contents(entry: Entry, later: Iterator[Entry]) -> Tree:
    def members(count: int) -> Iterator[tuple[str, Tree]]:
        for _ in range(count):
            if (member := next(later, None)) is None:
                raise ContentError(f"is cut off within {entry.name}")
            yield member.name, _contents(member, later)

    if entry.kind == "cell":
        shape, _ = _shape_and_data(entry)
        cells = [cell for _, cell in members(math.prod(shape))]
        order = np.arange(len(cells)).reshape(shape, order="F")
        return Cells(shape, [cells[k] for k in order.flat])
    if entry.kind in ("scalar struct", "struct", "class", "function handle"):
        fields = dict(members(int(entry.keywords.get("length", 0))))
        return fields if entry.kind.endswith("struct") else None
    if entry.kind == "lazy_index":
        return dict(members(1)).get("index_value")
    if entry.kind == "permutation matrix":
        size = int(entry.keywords["size"])
        return Variable("", (size, size), partial(_permutation, entry), matlab=True)
    if entry.kind.endswith("range"):
        first, last, step = map(float, entry.body.split()[:3])
        shape = 1, max(0, math.floor(round((last - first) / (step or math.inf), 9)) + 1)
        return Variable("", shape, partial(_range, first, step, shape), matlab=True)
    if ARRAY.fullmatch(entry.kind):
        shape, data = _shape_and_data(entry)
        return Variable("", shape, partial(_array, entry, shape, data), matlab=True)
    return None


def _shape_and_data(entry: Entry) -> tuple[tuple[int, ...], str]:
    if "ndims" in entry.keywords:
        lengths, _, data = entry.body.partition("\n")
        return tuple(map(int, lengths.split())), data
    return tuple(int(entry.keywords.get(k, 1)) for k in ("rows", "columns")), entry.body


def _numbers(entry: Entry, data: str, rows: int, columns: int) -> np.ndarray:
    data = data.replace("NA", "NaN").translate(PAIRS_APART).strip()
    try:
        numbers = np.fromstring(data, sep=" ")
    except ValueError:
        raise ContentError(f"{entry.name} holds text that is not a number") from None
    if numbers.size != rows * columns:
        raise ContentError(
            f"is cut off or was edited: {entry.name} should have {rows * columns:,} "
            f"real numbers, and has {numbers.size:,}"
        )
    return numbers.reshape(rows, columns)


def _array(entry: Entry, shape: tuple[int, ...], data: str) -> Any:
    sparse, diagonal = "sparse" in entry.kind, "diagonal" in entry.kind
    count = min(shape) if diagonal else math.prod(shape)
    count = int(entry.keywords["nnz"]) if sparse else count
    check_size(shape, stored=count if sparse or diagonal else None)
    parts = 2 if "complex" in entry.kind else 1
    numbers = _numbers(entry, data, count, 2 * sparse + parts)
    values = numbers[:, -parts:].astype(np.float32 if "float" in entry.kind else float)
    values = values.view(np.result_type(values, 1j) if parts == 2 else values.dtype)[
        :, 0
    ]
    if sparse or diagonal:
        import scipy.sparse

        places = numbers[:, :2].T.astype(int) - 1 if sparse else [np.arange(count)] * 2
        return scipy.sparse.coo_array((values, tuple(places)), shape=shape)
    # A matrix is written row by row, but a list under `ndims` goes down the columns.
    return values.reshape(shape, order="F" if "ndims" in entry.keywords else "C")


def _permutation(entry: Entry) -> np.ndarray:
    size = int(entry.keywords["size"])
    check_size((size, size))
    rows = np.eye(size)[_numbers(entry, entry.body, size, 1)[:, 0].astype(int) - 1]
    return rows.T if entry.keywords["orient"] == "c" else rows


def _range(first: float, step: float, shape: tuple[int, int]) -> np.ndarray:
    check_size(shape)
    return first + step * np.arange(shape[1]).reshape(shape)
