"""The criterion that is a mean over samples, and the stepper that draws from them."""

import math
from functools import partial
from typing import Any, ClassVar, Self

import attrs
import numpy as np

from manifoldkit._support.batching import Datum, data_of, nested, replace
from manifoldkit._support.seeds import start_generator
from manifoldkit._support.validators import check_count
from manifoldkit.arrays import (
    Array,
    Tree,
    any_true,
    finite,
    is_sparse,
    namespace,
    select,
)
from manifoldkit.criteria.criterion import Criterion, Evaluation
from manifoldkit.criteria.function_criterion import Function
from manifoldkit.criteria.functions import declared_data, from_functions
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.linesearch import ScheduledStep
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.minibatches.adam import Adam
from manifoldkit.problem import Point, Problem, as_estimate
from manifoldkit.steppers.line_steppers import LineStepper, RetractionStepper
from manifoldkit.steppers.stepper import Stepper

# The orders of the samples come from streams beyond any that random starts use.
FIRST_STREAM = 2**31
# A test of convergence evaluates all the samples, which adds about a tenth at this rate.
PASSES_PER_TEST = 4


def from_samples(
    value_and_gradient: Function,
    samples: Any,
    *,
    batch_size: int = 64,
    core_ndim: int | tuple[int, ...] | None = None,
    vectorized: bool = False,
    autodiff: str | None = None,
) -> Criterion:
    """Make the criterion that is a mean over samples, of which each step sees a few.

    The default stepper is `Adam` with a falling `ScheduledStep`. The samples are shuffled
    for each pass by the solver's `rng`. All of them are evaluated after every fourth
    pass and at the end, so the result and any claim of convergence are exact. A
    stepper that searches needs exact values, and gets all the samples at each step.

    Args:
        value_and_gradient: `value_and_gradient(x, *minibatch)` returns the mean over
            a minibatch, and its Euclidean gradient. With `autodiff`, only the mean.
        samples: An array with one sample to a row, or a tuple of them, such as inputs
            and labels. A sparse matrix stays sparse, unless `core_ndim`, `vectorized`
            or `autodiff` is given.
        batch_size: The most samples in one call.
        core_ndim: For a batch of problems, how many axes one problem's samples have: a
            number, or one for each array. The first of those counts the samples.
        vectorized: The function takes many problems at once, along the first axis.
        autodiff: "autograd", "torch" or "jax", as in `from_functions`.
    """
    check_count("batch_size", batch_size)
    if core_ndim is None:
        listed = samples if isinstance(samples, tuple) else (samples,)
        if any(map(is_sparse, listed)) and not (autodiff or vectorized):
            # Data are held dense, so the numbers of its rows stand in for a sparse matrix.
            tables = [a.tocsr() if is_sparse(a) else None for a in listed]
            value_and_gradient = partial(_on_rows, value_and_gradient, tables)
            listed = tuple(np.arange(a.shape[0]) if is_sparse(a) else a for a in listed)
        samples = declared_data(listed, 0)[0]
        core_ndim = tuple(a.ndim for a in samples)
    given: Any = {"value" if autodiff else "value_and_gradient": value_and_gradient}
    function = from_functions(
        **given,
        data=samples,
        core_ndim=core_ndim,
        vectorized=vectorized,
        autodiff=autodiff,
    )
    counts = [a.shape[a.ndim - ndim] if ndim else 0 for a, ndim in data_of(function)]
    if len(set(counts)) != 1 or not counts[0]:
        raise ValueError(
            "samples must be arrays with the same number of rows, at least one, "
            f"but they have {counts}"
        )
    return SampleMean(counts[0], min(int(batch_size), counts[0]), function)


@attrs.frozen(eq=False, slots=False)
class SampleMean(TunedCriterion):
    """What `Criterion.from_samples` makes: the mean over all `count` samples."""

    count: int
    batch_size: int
    function: Any = nested()

    thread_safe: ClassVar[bool] = False

    def bind(self, manifold: Manifold) -> tuple[Criterion, Manifold]:
        return replace(self, function=self.function.bind(manifold)[0]), manifold

    def stepper(self, given: Stepper | None, seed: int) -> Stepper | None:
        if self.batch_size == self.count:
            return given
        stepper = given or RetractionStepper(
            Adam(relative=True), ScheduledStep(_falling)
        )
        if isinstance(stepper, LineStepper) and not stepper.stepsize.searches:
            return _MinibatchStepper(stepper, seed)
        return stepper

    def evaluate(self, x: Array) -> Evaluation:
        size, count = self.batch_size, self.count
        value, gradient, _ = self.minibatch(slice(size)).evaluate(x)
        for first in range(size, count, size):
            part = self.minibatch(slice(first, min(first + size, count))).evaluate(x)
            if (share := (count - first) / size) < 1:
                part = Evaluation(share * part.value, share * part.gradient)
            value, gradient = value + part.value, gradient + part.gradient
        return Evaluation(size / count * value, size / count * gradient)

    def minibatch(self, rows: slice | np.ndarray) -> Criterion:
        """Return the mean over the samples at `rows`."""
        data = [Datum(_taken(rows, a, ndim), ndim) for a, ndim in self.function.data]
        return replace(self.function, data=tuple(data))

    def _fed_through(self, convert: Function) -> Self:
        return replace(self, function=self.function._fed_through(convert))


def _on_rows(function: Function, tables: list, x: Array, *data: Array) -> Any:
    pairs = zip(tables, data, strict=True)
    return function(x, *(a if table is None else table[a] for table, a in pairs))


def _taken(rows: slice | np.ndarray, array: Array, core_ndim: int) -> Array:
    axis = array.ndim - core_ndim
    if type(array) is np.ndarray or isinstance(rows, slice):
        # NumPy's `take` would first copy the whole of an array that is not stored by rows.
        return array[(slice(None),) * axis + (rows, ...)]
    xp = namespace(array)
    return xp.take(array, xp.asarray(rows, device=array.device), axis=axis)


def _falling(step: int) -> float:
    """Return steps that can cross a manifold many times, and whose squares have a sum."""
    return 0.1 / (1 + step / 100)


class _Shuffle:
    """The order of the samples in one pass, which all problems of a batch share."""

    def __init__(self, rng: np.random.Generator, count: int, size: int) -> None:
        # The last minibatch is filled up from the first, as a smaller one is noisier.
        self.rows = np.resize(rng.permutation(count), (math.ceil(count / size), size))


@attrs.frozen(eq=False)
class _MinibatchStepper(Stepper):
    """Shows a stepper that does not search a new minibatch at each step."""

    inner: Stepper
    seed: int

    def step(
        self, problem: Problem, point: Point, memory: Tree
    ) -> tuple[Point, Tree, Array]:
        whole: Any = problem.criterion
        if memory is None:
            norm = problem.manifold.norm(point.x, point.gradient)
            memory = 0, None, point._replace(gradient_norm=norm), None
        steps, shuffle, estimate, inner = memory
        per_pass = math.ceil(whole.count / whole.batch_size)
        passes, place = divmod(steps, per_pass)
        if not place:
            shuffle = _Shuffle(
                self._generator(1 + passes), whole.count, whole.batch_size
            )
        view = problem._replace(criterion=whole.minibatch(shuffle.rows[place]))
        end, inner, _ = self.inner.step(view, estimate, inner)
        if any_true(stayed := end.value == estimate.value):
            fresh = view.evaluate(end.x)
            end = select(stayed & finite(fresh.value + fresh.gradient_norm), fresh, end)
        tested = (steps + 1) % (PASSES_PER_TEST * per_pass) == 0
        shown = problem.evaluate(end.x) if tested else as_estimate(end)
        return shown, (steps + 1, shuffle, end, inner), False

    def _opening(self, problem: Problem) -> Problem:
        whole: Any = problem.criterion
        rows = self._generator(0).choice(whole.count, whole.batch_size, replace=False)
        return problem._replace(criterion=whole.minibatch(rows))

    def _generator(self, stream: int) -> np.random.Generator:
        return start_generator(self.seed, FIRST_STREAM + stream)
