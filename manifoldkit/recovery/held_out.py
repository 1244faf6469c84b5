"""Completion of noisy data, at the noise level that predicts held-out entries best.

Each fit minimises μ‖X‖_* + ‖known entries − those of X‖² / 2. It is the answer of
`complete_matrix` whose ε is its residual; a given μ lets each fit start from the last.
"""

from typing import NamedTuple

import numpy as np

from manifoldkit.recovery.measurements import KnownEntries
from manifoldkit.recovery.model import Iterate
from manifoldkit.recovery.nuclear_models import NuclearModel
from manifoldkit.recovery.results import product_entries
from manifoldkit.recovery.subproblem import Subproblem
from manifoldkit.recovery.vectors import Array, length
from manifoldkit.result import Status

_HELD_OUT = 0.15
# μ falls by this factor at a time, down to a share of its start at which data are exact.
_FALL, _LEAST = 0.6, 1e-5
# A smaller relative gain in the error is not worth a higher rank.
_LEAST_GAIN = 2e-3
# A subgradient this far off is hidden by noise. Better predictions need it less rough.
_ROUGHEST, _FINEST = 0.2, 0.02
# From this share of known entries on, a step or two of plain shrinking is enough.
_WELL_KNOWN = 1 / 3
# Below 2, where those steps would no longer contract.
_STEP = 1.8
_MOST_ROUNDS = 50


class ValidatedFit(NamedTuple):
    """A fit, and how well it predicts.

    Attributes:
        point: X.
        mu: Its μ, by which each singular value has been shrunk.
        error: The root mean square error on the entries that were held out.
        status: Whether the fit became as accurate as its noise calls for.
    """

    point: Iterate
    mu: float
    error: float
    status: Status = Status.CONVERGED


def validated_fit(table: Array, rng: np.random.Generator) -> ValidatedFit:
    """Lower μ while that helps on held-out entries, and then fit all that are not NaN."""
    known = np.flatnonzero(~np.isnan(table))
    held = rng.permutation(known.size) < _HELD_OUT * known.size
    model, y = _model(table, known[~held])
    places, truth = np.divmod(known[held], table.shape[1]), table.take(known[held])

    point, accuracy, root = model.zero(), _ROUGHEST, truth.size**0.5
    before = point
    mu = peak = model.survey(point, y, 0.0, proof=False).dual_norm
    best = first = ValidatedFit(point, np.inf, length(truth) / root)
    while mu > _LEAST * peak:
        mu *= _FALL
        (point, _), before = _fit(model, point, before, y, mu, accuracy), point
        left, right = point.frame
        predicted = product_entries(left * point.values, right, *places)
        error, least = length(predicted - truth) / root, best.error
        if error < least:
            best = ValidatedFit(point, mu, error)
            accuracy = max(_ROUGHEST * error / first.error, _FINEST)
        if error >= (1 - _LEAST_GAIN) * least:
            break
    if best is first:
        return best

    model, y = _model(table, known)
    values, _, (left, right) = best.point
    point = Iterate(
        values, model.measurements.apply(left * values, right), (left, right)
    )
    # The noise in A*(w) grows as the root of the number of entries.
    mu = best.mu / (1 - _HELD_OUT) ** 0.5
    point, status = _fit(model, point, point, y, mu, accuracy)
    return ValidatedFit(point, mu, best.error, status)


def _model(table: Array, places: Array) -> tuple[NuclearModel, Array]:
    entries = KnownEntries(table.shape, places, table.dtype)
    return NuclearModel(entries, noisy=True), table.take(places)


def _fit(
    model: NuclearModel,
    point: Iterate,
    before: Iterate,
    y: Array,
    mu: float,
    accuracy: float,
) -> tuple[Iterate, Status]:
    """Go on from the fits at the last two values of μ."""
    entries = model.measurements
    if entries.count >= _WELL_KNOWN * entries.shape[0] * entries.shape[1]:
        # X is nearly linear in μ.
        x = ((1 + _FALL) * point.dense() - _FALL * before.dense()).ravel()
        image, threshold = entries.flat.apply(x), _STEP * mu
        for _ in range(_MOST_ROUNDS):
            pull = entries.flat.adjoint(_STEP * (y - image))
            (x, values, frame), last = model.shrink(x + pull, threshold), x
            image = entries.flat.apply(x)
            point = Iterate(values, image, frame)
            if length(x - last) <= 3 * accuracy * threshold * values.size**0.5:
                return point, Status.CONVERGED
        return point, Status.MAX_ITERATIONS
    problem = Subproblem(y, 0.0, mu)
    for _ in range(_MOST_ROUNDS):
        rank = point.values.size
        survey = model.survey(point, y - point.image, mu, proof=False)
        point = model.improve(point, survey, problem, accuracy, lambda _: False)[0]
        # One round is enough, unless it had to double the rank or make up for the last.
        lagged = _FALL * survey.dual_norm > (1 + _ROUGHEST) * mu
        if point.values.size < 1.9 * rank + 4 and not lagged:
            return point, Status.CONVERGED
    return point, Status.MAX_ITERATIONS
