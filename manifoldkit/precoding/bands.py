"""From the user's batch axes to the axes (problems, band), and back."""

import math
from typing import NamedTuple

import numpy as np

from manifoldkit._support.batching import common_batch
from manifoldkit._support.validators import check_count
from manifoldkit.arrays import Array, Shape, namespace, tree_map
from manifoldkit.precoding.arguments import Amounts
from manifoldkit.precoding.user_blocks import reshaped


class Request(NamedTuple):
    """Problems in the user's units.

    Attributes:
        earlier: The precoders of `x0` and its filters; each may be None. Filters alone are
            scaled by √(1 + SINR), which makes them the dual uplink of a sum rate.
    """

    channels: Array
    amounts: Amounts
    earlier: tuple[Array, Array]


def band_axis(power_axis: int | None, batch_ndim: int) -> int | None:
    """Return `power_axis` as a negative number, which broadcasting leaves valid."""
    if power_axis is None:
        return None
    check_count("power_axis", power_axis, least=-64)
    if not -batch_ndim <= power_axis < batch_ndim:
        raise ValueError(
            "power_axis counts among the batch axes of channels, of which there are "
            f"{max(batch_ndim, 0)}, so it cannot be {power_axis}"
        )
    return power_axis % batch_ndim - batch_ndim


class Layout(NamedTuple):
    """The batch shape, and the axis of the band, if any, as a negative number."""

    batch: Shape
    axis: int | None

    @classmethod
    def of(cls, request: Request, axis: int | None) -> "Layout":
        """Return the layout that the arguments broadcast to."""
        channels, amounts, earlier = request
        shapes = [a.shape[:-1] for a in amounts if a is not None and a.ndim > 1]
        shapes += [tuple(a.shape[:-2]) for a in earlier if a is not None]
        batch = tuple(channels.shape[:-3])
        batch = common_batch([batch, *shapes], "the arguments") if shapes else batch
        if axis is None:
            return cls(batch, None)
        for name in ("power", "antenna_power"):
            budget = getattr(amounts, name)
            if np.ndim(budget) > -axis and budget.shape[axis - 1] > 1:
                raise ValueError(
                    f"{name} is the budget for all of power_axis, so its length along "
                    f"that axis must be 1, not {budget.shape[axis - 1]}"
                )
        return cls(batch, axis)

    def flattened(self, request: Request) -> Request:
        """Return the request with two batch axes; shared amounts keep the length 1."""
        channels, amounts, earlier = request
        amounts = Amounts._make(
            a if a is None else a[None, None] if a.ndim == 1 else self._flat(a, 1)
            for a in amounts
        )
        if self.axis:
            budgets = tree_map(
                lambda a: a[:, :1], (amounts.power, amounts.antenna_power)
            )
            amounts = amounts._replace(power=budgets[0], antenna_power=budgets[1])
        earlier = tree_map(lambda a: self._flat(a, 2), earlier)
        return Request(self._flat(channels, 3), amounts, earlier)

    def restored(self, array: Array) -> Array:
        """Undo `flattened` for one array of the results."""
        batch, core = self.batch, tuple(array.shape[2:])
        if not batch:
            return array[(0, 0, ...) if core else (0, 0)]
        if 0 in batch:
            return reshaped(array[:0, ...], batch + core)
        if self.axis is None:
            return reshaped(array, batch + core)
        axis = len(batch) + self.axis
        array = reshaped(array, (*batch[:axis], *batch[axis + 1 :], batch[axis], *core))
        return namespace(array).moveaxis(array, len(batch) - 1, axis)

    def _flat(self, array: Array, core_ndim: int) -> Array:
        xp, core = namespace(array), tuple(array.shape[-core_ndim:])
        if 0 in self.batch:
            # One problem shows the shapes and types of an empty result.
            return xp.ones((1, 1, *core), dtype=array.dtype, device=array.device)
        if tuple(array.shape) != self.batch + core:
            array = xp.broadcast_to(array, self.batch + core)
        band = 1
        if self.axis is not None:
            band = self.batch[self.axis]
            array = xp.moveaxis(array, self.axis - core_ndim, -1 - core_ndim)
        return reshaped(array, (math.prod(self.batch) // band, band, *core))
