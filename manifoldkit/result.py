"""What a solve returns."""

import collections
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import Array, to_numpy
from manifoldkit.status import Status

_MEMBERS = np.empty(max(Status) + 1, dtype=object)
for _member in Status:
    _MEMBERS[_member] = _member


def statuses(codes: Array) -> Any:
    """Return integer codes as a `Status`, or as a NumPy array of them."""
    return _MEMBERS[to_numpy(codes)]


class History(NamedTuple):
    """The course of a solve, as NumPy arrays of shape `(iterations + 1, *batch)`.

    Row 0 is the start. A problem that finished early repeats its last entry. With
    several starts, the course is that of the start that won.
    """

    value: np.ndarray
    gradient_norm: np.ndarray
    seconds: np.ndarray


@attrs.frozen(eq=False, repr=False)
class Result:
    """The outcome of each problem of a batch. A failed problem holds NaN.

    Attributes:
        x: The points, of shape `(*batch, *manifold.shape)`.
        value: The criterion there, with the user's sign.
        gradient_norm: The length of the Riemannian gradient there.
        iterations: The steps that led there.
        status: A `Status`, or for a batch a NumPy array of them.
        converged: Whether the gradient test holds.
        upper_bound: A bound on the global maximum, if the criterion knows one.
        history: The course of the solve, if it was asked for.
        seconds: The time that the whole solve took.
    """

    x: Array
    value: Array
    gradient_norm: Array
    iterations: Array
    status: Any
    converged: Array
    upper_bound: Array | None = None
    history: History | None = None
    seconds: float = 0.0

    def __repr__(self) -> str:
        batch = tuple(self.value.shape)
        counts = collections.Counter(np.ravel(np.asarray(self.status, dtype=object)))
        rows = {
            "status": "; ".join(
                f"{count} {status}" if batch else str(status)
                for status, count in counts.most_common()
            ),
            "value": _summary(self.value, ".10g"),
            "upper bound": _summary(self.upper_bound, ".10g"),
            "gradient norm": _summary(self.gradient_norm, ".2g"),
            "iterations": _summary(self.iterations, ".0f"),
            "time": f"{self.seconds:.3g} s",
        }
        title = f"Result of a batch of shape {batch}" if batch else "Result"
        lines = [f"  {name:<14} {text}" for name, text in rows.items() if text]
        return "\n".join([title, *lines])


def _summary(array: Array | None, style: str) -> str:
    if array is None:
        return ""
    numbers = to_numpy(array)
    if numbers.ndim == 0:
        return format(numbers, style)
    numbers = numbers[~np.isnan(numbers)]
    if numbers.size == 0:
        return ""
    low, middle, high = (format(q, style) for q in np.quantile(numbers, [0, 0.5, 1]))
    return f"median {middle}, from {low} to {high}"
