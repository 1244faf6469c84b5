"""A barrier method for the ℓ1 problems on which first-order steps crawl.

Those have coherent columns, or a solution with as many nonzeros as there are
measurements. Newton's method minimises ε‖w‖ − ⟨y, w⟩ − κ·Σ ln(1 − |aⱼᴴw|²) for a falling
κ, and the multipliers of each Newton system are the primal point.
"""

from collections.abc import Callable

import numpy as np
import scipy.linalg

from manifoldkit.recovery.certificate import Constraint
from manifoldkit.recovery.orthogonal_rows import OrthogonalRows
from manifoldkit.recovery.vectors import Array, inner, length

_MOST_STEPS = 300


def follow_central_path(
    singular: OrthogonalRows, constraint: Constraint, stop: Callable[[Array], bool]
) -> tuple[Array, Array]:
    """Return x and a dual vector w. The caller judges them."""
    # On the range of the operator, in its singular basis, Newton's system is regular.
    reduced = np.asarray(singular.gains)[:, None] * singular.matrix
    y, epsilon, lift = singular.reduced(constraint.y, constraint.epsilon)
    adjoint = reduced.conj().T
    w = 0.5 * y / max(np.abs(adjoint @ y).max(), 1e-100)
    # The gap on the path is about κ for each entry; it starts at a feasible norm.
    x = singular.products.adjoint(y / singular.gains)
    kappa = np.abs(x).sum() * (1 - epsilon / (length(y) or 1)) / x.size
    for _ in range(_MOST_STEPS if kappa > 0 else 0):
        step, x, decrease = _newton_step(adjoint, y, epsilon, w, kappa)
        if stop(x):
            break
        centred = decrease <= 0.1 * kappa
        if centred and kappa * x.size <= 0.3 * constraint.tol * np.abs(x).sum():
            if decrease <= 1e-3 * kappa:
                break
        elif centred:
            kappa /= 10
            continue
        t = _step_length(adjoint, y, epsilon, w, kappa, step)
        if t == 0:
            break
        w = w + t * step
    allowance = 0.2 * constraint.tol * constraint.scales.min()
    return _without_dust(x, reduced, allowance), lift(w)


def _newton_step(
    adjoint: Array, y: Array, epsilon: float, w: Array, kappa: float
) -> tuple[Array, Array, float]:
    """Return Newton's step, the primal point that it implies, and its predicted gain."""
    g = adjoint @ w
    slack = 1 - np.abs(g) ** 2
    phase = np.where(g == 0, 1, np.sign(g))
    # The barrier's curvatures along the phase of each gⱼ, and across it.
    across = 2 * kappa / slack
    along = across * (2 - slack) / slack
    unit = w / length(w)
    slope = ((across * g).conj() @ adjoint).conj() + epsilon * unit - y

    # The Hessian is RᵀR. Factoring its root keeps the digits that a small κ needs.
    rows = _as_real(phase[:, None] * adjoint.conj())
    roots = [np.sqrt(along)[:, None] * rows]
    if np.iscomplexobj(g):
        roots.append(np.sqrt(across)[:, None] * _as_real(1j * rows.view(complex)))
    if epsilon > 0:
        sideways = np.eye(rows.shape[1]) - np.outer(_as_real(unit), _as_real(unit))
        roots.append(np.sqrt(epsilon / length(w)) * sideways)
    triangle = np.linalg.qr(np.concatenate(roots), mode="r")
    step = -scipy.linalg.cho_solve((triangle, False), _as_real(slope)).view(w.dtype)

    change = adjoint @ step
    radial = phase * (phase.conj() * change).real
    x = across * (g + change - radial) + along * radial
    return step, x, -inner(slope, step)


def _step_length(
    adjoint: Array, y: Array, epsilon: float, w: Array, kappa: float, step: Array
) -> float:
    """Shorten the step until it stays inside and ends short of the line's minimum."""
    g, change = adjoint @ w, adjoint @ step
    for t in 0.7 ** np.arange(100):
        moved, ahead = g + t * change, w + t * step
        slack = 1 - np.abs(moved) ** 2
        if slack.min() > 0:
            slope = inner(epsilon * ahead / length(ahead) - y, step)
            if slope + 2 * kappa * inner(moved / slack, change) <= 1e-3 * kappa:
                return t
    return 0.0


def _without_dust(x: Array, matrix: Array, allowance: float) -> Array:
    """Zero the smallest entries, as far as neither the norm nor the image can tell."""
    sizes = np.abs(x)
    effects = sizes * np.maximum(np.linalg.norm(matrix, axis=0), 1 / (sizes.sum() or 1))
    order = np.argsort(effects)
    x = x.copy()
    x[order[np.cumsum(effects[order]) <= allowance]] = 0
    return x


def _as_real(array: Array) -> Array:
    return np.ascontiguousarray(array).view(float)
