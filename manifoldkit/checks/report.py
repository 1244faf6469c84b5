"""Running a list of checks, and the verdict that results."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from manifoldkit._support.imports import require

# Tolerances, as powers of the machine epsilon.
IDENTITY, DERIVATIVE = 1 / 2, 1 / 3


class Finding(NamedTuple):
    """The outcome of one check.

    Attributes:
        name: What was checked.
        error: The worst relative error; infinite if the part raised or gave NaN.
        tolerance: The greatest error that passes.
        cause: The likely fault; empty if the check passed.
        curve: For a derivative, the steps of the differences and the error at each.
    """

    name: str
    error: float
    tolerance: float
    cause: str = ""
    curve: tuple[np.ndarray, np.ndarray] | None = None

    @property
    def ok(self) -> bool:
        """Whether the check passed."""
        return self.error <= self.tolerance


@attrs.frozen(eq=False, repr=False)
class Report:
    """The verdict on a part. It is true if the part passed, and prints as a table.

    Attributes:
        subject: The part that was checked.
        findings: The checks that applied to it.
    """

    subject: str
    findings: tuple[Finding, ...]

    @property
    def failures(self) -> list[Finding]:
        """The checks that failed; the later ones may follow from the first."""
        return [finding for finding in self.findings if not finding.ok]

    @property
    def ok(self) -> bool:
        """Whether every check passed."""
        return not self.failures

    @property
    def cause(self) -> str:
        """The likely fault behind the first failure; empty if there is none."""
        return "" if self.ok else self.failures[0].cause

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        verdict = "passes all" if self.ok else f"fails {len(self.failures)} of"
        lines = [f"{self.subject} {verdict} {len(self.findings)} checks"]
        width = max(len(finding.name) for finding in self.findings)
        for finding in self.findings:
            mark = "ok" if finding.ok else "FAIL"
            row = f"{mark:<4}  {finding.name:<{width}}  {finding.error:<7.0e}"
            lines.append(f"  {row}  {finding.cause}".rstrip())
        return "\n".join(lines)

    def plot(self, axes: Any = None) -> Any:
        """Draw each derivative's error against the step, and return the axes.

        A right derivative gives a deep valley, a wrong one a plateau.
        """
        if axes is None:
            axes = require("matplotlib.pyplot", "plot").subplots()[1]
        for finding in self.findings:
            if finding.curve is not None:
                axes.loglog(*finding.curve, ".-", label=finding.name)
        axes.set(xlabel="relative step", ylabel="relative error")
        axes.legend()
        return axes


class Measurement(NamedTuple):
    """What a check returns if it has more to say than the error."""

    error: float
    cause: str = ""
    curve: tuple[np.ndarray, np.ndarray] | None = None


Measure: TypeAlias = Callable[[Any], "float | Measurement"]


class Checklist:
    """Functions that each measure one error of a case.

    One that raises `NotImplementedError` does not apply, and is left out.
    """

    def __init__(self) -> None:
        self._checks: list[tuple[str, str, float, Measure]] = []

    def add(
        self, name: str, cause: str, power: float = IDENTITY
    ) -> Callable[[Measure], Measure]:
        """Return a decorator that lists a check, with its usual cause of failure."""

        def register(measure: Measure) -> Measure:
            self._checks.append((name, cause, power, measure))
            return measure

        return register

    def run(self, case: Any, epsilon: float) -> Iterator[Finding]:
        """Yield the finding of each check that applies to `case`."""
        for name, usual, power, measure in self._checks:
            try:
                with np.errstate(all="ignore"):
                    outcome = measure(case)
            except NotImplementedError:
                continue
            except ImportError:
                raise
            # Whatever a faulty part raises is a finding about it.
            except Exception as error:
                raised = f"{usual} ({type(error).__name__}: {error})"
                outcome = Measurement(math.inf, raised)
            if not isinstance(outcome, Measurement):
                outcome = Measurement(outcome)
            size = math.inf if math.isnan(outcome.error) else float(outcome.error)
            tolerance = epsilon**power
            cause = "" if size <= tolerance else outcome.cause or usual
            yield Finding(name, size, tolerance, cause, outcome.curve)
