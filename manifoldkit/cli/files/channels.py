"""Channels, from one file or one for each user, as (..., users, receive, transmit)."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from manifoldkit.arrays import is_sparse
from manifoldkit.cli.files.reading import DataFile, Source
from manifoldkit.cli.files.variable import Variable, check_problem, format_shape
from manifoldkit.precoding.axes import ROLES, arrange, parse_axes

# 64 users of 16 antennas, served by 8,192. A sparse file can declare more at no cost.
MAX_CHANNEL_NUMBERS = 2**23
LABEL_ROLES = {
    "users": r"(user|ue)s?[\W\d_]*",
    "receive": r"(rx|receive\w*)[\W\d_]*",
    "transmit": r"(tx|transmit\w*)[\W\d_]*",
}


def read_channels(
    paths: Sequence[Path],
    name: str | None = None,
    axes: str | None = None,
    users: int | None = None,
) -> tuple[np.ndarray, list[Source]]:
    """Return the channels of all users, and where they were found.

    Args:
        paths: One file with every user's channel, or one file for each user.
        name: The array's name, if it is not `H`, `channels` or the only array.
        axes: The role of each axis of the stored arrays, separated by commas.
        users: The number of users, where other options imply it.
    """
    blocks, labels, sources = [], [], []
    for path in paths:
        file = DataFile.open(path)
        variable = file.choose(name, ["H", "channels"], "--name")
        loaded, label = file.load(variable), file.label(variable)
        if axes is None:
            roles = _usual_roles(variable, label, len(paths) > 1, users)
        else:
            roles = _given_roles(variable, label, axes)
        cell_roles = roles[: len(roles) - len(variable.shape)]
        inner = roles[len(cell_roles) :]
        arrays = [
            _dense(a, inner, label) for a in (loaded if variable.cells else [loaded])
        ]
        if cell_roles:
            stack = np.stack(_padded(arrays, inner, [label] * len(arrays)))
            arrays = [stack.reshape(variable.cells + stack.shape[1:])]
        blocks += [arrange(array, roles) for array in arrays]
        labels += [label] * len(arrays)
        shown = ("users",) * bool(variable.cells and not cell_roles) + roles
        sources.append(file.source(variable, ",".join(shown)))
    if len(blocks) > 1:
        roles = ("batch",) * (blocks[0].ndim - 3) + ROLES[1:]
        blocks = [np.concatenate(_padded(blocks, roles, labels, free="users"), axis=-3)]
    return blocks[0], sources


def _given_roles(variable: Variable, label: str, axes: str) -> tuple[str, ...]:
    """Return the roles of the cells' axes and then the arrays', or of the arrays' alone."""
    faults = []
    for cells in (variable.cells, ())[: 2 if len(variable.cells) == 1 else 1]:
        try:
            return parse_axes(axes, cells + variable.shape)
        except ValueError as error:
            faults.append(error)
    raise ValueError(f"{label} is {variable.size_text}: --{faults[0]}")


def _usual_roles(
    variable: Variable, label: str, one_of_several: bool, users: int | None
) -> tuple[str, ...]:
    shape, own = variable.shape, ROLES[2:]
    described = f"{label} is {variable.size_text}"
    if len(shape) < 2:
        raise ValueError(
            f"{described}, but a channel is a matrix: receive antennas × transmit "
            "antennas; for one receive antenna give --axes transmit"
        )
    for axis, text in enumerate(variable.labels):
        for role, pattern in LABEL_ROLES.items():
            if role != own[axis] and re.fullmatch(pattern, text, re.IGNORECASE):
                other = "receive" if role == "transmit" else "transmit"
                order = f"{other},{role}" if axis else f"{role},{other}"
                raise ValueError(
                    f"{described}, and its label {text!r} does not fit receive × "
                    f"transmit; if the label is right, give --axes {order}"
                )
    batch = ["batch"] * (len(shape) - 2)
    if len(variable.cells) > 1:
        others = ["batch"] * (len(variable.cells) - 1)
        layouts = [["users", *others, *own, *batch], [*others, "users", *own, *batch]]
    elif one_of_several or variable.cells or not batch:
        return (*own, *batch) if variable.matlab else (*batch, *own)
    elif not variable.matlab:
        return (*batch[1:], "users", *own)
    else:  # all of these are found in .mat files, and any numbers fit each of them
        layouts = [[*own, "users", *batch[1:]], ["users", *own, *batch[1:]]]
        layouts += [[*batch[1:], "users", *own]] * (len(batch) > 1)
    shape = variable.cells + shape
    fitting = [roles for roles in layouts if shape[roles.index("users")] == users]
    if len(fitting) == 1:
        return tuple(fitting[0])
    choices = " or ".join(f"--axes {','.join(roles)}" for roles in fitting or layouts)
    raise ValueError(
        f"{described}, and the data cannot tell which axis is which; give {choices}"
    )


def _dense(array: Any, roles: tuple[str, ...], label: str) -> np.ndarray:
    if len(roles) > array.ndim > 1:  # MATLAB drops last axes of length 1
        array = array.reshape(array.shape + (1,) * (len(roles) - array.ndim))
    if len(roles) != array.ndim:
        raise ValueError(f"{label} has cells with different numbers of axes")
    own = tuple(
        n for n, role in zip(array.shape, roles, strict=True) if role != "batch"
    )
    if 0 in own:
        raise ValueError(
            f"{label} holds an empty channel ({format_shape(array.shape)})"
        )
    if is_sparse(array):
        own = array.shape
    check_problem(label, own, MAX_CHANNEL_NUMBERS)
    return array.toarray() if is_sparse(array) else array


def _padded(
    arrays: list[np.ndarray], roles: tuple[str, ...], labels: list[str], free: str = ""
) -> list[np.ndarray]:
    """Give channels with fewer receive antennas rows of zeros, which carry nothing."""

    def sizes(array: np.ndarray) -> str:
        if array.ndim != len(roles):
            return "another number of batch axes"
        return " and ".join(
            f"{n} transmit antennas" if role == "transmit" else f"{n} along {role}"
            for n, role in zip(array.shape, roles, strict=True)
            if role not in ("receive", free)
        )

    for array, label in zip(arrays, labels, strict=True):
        if sizes(array) != sizes(arrays[0]):
            raise ValueError(
                f"{label} has {sizes(array)}, but the first channel has "
                f"{sizes(arrays[0])}"
            )
    most = np.max([array.shape for array in arrays], axis=0)
    grows = np.array(roles) == "receive"
    return [np.pad(a, [(0, n) for n in (most - a.shape) * grows]) for a in arrays]


def read_precoders(
    path: Path, batch: tuple[int, ...], core: tuple[int, int]
) -> tuple[np.ndarray, Source]:
    """Return the precoders of an earlier result, which must broadcast to `batch`."""
    file = DataFile.open(path)
    variable = file.choose(None, ["precoders"], "--x0")
    array = None if variable.cells else file.load(variable)
    if isinstance(array, np.ndarray) and array.ndim >= 2:
        array = np.moveaxis(array, (0, 1), (-2, -1)) if variable.matlab else array
        pairs = zip(array.shape[-3::-1], batch[::-1], strict=False)
        fits = array.ndim <= len(batch) + 2 and all(n in (1, m) for n, m in pairs)
        if fits and array.shape[-2:] == core:
            return array, file.source(variable, "the start")
    shape = core + batch if variable.matlab else batch + core
    raise ValueError(
        f"{file.label(variable)} is {variable.size_text}, but --x0 needs precoders of "
        f"{format_shape(shape)}"
    )
