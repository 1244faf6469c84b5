"""HDF5 files through h5py: plain ones, and MATLAB's v7.3, whose axes are reversed."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from manifoldkit._support.imports import require
from manifoldkit.cli.files.variable import (
    NUMERIC_KINDS,
    Cells,
    ContentError,
    Tree,
    Variable,
    check_size,
)

# h5py itself joins the pair r, i.
COMPLEX_FIELDS = (("real", "imag"), ("re", "im"))
# netCDF packs numbers with these.
SCALING_ATTRIBUTES = ("scale_factor", "add_offset")


def hdf5_tree(path: Path) -> Tree:
    """Return the datasets of a file, with the axes that their writer shows."""
    # The file stays open for as long as its variables are held.
    return _contents(require("h5py", "matlab").File(path, "r"))


def _contents(node: Any) -> Tree:
    if node is None:  # a link to nothing
        return None
    if "OCTAVE_NEW_FORMAT" in node.attrs:
        raise ContentError("is in Octave's HDF5 format; save it with `save -v7`")
    kind = np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()
    if kind == "char" or "MATLAB_object_decode" in node.attrs:
        return None
    if "MATLAB_sparse" in node.attrs:
        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        return Variable("", shape, partial(_sparse, node, shape), matlab=True)
    if hasattr(node, "items"):
        # Under names with # MATLAB keeps the contents of cells and objects.
        return {k: _contents(node.get(k)) for k in node if not k.startswith("#")}
    if getattr(node, "shape", None) is None:
        return None
    if node.attrs.get("MATLAB_empty"):
        return Variable("", (0, 0), partial(np.zeros, (0, 0)), matlab=True)
    if require("h5py", "matlab").check_ref_dtype(node.dtype):
        check_size(node.shape)
        references = node[...].T
        return Cells(
            references.shape, [_contents(node.file[r]) for r in references.flat]
        )
    if node.dtype.kind not in NUMERIC_KINDS and not _complex_fields(node):
        return None
    if kind:  # left reversed, a Hermitian matrix would be conjugated
        return Variable("", node.shape[::-1], lambda: _numbers(node).T, matlab=True)
    return Variable("", node.shape, partial(_numbers, node))


def _complex_fields(dataset: Any) -> tuple[str, ...]:
    names = dataset.dtype.names or ()
    return names if tuple(name.lower() for name in names) in COMPLEX_FIELDS else ()


def _sparse(group: Any, shape: tuple[int, int]) -> Any:
    check_size(shape, stored=0)
    if "data" not in group:
        return scipy.sparse.csc_array(shape)
    parts = tuple(_numbers(group[key]) for key in ("data", "ir", "jc"))
    return scipy.sparse.csc_array(parts, shape=shape)


def _numbers(dataset: Any) -> np.ndarray:
    check_size(dataset.shape)
    for name in filter(dataset.attrs.__contains__, SCALING_ATTRIBUTES):
        raise ContentError(f"{dataset.name} has a {name}; save the true values")
    if not (fields := _complex_fields(dataset)):
        return dataset[...]
    real = np.float32 if dataset.dtype[0] == np.float32 else np.float64
    # HDF5 converts by field name, so the pairs arrive ready to be seen as complex.
    pairs = dataset.astype(np.dtype([(field, real) for field in fields]))[...]
    return pairs.view(np.result_type(real, np.complex64))
