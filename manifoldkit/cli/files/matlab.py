"""MATLAB files: v4 to v7 through SciPy, and v7.3, which is HDF5, through h5py.

A struct's fields become variables named `struct.field`. A row or column of cells, or
one field of such a struct array, is one variable that loads as a list.
"""

import math
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io
import scipy.sparse

from manifoldkit._support.imports import require
from manifoldkit.cli.files.variable import (
    NUMERIC_KINDS,
    ContentError,
    Variable,
    check_size,
)

NUMERIC_CLASSES = {"double", "single", "logical", "sparse"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
TAGGED_VERSION, HDF5_VERSION = 1, 2


def mat_variables(path: Path) -> Iterator[Variable]:
    """Yield the numeric arrays of a .mat file, with the axes that MATLAB shows."""
    with path.open("rb") as stream:
        version, _ = scipy.io.matlab.matfile_version(stream)
        if version == TAGGED_VERSION:
            _check_whole(stream, path.stat().st_size)
    if version == HDF5_VERSION:
        with require("h5py", "matlab").File(path, "r") as file:
            yield from _hdf5_fields(path, file)
        return
    for name, shape, kind in scipy.io.whosmat(path):
        load = partial(_load_classic, path, name, shape, kind)
        if kind in NUMERIC_CLASSES:
            yield Variable(name, shape, load)
        elif kind in ("struct", "cell"):
            yield from _classic_contents(name, load())


def _check_whole(stream: BinaryIO, size: int) -> None:
    """Raise if a variable ends past the file's end, which SciPy's listing overlooks."""
    stream.seek(126)
    little = stream.read(2) == b"IM"
    while tag := stream.read(8):
        length = int.from_bytes(tag[4:], "little" if little else "big")
        if stream.seek(length, os.SEEK_CUR) > size:
            raise ContentError("is cut off within a variable")


def _load_classic(path: Path, name: str, shape: tuple[int, ...], kind: str) -> Any:
    check_size(shape, stored=0 if kind == "sparse" else None)
    return scipy.io.loadmat(path, variable_names=[name], spmatrix=False)[name]


def _is_numeric(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in NUMERIC_KINDS


def _classic_contents(name: str, value: Any) -> Iterator[Variable]:
    if _is_numeric(value):
        yield Variable(name, value.shape, partial(_within_limits, value))
    elif type(value) is not np.ndarray:  # a MATLAB object or function handle
        return
    elif value.dtype.names:
        for field in value.dtype.names:
            inner = value[field].item() if value.size == 1 else value[field]
            yield from _classic_contents(f"{name}.{field}", inner)
    elif value.dtype.hasobject and value.size and all(map(_is_numeric, value.flat)):
        cells = partial(_listed, name, value)
        yield Variable(
            name, value.flat[0].shape, lambda: [*map(_within_limits, cells())]
        )


def _within_limits(array: Any) -> Any:
    check_size(array.shape, stored=getattr(array, "nnz", None))
    return array


def _listed(name: str, cells: np.ndarray) -> list[Any]:
    if cells.size != max(cells.shape):
        raise ContentError(
            f"{name} is a table of cells; give one row or column of them"
        )
    return list(cells.flat)


def _hdf5_fields(path: Path, group: Any) -> Iterator[Variable]:
    for key, node in group.items():
        if key.startswith("#"):  # MATLAB's own storage for the contents of cells
            continue
        name = node.name.lstrip("/").replace("/", ".")
        load = partial(_load_hdf5, path, node.name)
        if _matlab_class(node) == "struct" and hasattr(node, "items"):
            yield from _hdf5_fields(path, node)
        elif _matlab_class(node) in NUMERIC_CLASSES:
            yield Variable(name, _hdf5_shape(node), load)
        elif _holds_references(node):
            check_size(node.shape)
            cells = [node.file[reference] for reference in node[()].flat]
            if all(_matlab_class(cell) in NUMERIC_CLASSES for cell in cells):
                yield Variable(name, _hdf5_shape(cells[0]), load)


def _matlab_class(node: Any) -> str:
    return np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()


def _holds_references(node: Any) -> bool:
    return getattr(node, "dtype", None) == np.dtype(object) and node.size > 0


def _hdf5_shape(node: Any) -> tuple[int, ...]:
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    return (0, 0) if node.attrs.get("MATLAB_empty") else node.shape[::-1]


def _load_hdf5(path: Path, location: str) -> Any:
    with require("h5py", "matlab").File(path, "r") as file:
        node = file[location]
        if not _holds_references(node):
            return _hdf5_array(node)
        cells = [file[cell] for cell in _listed(location.lstrip("/"), node[()])]
        dense = [cell for cell in cells if "MATLAB_sparse" not in cell.attrs]
        check_size((sum(math.prod(cell.shape) for cell in dense),))
        return [_hdf5_array(cell) for cell in cells]


def _hdf5_array(node: Any) -> Any:
    shape = _hdf5_shape(node)
    if 0 in shape:
        return np.zeros(shape)
    if "MATLAB_sparse" not in node.attrs:
        # HDF5 lists MATLAB's axes in reverse. Left so, a Hermitian matrix is conjugated.
        return _hdf5_numbers(node).T
    check_size(shape, stored=0)
    if "data" not in node:
        return scipy.sparse.csc_array(shape)
    parts = tuple(_hdf5_numbers(node[key]) for key in ("data", "ir", "jc"))
    return scipy.sparse.csc_array(parts, shape=shape)


def _hdf5_numbers(dataset: Any) -> np.ndarray:
    check_size(dataset.shape[::-1])
    if not dataset.dtype.names:
        return dataset[()]
    real = np.float32 if dataset.dtype["real"] == np.float32 else np.float64
    # HDF5 converts by field name, so the pairs arrive ready to be seen as complex.
    pairs = dataset.astype(np.dtype([("real", real), ("imag", real)]))[()]
    return pairs.view(np.result_type(real, np.complex64))
