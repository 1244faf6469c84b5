"""What a solve returns."""

import collections
import enum
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import Array, to_numpy


class Status(enum.IntEnum):
    """The outcome of one problem. `str` gives the cause in words, `.name` a keyword.

    A problem that `failed` has no answer, and a NaN value. Result files hold the codes,
    so they never change.
    """

    message: str

    def __new__(cls, code: int, message: str = "") -> "Status":
        member = int.__new__(cls, code)
        member._value_ = code
        member.message = message
        return member

    CONVERGED = 0, "converged"
    MAX_ITERATIONS = 1, "reached the iteration limit"
    MAX_TIME = 2, "reached the time limit"
    VALUE_SETTLED = 3, "the value stopped changing"
    STOPPED = 4, "stopped by the user's rule"
    STALLED = 5, "stalled: no step improves the value; try check_criterion on it"
    NOT_RUN = 10, "not run"
    BAD_START = 11, "the start is zero, not finite, or has no nearest point"
    NOT_FINITE = 12, "the value or gradient is not finite at the start"
    BAD_DATA = 13, "the data are invalid or not finite"
    A_NOT_FINITE = 20, "A is not finite: it holds NaN or infinity"
    A_NOT_HERMITIAN = 21, "A is not Hermitian"
    A_NOT_POSITIVE_DEFINITE = 22, "A is not positive definite"
    B_NOT_FINITE = 23, "B is not finite: it holds NaN or infinity"
    B_NOT_HERMITIAN = 24, "B is not Hermitian"
    B_NOT_POSITIVE_SEMIDEFINITE = 25, "B is not positive semidefinite"
    B_RANK_TOO_LOW = 26, "B's rank is below p"
    CHANNEL_NOT_FINITE = 40, "a channel is not finite: it holds NaN or infinity"
    SNR_TOO_HIGH = 41, "the SNR, power times channel gain, is above the limit of 120 dB"
    MATRIX_NOT_SEMIDEFINITE = 42, "a matrix is not Hermitian positive semidefinite"
    MATRIX_RANK_TOO_LOW = 43, "the rank of a matrix is below p"
    UNBOUNDED = 50, "unbounded: the value improves without end"
    INFEASIBLE = 51, "the constraints could not be met"

    @property
    def failed(self) -> bool:
        """Whether the problem has no answer at all."""
        return Status.NOT_RUN <= self < Status.UNBOUNDED

    def __str__(self) -> str:
        return self.message

    def __format__(self, specification: str) -> str:
        return format(self.message, specification)

    def __repr__(self) -> str:
        return f"<Status.{self.name}: {self.message}>"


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
        evaluations: How often the criterion was evaluated, from all starts together.
        status: A `Status`, or for a batch a NumPy array of them.
        converged: Whether no point nearby is better.
        upper_bound: A bound on the global maximum, if the criterion knows one.
        history: The course of the solve, if it was asked for.
        seconds: The time that the whole solve took.
        violation: With constraints, the most by which any of them is broken.
        multipliers: For each constraint c, the weights λ for which the gradient of
            f + Σ Re⟨λ, c⟩ vanishes, or with −f if f is maximised.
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
    evaluations: Array | None = None
    violation: Array | None = None
    multipliers: tuple[Array, ...] | None = None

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
            "violation": _summary(self.violation, ".2g"),
            "gradient norm": _summary(self.gradient_norm, ".2g"),
            "iterations": _summary(self.iterations, ".0f"),
            "evaluations": _summary(self.evaluations, ".0f"),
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
