"""Naming the slip that would turn a right derivative into the one that was given."""

from collections.abc import Callable

import numpy as np

from manifoldkit.arrays import Array, Tree, conjugate, tree_map
from manifoldkit.checks.numerics import Derivative, size
from manifoldkit.checks.report import DERIVATIVE, Measurement


def _transpose(a: Array) -> Array:
    return a.mT if a.ndim > 1 and a.shape[-1] == a.shape[-2] else a


_SLIPS: list[tuple[list[str], Callable[[Array], Array]]] = [
    ([], lambda a: a),
    (["is conjugated: a conjugate is missing, or there is one too many"], conjugate),
    (["is transposed"], _transpose),
]


def judge(
    name: str,
    derivative: Derivative,
    claimed: Tree,
    predict: Callable[[Tree], np.ndarray],
    floor: np.ndarray,
    epsilon: float,
) -> Measurement:
    """Compare `derivative` with `predict(claimed)`, and explain any difference."""
    prediction, tolerance = predict(claimed), epsilon**DERIVATIVE
    measurement = derivative.compare(prediction, floor)
    if measurement.error <= tolerance:
        return measurement
    worst = int(np.argmax(derivative.errors(prediction, floor).min(axis=0)))
    measured, doubt = derivative.steadiest(worst)
    if doubt > measurement.error / 10 or doubt > 0.1:
        cause = (
            f"the {name} cannot be confirmed: the criterion is too rough here, or too "
            "large beside its changes for this precision"
        )
        return measurement._replace(cause=cause)
    for faults, undo in _SLIPS:
        guess = predict(tree_map(undo, claimed))[worst] / size(measured)
        factor = np.vdot(measured / size(measured), guess).real
        misfit = size(guess / factor - measured / size(measured))
        slack = 10 * max(tolerance, doubt)
        faults = faults + _factor_faults(factor, slack)
        if misfit <= slack and faults:
            return measurement._replace(cause=f"the {name} " + ", and ".join(faults))
    return measurement


def _factor_faults(factor: float, slack: float) -> list[str]:
    faults = ["has the wrong sign"] if factor < 0 else []
    named = {
        1.0: [],
        0.5: ["is half what it should be: a factor of two is missing"],
        2.0: ["is twice what it should be: there is a factor of two too many"],
    }
    for known, words in named.items():
        if abs(abs(factor) / known - 1) <= slack:
            return faults + words
    return [*faults, f"is {abs(factor):.4g} times what it should be"]
