"""NumPy's .npy and .npz files, and SciPy's sparse .npz. Nothing is unpickled."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from manifoldkit.cli.files.variable import (
    NUMERIC_KINDS,
    ContentError,
    Tree,
    Variable,
    check_size,
    format_shape,
)

SPARSE_MEMBERS = {"format", "shape", "data"}


def npy_variable(path: Path) -> Variable:
    """Return the file's one array, which is memory-mapped and so has no size limit."""
    with path.open("rb") as stream:
        shape, dtype = read_header(stream)
        held = path.stat().st_size - stream.tell()
    _check_numeric(dtype)
    if held < math.prod(shape) * dtype.itemsize:
        raise ContentError(
            f"is cut off: it declares {format_shape(shape)} numbers and holds "
            f"{held // dtype.itemsize:,}"
        )
    return Variable(
        "", shape, partial(np.load, path, mmap_mode="r", allow_pickle=False)
    )


def npz_tree(path: Path) -> Tree:
    """Return the arrays of an archive, or the one matrix of `scipy.sparse.save_npz`."""
    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    headers[member.removesuffix(".npy")] = read_header(stream)

    def load(name: str) -> Any:
        shape, dtype = headers[name]
        _check_numeric(dtype)
        check_size(shape)
        with np.load(path, allow_pickle=False) as arrays:
            return arrays[name]

    if headers.keys() >= SPARSE_MEMBERS:
        import scipy.sparse

        for shape, _ in headers.values():
            check_size(shape)
        shape = tuple(load("shape").tolist())
        check_size(shape, stored=0)
        return Variable("", shape, partial(scipy.sparse.load_npz, path))
    return {
        name: Variable(name, shape, partial(load, name))
        for name, (shape, dtype) in headers.items()
        if dtype.kind not in "SU"
    }


def read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    major, _ = npy.read_magic(stream)
    read = npy.read_array_header_1_0 if major == 1 else npy.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def _check_numeric(dtype: np.dtype) -> None:
    if dtype.hasobject:
        raise ContentError(
            "holds pickled Python objects, which are never loaded; save numeric arrays"
        )
    if dtype.kind not in NUMERIC_KINDS:
        raise ContentError(f"holds {dtype} data, not numbers")
