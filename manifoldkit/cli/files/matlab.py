"""MATLAB files up to v7, through SciPy."""

import io
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from manifoldkit.cli.files.variable import (
    NUMERIC_KINDS,
    Cells,
    ContentError,
    Tree,
    Variable,
    check_size,
)

FILE_HEADER_BYTES = 128
# Enough of a variable for its name and shape, compressed or not.
VARIABLE_HEADER_BYTES = 4096


def matlab_tree(path: Path) -> Tree:
    """Return the arrays of a .mat file. Only structs and cells are loaded at once."""
    tree: dict[str, Tree] = {}
    for name, shape, kind in _listing(path):
        load = partial(_load, path, name, shape, kind)
        if kind in ("struct", "cell"):
            tree[name] = _contents(load())
        elif kind not in ("char", "function", "object") and not name.startswith("__"):
            tree[name] = Variable(name, shape, load, matlab=True)
    return tree


def _listing(path: Path) -> Iterator[tuple[str, tuple[int, ...], str]]:
    """List variables singly: `whosmat` fails on objects, and overlooks a cut-off end."""
    if scipy.io.matlab.matfile_version(path)[0] == 0:  # v4 has no objects
        yield from scipy.io.whosmat(path)
        return
    with path.open("rb") as stream:
        header = stream.read(FILE_HEADER_BYTES)
        while tag := stream.read(8):
            length = int.from_bytes(
                tag[4:], "little" if header[-2:] == b"IM" else "big"
            )
            end = stream.tell() + length
            if end > path.stat().st_size:
                raise ContentError("is cut off within a variable")
            start = stream.read(min(length, VARIABLE_HEADER_BYTES))
            stream.seek(end)
            try:
                yield from scipy.io.whosmat(io.BytesIO(header + tag + start))
            except TypeError as error:
                if "NoneType" not in str(error):  # an object's header has no shape
                    raise


def _load(path: Path, name: str, shape: tuple[int, ...], kind: str) -> Any:
    check_size(shape, stored=0 if kind == "sparse" else None)
    return scipy.io.loadmat(path, variable_names=[name], spmatrix=False)[name]


def _contents(value: Any) -> Tree:
    if hasattr(value, "dtype") and value.dtype.kind in NUMERIC_KINDS:
        return Variable("", value.shape, partial(_within_limits, value), matlab=True)
    if type(value) is not np.ndarray or not value.dtype.hasobject:
        return None  # text, an object or a function handle
    if not (fields := value.dtype.names):
        return Cells(value.shape, [_contents(cell) for cell in value.flat])
    structs: list[Tree] = [{f: _contents(s[f]) for f in fields} for s in value.flat]
    return structs[0] if value.size == 1 else Cells(value.shape, structs)


def _within_limits(array: Any) -> Any:
    check_size(array.shape, stored=getattr(array, "nnz", None))
    return array
