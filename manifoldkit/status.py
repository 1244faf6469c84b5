"""Why the work on a problem ended."""

import enum


class Status(enum.IntEnum):
    """The outcome of one problem. `str` gives the cause in words, `.name` a keyword.

    Members from `NOT_RUN` on are failures: such a problem has a NaN value.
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

    @property
    def failed(self) -> bool:
        """Whether the problem has no answer at all."""
        return self >= Status.NOT_RUN

    def __str__(self) -> str:
        return self.message

    def __format__(self, specification: str) -> str:
        return format(self.message, specification)

    def __repr__(self) -> str:
        return f"<Status.{self.name}: {self.message}>"
