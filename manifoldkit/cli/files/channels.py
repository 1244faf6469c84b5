"""Channels, from one file or one for each user, as (..., users, receive, transmit)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from manifoldkit.cli.files.reading import DataFile, is_matlab, is_sparse
from manifoldkit.cli.files.variable import check_problem, format_shape

ROLES = ("batch", "users", "receive", "transmit")


def read_channels(
    paths: Sequence[Path],
    name: str | None = None,
    axes: str | None = None,
    users: int | None = None,
) -> np.ndarray:
    """Return the channels of all users.

    Args:
        paths: One file with every user's channel, or one file for each user.
        name: The array's name, if it is not `H`, `channels` or the only matrix.
        axes: The role of each axis of the stored arrays, separated by commas.
        users: The number of users, where other options imply it.
    """
    arrays = []
    for path in paths:
        file = DataFile.open(path)
        variable = file.choose(name, ["H", "channels"], "--name")
        loaded = file.load(variable)
        cells = loaded if isinstance(loaded, list) else [loaded]
        arrays += [(cell, file.label(variable), is_matlab(path)) for cell in cells]
    blocks = []
    for array, label, matlab in arrays:
        if array.ndim < 2 or 0 in array.shape[-2:]:
            raise ValueError(
                f"{label} is {format_shape(array.shape)}, but a channel is a matrix: "
                "receive antennas × transmit antennas"
            )
        if axes is not None:
            roles = _parse_roles(axes, array.shape, label)
        elif len(arrays) > 1 or array.ndim == 2:
            batch = ["batch"] * (array.ndim - 2)
            roles = [*ROLES[2:], *batch] if matlab else [*batch, *ROLES[2:]]
        else:
            roles = _roles_of_all_users(array.shape, label, matlab, users)
        sizes = zip(array.shape, roles, strict=True)
        check_problem(label, tuple(n for n, role in sizes if role != "batch"))
        blocks.append(_arranged(array.toarray() if is_sparse(array) else array, roles))
    return blocks[0] if len(blocks) == 1 else _joined(blocks, [a[1] for a in arrays])


def _parse_roles(axes: str, shape: tuple[int, ...], label: str) -> list[str]:
    roles = axes.lower().replace(",", " ").split()
    counts = [roles.count(role) for role in ROLES]
    if sum(counts) != len(roles) or counts[1] > 1 or counts[2:] != [1, 1]:
        raise ValueError(
            f"--axes {axes}: name each axis as batch, users, receive or transmit, with "
            "receive and transmit once each and users at most once"
        )
    if len(roles) != len(shape):
        raise ValueError(
            f"{label} is {format_shape(shape)}, but --axes names {len(roles)} axes"
        )
    return roles


def _roles_of_all_users(
    shape: tuple[int, ...], label: str, matlab: bool, users: int | None
) -> list[str]:
    batch = ["batch"] * (len(shape) - 3)
    numpy_order = [*batch, *ROLES[1:]]
    if not matlab:
        return numpy_order
    # All of these are found in .mat files, and any numbers fit each of them.
    layouts = [["receive", "transmit", "users", *batch], [*ROLES[1:], *batch]]
    layouts += [numpy_order] * bool(batch)
    fitting = [roles for roles in layouts if shape[roles.index("users")] == users]
    if len(fitting) == 1:
        return fitting[0]
    choices = " or ".join(f"--axes {','.join(roles)}" for roles in fitting or layouts)
    raise ValueError(
        f"{label} is {format_shape(shape)}, and the data cannot tell which axis is "
        f"which; give {choices}"
    )


def _arranged(array: np.ndarray, roles: list[str]) -> np.ndarray:
    if "users" not in roles:
        array, roles = array[None], ["users", *roles]
    return array.transpose(
        sorted(range(len(roles)), key=lambda k: ROLES.index(roles[k]))
    )


def _joined(blocks: list[np.ndarray], labels: list[str]) -> np.ndarray:
    """Join users, giving those with fewer antennas rows of zeros, which carry nothing."""
    first = blocks[0]
    for block, label in zip(blocks, labels, strict=True):
        if (block.shape[:-3], block.shape[-1]) != (first.shape[:-3], first.shape[-1]):
            raise ValueError(
                f"{label} has {_describe(block)}, but the first user's channel has "
                f"{_describe(first)}"
            )
    receive = max(block.shape[-2] for block in blocks)
    unpadded = [(0, 0)] * (first.ndim - 2)
    return np.concatenate(
        [np.pad(b, [*unpadded, (0, receive - b.shape[-2]), (0, 0)]) for b in blocks],
        axis=-3,
    )


def _describe(block: np.ndarray) -> str:
    batch = f" in a batch of {format_shape(block.shape[:-3])}" * (block.ndim > 3)
    return f"{block.shape[-1]} transmit antennas{batch}"
