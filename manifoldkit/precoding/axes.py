"""Channels in other layouts than (..., users, receive, transmit)."""

from collections.abc import Sequence

from manifoldkit.arrays import Array, Shape, namespace

ROLES = ("batch", "users", "receive", "transmit")


def parse_axes(axes: str | Sequence[str], shape: Shape) -> tuple[str, ...]:
    """Return the role of each axis of `shape`, from a list or "batch,users,transmit"."""
    text = ",".join(map(str, axes)) if isinstance(axes, list | tuple) else str(axes)
    roles = tuple(text.lower().replace(",", " ").split())
    counts = [roles.count(role) for role in ROLES]
    if sum(counts) != len(roles) or max(counts[1:]) > 1 or not counts[3]:
        raise ValueError(
            f"axes {text}: name each axis as batch, users, receive or transmit, with "
            "transmit once, and users and receive at most once each"
        )
    if len(roles) != len(shape):
        raise ValueError(
            f"axes names {len(roles)} axes, but the channels have the shape {tuple(shape)}"
        )
    return roles


def arrange(array: Array, roles: Sequence[str]) -> Array:
    """Return a view as (..., users, receive, transmit); a missing role has length 1."""
    xp = namespace(array)
    listed = [*roles, *(role for role in ROLES[1:] if role not in roles)]
    order = sorted(range(len(listed)), key=lambda k: ROLES.index(listed[k]))
    grown = array[(...,) + (None,) * (len(listed) - len(roles))]
    return xp.permute_dims(grown, tuple(order))
