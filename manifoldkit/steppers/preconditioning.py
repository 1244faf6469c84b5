"""A criterion's preconditioner, kept from step to step."""

from typing import NamedTuple

from manifoldkit.arrays import Array, Tree, copied, stretch
from manifoldkit.problem import Point, Problem


class Preconditioner(NamedTuple):
    """The criterion's preconditioner, and the steps that it has served."""

    arrays: Tree
    age: int


def refresh(
    problem: Problem, point: Point, previous: Preconditioner | None
) -> Preconditioner | None:
    """Return the preconditioner for a step from `point`, or None if none is offered."""
    criterion = problem.criterion
    if previous is None:
        if not problem.hooks.precondition:
            return None
    elif previous.age < problem.hooks.preconditioner_lifetime:
        return Preconditioner(previous.arrays, previous.age + 1)
    return Preconditioner(criterion.preconditioner(point.x, point.shared), 1)


def retain(problem: Problem, used: Preconditioner | None) -> Preconditioner | None:
    """Return what to keep for the next step: no arrays, if they will not serve again."""
    if used is None or used.age < problem.hooks.preconditioner_lifetime:
        return used
    return Preconditioner(None, used.age)


def apply(
    problem: Problem, x: Array, v: Array, preconditioner: Preconditioner
) -> Array:
    """Return the criterion's image of `v`, which may be off the tangent space."""
    if problem.hooks.foreign:
        x, v = copied((x, v))
    image = problem.criterion.precondition(x, v, preconditioner.arrays)
    return stretch(1 / abs(problem.factor), image)


def precondition(
    problem: Problem, point: Point, v: Array, preconditioner: Preconditioner | None
) -> Array:
    """Apply a preconditioner to the tangent `v`; None leaves it as it is."""
    if preconditioner is None:
        return v
    return problem.manifold.project(point.x, apply(problem, point.x, v, preconditioner))
