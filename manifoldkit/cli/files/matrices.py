"""The quotient's A and B, from one file or two, with their batch axes first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from manifoldkit._support.soundness import normalize_hermitian
from manifoldkit.arrays import is_sparse
from manifoldkit.cli.files.reading import DataFile, Source
from manifoldkit.cli.files.variable import Variable, check_problem, format_shape
from manifoldkit.result import Status

SAMPLE = 64


def read_matrices(
    paths: Sequence[Path],
    a_name: str | None = None,
    b_name: str | None = None,
    batch_axis: str | None = None,
) -> tuple[Any, Any, list[Source]]:
    """Return A and B, each sparse or of shape (..., n, n), and where they were found.

    Args:
        paths: One file that holds both, or A's file and then B's.
        a_name: A's name in its file, if it is neither `A` nor the only matrix.
        b_name: The same for B.
        batch_axis: "first" or "last"; by default the data must settle it.
    """
    if len(paths) > 2:
        raise ValueError(f"give one file with A and B, or two files, not {len(paths)}")
    files = [DataFile.open(path, square=True) for path in paths]
    a_file, b_file = files[0], files[-1]
    if len(files) == 2:
        a = a_file.choose(a_name, ["A"], "--a-name")
        b = b_file.choose(b_name, ["B"], "--b-name")
        if (a.name + b.name).upper() == "BA" and not (a_name or b_name):
            raise ValueError(f"{a_file.path} holds B and {b_file.path} A; swap them")
    elif len(a_file.variables) == 1:
        raise ValueError(
            f"{a_file.path}: holds one array "
            f"({a_file.variables[0].size_text}), and the quotient needs two; "
            "give a file with A and B, or A's file and then B's"
        )
    else:
        a = a_file.require(a_name or "A", "--a-name")
        b = b_file.require(b_name or "B", "--b-name")
    A, B = _load(a_file, a, batch_axis), _load(b_file, b, batch_axis)
    try:
        np.broadcast_shapes(A.shape[:-2], B.shape[:-2])
        matching = A.shape[-1] == B.shape[-1]
    except ValueError:
        matching = False
    if not matching:
        raise ValueError(
            f"{' and '.join(map(str, paths))}: the shapes differ; A is "
            f"{a.size_text} and B is {b.size_text}"
        )
    if is_sparse(A) and A.nnz < A.shape[0]:
        raise ValueError(
            f"{a_file.label(a)} has {A.shape[0]:,} rows and fewer entries ({A.nnz:,}), "
            "so A is not positive definite"
        )
    return A, B, [a_file.source(a, _role("A", A)), b_file.source(b, _role("B", B))]


def _role(name: str, matrices: Any) -> str:
    batch = f", a batch of {format_shape(matrices.shape[:-2])}"
    return name + batch * (matrices.ndim > 2)


def _load(file: DataFile, variable: Variable, batch_axis: str | None) -> Any:
    array, label = file.load(variable), file.label(variable)
    if isinstance(array, list):
        if len({cell.shape for cell in array}) > 1:
            raise ValueError(f"{label} has cells of different shapes")
        if array[0].ndim > 2:
            raise ValueError(f"{label} must have one matrix in each cell")
        check_problem(label, array[0].shape)
        array = np.stack([c.toarray() if is_sparse(c) else c for c in array])
        array, batch_axis = array.reshape(variable.cells + array.shape[1:]), "first"
    readings = {"first": array}
    if array.ndim > 2:
        readings["last"] = np.moveaxis(array, (0, 1), (-2, -1))
        if batch_axis is not None:
            readings = {batch_axis: readings[batch_axis]}
    square = [
        r for r in readings.values() if r.ndim >= 2 and r.shape[-1] == r.shape[-2] > 0
    ]
    if not square:
        raise ValueError(
            f"{label} is {format_shape(array.shape)}, not a square matrix or a batch of "
            "them" + (f" with the batch axis {batch_axis}" if batch_axis else "")
        )
    # Every 1×1 matrix is square, but n×n×1×1 is far likelier to be one n×n matrix.
    square = [r for r in square if r.shape[-1] > 1] or square[:1]
    if not is_sparse(array):
        check_problem(label, square[0].shape[-2:])
    if len(square) == 2:
        square = [reading for reading in square if _mostly_hermitian(reading)]
    if len(square) != 1:
        raise ValueError(
            f"{label} is {format_shape(array.shape)} and is Hermitian "
            f"{'both ways' if square else 'neither way'}, so its batch axis could be "
            "the first or the last; give --batch-axis first or --batch-axis last"
        )
    return square[0]


def _mostly_hermitian(matrices: np.ndarray) -> bool:
    """Judge by a sample and by majority, since a batch may hold a few bad problems."""
    batch = matrices.shape[:-2]
    count = int(np.prod(batch))
    picks = np.linspace(0, count - 1, min(count, SAMPLE)).astype(int)
    sample = matrices[np.unravel_index(picks, batch)].astype(complex)
    *_, norm, faults = normalize_hermitian(sample, Status.BAD_DATA, Status.BAD_DATA)
    # Matrices that are zero or not finite come back as zero, and have no vote.
    hermitian = (faults == 0)[norm > 0]
    return 2 * int(hermitian.sum()) > hermitian.size
