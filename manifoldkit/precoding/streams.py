"""Which stream belongs to which user."""

from typing import NamedTuple

import numpy as np

from manifoldkit.arrays import Array, convert_like, namespace


class Streams(NamedTuple):
    """The layout of matrices with one column for each stream, user after user.

    Attributes:
        counts: The streams of each user.
        owned: 1 where the user (row) owns the stream (column), else 0.
        together: 1 where two streams have the same user, else 0.
        slots: The columns of each user in turn, padded to the largest count.
        used: 0 for the padding among `slots`, of shape `(users, 1, largest count)`.
        places: The position of each stream among `slots`.
    """

    counts: tuple[int, ...]
    owned: Array
    together: Array
    slots: Array
    used: Array
    places: Array

    @classmethod
    def like(cls, counts: tuple[int, ...], model: Array) -> "Streams":
        """Return the layout in the library, device and precision of `model`."""
        xp = namespace(model)
        owned = np.repeat(np.eye(len(counts)), counts, axis=1)
        used = np.arange(max(counts)) < np.array(counts)[:, None]
        slots = np.maximum(np.cumsum(used) - 1, 0)
        masks = convert_like((owned, owned.T @ owned, 1.0 * used[:, None]), model)
        slots, places = (
            xp.asarray(index, device=model.device)
            for index in (slots, np.flatnonzero(used))
        )
        return cls(counts, masks[0], masks[1], slots, masks[2], places)

    def split(self, x: Array) -> Array:
        """Turn `(..., rows, streams)` into `(..., users, rows, largest count)`."""
        xp = namespace(x)
        x = xp.take(x, self.slots, axis=-1)
        x = xp.reshape(x, (*x.shape[:-1], len(self.counts), max(self.counts)))
        return xp.moveaxis(x, -2, -3) * self.used

    def join(self, blocks: Array) -> Array:
        """Undo `split`."""
        xp = namespace(blocks)
        x = xp.moveaxis(blocks, -3, -2)
        x = xp.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))
        return xp.take(x, self.places, axis=-1)

    def scatter(self, x: Array) -> Array:
        """Turn `(..., rows, streams)` into its block-diagonal form, with all users' rows."""
        blocks = x[..., None, :, :] * self.owned[:, None, :]
        return stack_rows(blocks)

    def gather(self, x: Array) -> Array:
        """Return the diagonal blocks of `(..., users · rows, streams)`, side by side."""
        xp, users = namespace(x), len(self.counts)
        blocks = xp.reshape(
            x, (*x.shape[:-2], users, x.shape[-2] // users, x.shape[-1])
        )
        return xp.sum(blocks * self.owned[:, None, :], axis=-3)


def stack_rows(blocks: Array) -> Array:
    """Turn `(..., users, rows, columns)` into `(..., users · rows, columns)`."""
    *batch, users, rows, columns = blocks.shape
    return namespace(blocks).reshape(blocks, (*batch, users * rows, columns))
