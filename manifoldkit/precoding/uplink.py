"""Precoders by way of the dual uplink.

At high SNR the downlink's rate has a narrow, curved ridge: interference must stay in
the few directions that each receiver ignores. The uplink with the conjugate channels
has the same optimum and no ridge, as the base station's MMSE filter does the nulling.
At the optimum that filter, rescaled, is the precoder.
"""

from typing import ClassVar

import attrs
import numpy as np

from manifoldkit._support.batching import batched
from manifoldkit._support.linalg import cholesky, diagonal, eigh, identity_like, inverse
from manifoldkit.arrays import (
    Array,
    Tree,
    adjoint,
    any_true,
    concatenate,
    filled,
    larger,
    namespace,
    ratio,
    real_inner,
    rows_where,
    scale,
    select,
    take,
)
from manifoldkit.criteria.criterion import Evaluation
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.linesearch import Backtracking
from manifoldkit.manifolds import ComplexHypersphere
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.precoding.arguments import normalized, peak_gain
from manifoldkit.precoding.schedule import Schedule, pick, schedule
from manifoldkit.solver import SolverOptions, maximize, merged
from manifoldkit.solver.outcomes import Outcome, best_of
from manifoldkit.steppers import LBFGS, RetractionStepper

# Below this gain the best precoder no longer changes, but the rate drowns in rounding.
_FAINT = 1e-3
# A stream with less than this share of the power is off.
_FADED = 1e-6


@attrs.frozen(eq=False)
class UplinkRate(TunedCriterion):
    """−Σₖ wₖ ln det Eₖₖ, with the MMSE matrix E = (I + GᴴG)⁻¹.

    Row s of a point is stream s's transmit vector tₛ, and G has the columns Cₛᴴtₛ. The
    total power is 1.

    Attributes:
        plan: The schedule, from which the starts come. It is not sliced.
        conjugates: For each stream, the conjugate of its user's channel.
        weights: For each stream, its user's weight.
        together: 1 where two streams have the same user, else 0.
    """

    plan: Schedule
    conjugates: Array = batched(core_ndim=3)
    weights: Array = batched(core_ndim=1)
    together: Array = batched(core_ndim=2)

    preconditioner_lifetime: ClassVar[int] = 2

    @classmethod
    def build(cls, channels: Array, weights: Array, plan: Schedule) -> "UplinkRate":
        """Return the criterion for the streams of a schedule."""
        xp, users = namespace(channels), plan.users
        together = xp.astype(users[:, :, None] == users[:, None, :], channels.dtype)
        conjugates = xp.conj(pick(channels, users))
        return cls(plan, conjugates, pick(weights, users), together)

    def evaluate(self, x: Array) -> Evaluation:
        xp, arrivals = namespace(x), self._arrivals(x)
        errors = inverse(self._information(arrivals))
        own = errors * self.together
        value = -2 * xp.sum(self.weights * xp.log(diagonal(cholesky(own))), axis=-1)
        # Like the arrivals, these hold one row for each stream.
        beams = errors.mT @ arrivals
        prices = inverse(own).mT * self.weights[..., None]
        pull = errors.mT @ prices @ beams
        gradient = 2 * xp.vecdot(self.conjugates, pull[..., None, :])
        return Evaluation(value, gradient, (beams, own))

    def gradient_scale(self, x: Array, value: Array) -> Array:
        # The slope in the total power is the value at low SNR, and Σw at high SNR.
        streams = x.shape[-2]
        return 2 * streams * abs(value) / (streams + value) + 1e-12

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Invert 2(μ + πₖEₖₖ): μ is the price of power, πₖ that of user k's interference.

        A fading stream has E near 1 and is stiff; a strong one is nulled, and is not.
        """
        xp, (beams, own) = namespace(x), shared or self.evaluate(x).shared
        *batch, streams, receive, transmit = self.conjugates.shape
        errors = diagonal(own)
        costs = self.weights / errors
        rows = xp.reshape(self.conjugates, (*batch, streams * receive, transmit))
        leaks = xp.reshape(
            xp.conj(beams) @ rows.mT, (*batch, streams, streams, receive)
        )
        leaks = real_inner(leaks, leaks, 1) * (1 - xp.real(self.together))
        interference = (costs[..., None, :] @ leaks).mT / receive
        power = xp.sum(self.weights * (1 - errors), axis=-1)
        curvature = power[..., None, None] * identity_like(own) + interference * own.mT
        return 0.5 * inverse(curvature)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return preconditioner @ v

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        """Return the users' eigenmodes, which favour none of them.

        A slight tilt keeps users with equal eigenmodes off a saddle point.
        """
        modes, filters = self.plan.modes, self.plan.filters
        tilt = filters - scale(namespace(modes).vecdot(modes, filters), modes)
        return self._powered(manifold, modes + 0.03 * tilt)

    def further_starts(
        self, manifold: Manifold, maximize: bool, x: Array, value: Array
    ) -> tuple[Array, Array] | None:
        """Return the schedule up to its best length, if that is shorter or better than x.

        A stream that is on is nulled by the others and stays on, even at a net loss.
        """
        xp = namespace(x)
        live = xp.sum(xp.astype(real_inner(x, x, 1) > _FADED, xp.int64), axis=-1)
        x = self._powered(manifold, self.plan.filters)
        # The leading rows of the inverse Cholesky factor serve each shorter schedule.
        factor = inverse(cholesky(self._information(self._arrivals(x))))
        errors = xp.cumulative_sum(xp.abs(factor) ** 2, axis=-2)
        powers = xp.cumulative_sum(real_inner(x, x, 1), axis=-1)[..., None]
        sinrs = xp.tril((1 / errors - 1) / powers)
        rates = xp.sum(xp.log1p(sinrs) * self.weights[..., None, :], axis=-1)
        last = xp.reshape(xp.argmax(rates, axis=-1), (-1,))
        promising = (last < live - 1) | (xp.max(rates, axis=-1) > 1.001 * value)
        if not any_true(promising):
            return None
        kept = xp.arange(x.shape[-2], device=x.device) <= last[:, None]
        rows = rows_where(promising)
        x = take(xp.where(kept[..., None], x, xp.zeros_like(x)), rows)
        return rows, manifold.nearest_point(x)

    def precoders(self, x: Array, plan: Schedule, counts: tuple[int, ...]) -> Array:
        """Return the downlink's precoders of unit power: √wₖ (GE)ₖ Eₖₖ^(−1/2).

        The root is taken in Eₖₖ's eigenbasis, which uncouples each user's streams and
        puts the strongest first.
        """
        xp, (beams, own) = namespace(x), self.evaluate(x).shared
        users, width = len(counts), max(counts)
        slots = xp.reshape(xp.arange(users * width, device=x.device), (users, 1, width))
        places = plan.users * width + plan.turns
        seats = xp.astype(places[:, None, :, None] == slots, x.dtype)
        empty = identity_like(seats) - seats.mT @ seats
        errors, bases = eigh(seats.mT @ own[:, None, ...] @ seats + empty)
        mix = (seats @ (bases / errors[..., None, :] ** 0.5)).mT
        mix = xp.reshape(mix, (x.shape[0], users * width, x.shape[-2]))
        wanted = np.flatnonzero(np.arange(width) < np.array(counts)[:, None])
        mix = xp.take(mix, xp.asarray(wanted, device=x.device), axis=-2)
        return normalized((mix @ (beams * self.weights[..., None] ** 0.5)).mT)

    def _powered(self, manifold: Manifold, directions: Array) -> Array:
        """Give unit directions powers in proportion to their weights."""
        x = directions * self.weights[..., None] ** 0.5
        return manifold.nearest_point(select(real_inner(x, x) > 0, x, directions))

    def _arrivals(self, x: Array) -> Array:
        """Return Gᵀ."""
        return (x[..., None, :] @ self.conjugates)[..., 0, :]

    @staticmethod
    def _information(arrivals: Array) -> Array:
        gram = adjoint(arrivals.mT) @ arrivals.mT
        return gram + identity_like(gram)


_STEPPER = RetractionStepper(LBFGS(memory=10), Backtracking(shrink=0.25))


@np.errstate(all="ignore")
def solve_uplink(
    channels: Array, weights: Array, counts: tuple[int, ...], options: SolverOptions
) -> Outcome:
    """Return a flat batch's outcome, whose points are the precoders at unit power.

    `channels` are finite and complex, and `weights` has the shape `(batch, users)`.
    """
    xp, (count, _, receive, transmit) = namespace(channels), channels.shape
    weights = weights / xp.max(weights, axis=-1, keepdims=True)
    channels = select(weights > 0, channels, xp.zeros_like(channels))
    peak = peak_gain(channels)
    boost = larger(ratio(filled(peak, _FAINT), peak), filled(peak, 1))
    channels = scale(boost, channels)
    if sum(counts) > transmit:
        # Not all streams fit, so a second schedule runs beside the first.
        channels, weights = concatenate([(channels, weights)] * 2)
    second = xp.arange(channels.shape[0], device=channels.device) >= count
    plan = schedule(channels, weights, counts, bold=second)
    uplink = UplinkRate.build(channels, weights, plan)
    sphere = ComplexHypersphere(plan.users.shape[-1], receive)
    found = maximize(
        uplink, sphere, **merged(options | {"n_jobs": 1}, stepper=_STEPPER)
    )
    codes = xp.asarray(found.status.astype(int), device=channels.device)
    table = found.history and np.stack(found.history, axis=-1).swapaxes(0, 1)
    x = uplink.precoders(found.x, plan, counts)
    runs = Outcome(x, found.value, found.gradient_norm, found.iterations, codes, table)
    return best_of(runs, np.arange(x.shape[0]) % count, -1)
