"""Which of the solver's options the recoveries take, and why not the others."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, TypeVar, cast

from manifoldkit.arrays import Seed
from manifoldkit.solver import StoppingRule, solver_options
from manifoldkit.steppers import Stepper

if TYPE_CHECKING:
    from manifoldkit.recovery.watch import RecoveryProgress

RecoveryCallback: TypeAlias = Callable[["RecoveryProgress"], object]
Function = TypeVar("Function", bound=Callable[..., Any])

_WHY_NOT = {
    "stepper": "it changes method as x fills up, and most methods take no manifold steps",
    "starts": "the problem is convex, so every start leads to the same least norm",
    "rng": "the problem is convex, and is solved from zero",
    "n_jobs": "it solves one problem, not a batch",
    "progress": "it solves one problem, not a batch; verbose=True prints its steps",
}


class RecoveryOptions(TypedDict, total=False):
    """The options of every recovery.

    Attributes:
        stopping: `MaxTime`, `MaxIterations` and `StopWhen`, which end it with the best
            answer so far.
        callbacks: Functions that get a `RecoveryProgress` at the start and after each
            step.
        history: Whether the result keeps the course of the solve.
        verbose: Print each step.
    """

    stopping: StoppingRule | None
    callbacks: RecoveryCallback | Sequence[RecoveryCallback]
    history: bool
    verbose: bool


class HermitianOptions(RecoveryOptions, total=False):
    """Those, and the options of a fit that may have local minima.

    Attributes:
        stepper: How the fit steps; by default L-BFGS.
        rng: The seed or generator of its random starts.
        starts: The most starts. The rest are skipped once a fit is exact, or half of
            the starts, and at least two, have led to the best.
    """

    stepper: Stepper | None
    rng: Seed
    starts: int


def recovery_options(kind: type, **defaults: Any) -> Callable[[Function], Function]:
    """Do as `solver_options`, and explain each option that `kind` leaves out."""

    def decorate(function: Function) -> Function:
        checked = solver_options(kind, **defaults)(function)

        @functools.wraps(checked)
        def call(*args: Any, **given: Any) -> Any:
            for name in given:
                if name in _WHY_NOT and name not in kind.__annotations__:
                    raise TypeError(
                        f"{function.__name__}() takes no {name}: {_WHY_NOT[name]}"
                    )
            return checked(*args, **given)

        return cast(Function, call)

    return decorate
