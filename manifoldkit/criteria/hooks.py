"""What the solver may use of a criterion, resolved once for each solve."""

from functools import cache
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from manifoldkit._support.batching import data_of
from manifoldkit._support.overrides import is_built_in, overridden
from manifoldkit.arrays import Array, namespace
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.manifolds.manifold import Manifold

if TYPE_CHECKING:
    from manifoldkit.steppers.stepper import Stepper


class TunedCriterion(Criterion):
    """A built-in criterion with hints for the solver that users' criteria do without.

    Attributes:
        preconditioner_lifetime: The steps for which one `preconditioner` serves.
        curvature_memory: The past steps from which it pays to estimate the curvature
            that the preconditioner misses. The better that is, the fewer.
        thread_safe: Several threads may evaluate it at once. If not, a batch is spread
            over cores only when `n_jobs` asks for it.
        riemannian: The gradient and the Hessian are Riemannian already.
    """

    preconditioner_lifetime: ClassVar[int] = 1
    curvature_memory: ClassVar[int] = 4
    thread_safe: ClassVar[bool] = True
    riemannian: bool = False

    def withheld(self) -> tuple[str, ...]:
        """Name the optional methods that the class has, but this instance cannot serve."""
        return ()

    def hooks(self) -> "Hooks":
        """Return what may be used of it. A stand-in for another gives the other's."""
        return _hooks(type(self), self.withheld(), self.riemannian)

    def aimed(self, maximize: bool) -> Self:
        """Return the bound criterion, prepared for the direction in which it is solved."""
        return self

    def stepper(self, given: "Stepper | None", seed: int) -> "Stepper | None":
        """Return the stepper that runs, given the user's choice and the solve's seed."""
        return given

    def encode(self, x: Array) -> Array:
        """Map the user's points to a bound criterion's coordinates, keeping lengths."""
        return x

    def decode(self, x: Array) -> Array:
        """Undo `encode`."""
        return x

    def repair_start(self, manifold: Manifold, x: Array) -> Array:
        """Move a user's start off the points at which the criterion is degenerate."""
        return x

    @property
    def prototype(self) -> Array | None:
        """An array for the points to be like, if not the first of the data."""
        return None


class Hooks(NamedTuple):
    """Whether each optional method of a criterion may be used, and its hints.

    Attributes:
        foreign: A user wrote it, so it gets copies of the points, which it might change.
    """

    value: bool
    hessian: bool
    restrict: bool
    precondition: bool
    start: bool
    further_starts: bool
    upper_bound: bool
    gradient_scale: bool
    rounding: bool
    preconditioner_lifetime: int
    curvature_memory: int
    riemannian: bool
    foreign: bool


_OPTIONAL = Hooks._fields[:9]


def hooks_of(criterion: Criterion) -> Hooks:
    """Return what may be used of a criterion."""
    if isinstance(criterion, TunedCriterion):
        return criterion.hooks()
    return _hooks(type(criterion), (), False)


@cache
def _hooks(kind: type, withheld: tuple[str, ...], riemannian: bool) -> Hooks:
    own = overridden(kind, Criterion)
    if own - {*_OPTIONAL, "preconditioner", "faults", "bind"}:
        # The function itself has changed, and the inherited methods describe the old one.
        withheld += tuple(name for name in _OPTIONAL if name != "start")
    usable = {
        name: name in own
        or (
            name not in withheld and getattr(kind, name) is not getattr(Criterion, name)
        )
        for name in _OPTIONAL
    }
    hints = kind if issubclass(kind, TunedCriterion) else TunedCriterion
    return Hooks(
        **usable,
        preconditioner_lifetime=hints.preconditioner_lifetime,
        curvature_memory=hints.curvature_memory,
        riemannian=riemannian,
        foreign=not is_built_in(kind),
    )


def bind(criterion: Criterion, manifold: Manifold) -> tuple[Criterion, Manifold]:
    """Return `criterion.bind(manifold)`, unless that would drop a user's methods.

    A built-in criterion may hand over to a faster class, which knows nothing of them.
    """
    bound, fitted = criterion.bind(manifold)
    if is_built_in(type(bound)) and overridden(type(criterion), Criterion) - {"bind"}:
        return criterion, manifold
    return bound, fitted


def encode(criterion: Criterion, x: Array) -> Array:
    """Map the user's points or tangents to a bound criterion's coordinates."""
    return criterion.encode(x) if isinstance(criterion, TunedCriterion) else x


def decode(criterion: Criterion, x: Array) -> Array:
    """Undo `encode`."""
    return criterion.decode(x) if isinstance(criterion, TunedCriterion) else x


def prototype_of(part: Criterion | Manifold) -> Array | None:
    """Return an array whose library, device and precision the points take, if any."""
    if isinstance(part, TunedCriterion) and (model := part.prototype) is not None:
        return model
    for array, _ in data_of(part):
        if namespace(array).isdtype(array.dtype, ("real floating", "complex floating")):
            return array
    return None
