"""The solver's options, which every one-call function takes."""

import difflib
import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeAlias, TypedDict, TypeVar, Unpack

from manifoldkit._support.libraries import call_on_workable
from manifoldkit.arrays import Seed
from manifoldkit.solver.progress import Progress
from manifoldkit.solver.stopping import StoppingRule, with_defaults
from manifoldkit.steppers import Stepper

Callback: TypeAlias = Callable[[Progress], object]
Arguments = ParamSpec("Arguments")
Answer = TypeVar("Answer")


class RunOptions(TypedDict, total=False):
    """The options of one solve.

    Attributes:
        rng: The seed or generator of random starts.
        starts: How many starts each problem gets, of which the best outcome is
            returned. All but the first are random.
        n_jobs: How many cores share a batch; -1 is all. By default all for a large
            batch, unless there are callbacks or plain functions, which may not be
            safe in threads.
        progress: Show how much of a batch is done.
        verbose: Print each iteration.
    """

    rng: Seed
    starts: int
    n_jobs: int | None
    progress: bool
    verbose: bool


class SolverOptions(RunOptions, total=False):
    """The settings of a `Solver`, and the `RunOptions`."""

    stepper: Stepper | None
    stopping: StoppingRule | None
    callbacks: Callback | Sequence[Callback]
    history: bool


SETTINGS: SolverOptions = {
    "stepper": None,
    "stopping": None,
    "callbacks": (),
    "history": False,
}
RUN_DEFAULTS: RunOptions = {
    "rng": 0,
    "starts": 1,
    "n_jobs": None,
    "progress": False,
    "verbose": False,
}


def merged(options: SolverOptions, **defaults: Unpack[SolverOptions]) -> SolverOptions:
    """Return a user's options, with a function's own defaults for what they leave open.

    A stopping rule gains those of the default's rules whose kind it lacks.
    """
    given: Any = {k: v for k, v in options.items() if v is not None or k == "rng"}
    if "stopping" in given and (own := defaults.get("stopping")):
        given["stopping"] = with_defaults(given["stopping"], own)
    return defaults | given


def solver_options(
    kind: type = SolverOptions, **defaults: Unpack[SolverOptions]
) -> Callable[[Callable[Arguments, Answer]], Callable[Arguments, Answer]]:
    """Show each option in the signature of a function with `**options`, and check them.

    `defaults` are the function's own. Options that it names itself are left to it.
    """

    def decorate(function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        shown: dict[str, Any] = {**SETTINGS, **RUN_DEFAULTS, **defaults}
        keyword, types = inspect.Parameter.KEYWORD_ONLY, kind.__annotations__
        added = [
            inspect.Parameter(name, keyword, default=default, annotation=types[name])
            for name, default in shown.items()
            if name in types and name not in signature.parameters
        ]
        known = {parameter.name for parameter in own + added}

        @functools.wraps(function)
        def call(*args: Any, **given: Any) -> Answer:
            for name in given.keys() - known:
                close = difflib.get_close_matches(name, known, 1)
                advice = f"; did you mean {close[0]!r}?" if close else ""
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument "
                    f"{name!r}{advice}"
                )
            options: Any = given
            options = merged(options, **defaults) if defaults else options
            return call_on_workable(function, args, options)

        call.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        return call

    return decorate
