"""The dual uplink, in which precoders are sought.

At high SNR the downlink's rate has a narrow, curved ridge: interference must stay in
the few directions that each receiver ignores. The uplink with the conjugate channels
has the same rates and no ridge, as the base station's MMSE filter does the nulling.
That filter, rescaled, is the precoder.

The channels enter only through their Gram matrix Γ, whatever the transmit antennas.
Arrays begin with the axes (problems, band); without a band, the second has length 1.
"""

from typing import ClassVar, NamedTuple

import attrs

from manifoldkit._support.batching import batched
from manifoldkit._support.linalg import diagonal, identity_like, inverse
from manifoldkit.arrays import Array, Tree, adjoint, namespace, real_inner
from manifoldkit.criteria.criterion import Evaluation
from manifoldkit.criteria.hooks import TunedCriterion
from manifoldkit.manifolds.manifold import Manifold
from manifoldkit.precoding.user_blocks import (
    apply,
    by_user,
    flat,
    own_blocks,
    product,
    reshaped,
    squares,
    total,
    whitener,
)

# A stream with less than this share of the mean power is off, or on its way there.
_FADED = 1e-2


class Reception(NamedTuple):
    """What the base station makes of the users' signals X.

    Attributes:
        value: The criterion.
        rates: Each user's, −ln det Eₖₖ.
        weights: The criterion's slope in each rate.
        gram: Γ.
        arrivals: XΓ.
        errors: The MMSE matrix E = (I + XΓXᴴ)⁻¹.
        whiteners: Each user's Fₖ, with FₖᴴFₖ = Eₖₖ⁻¹.
    """

    value: Array
    rates: Array
    weights: Array
    gram: Array
    arrivals: Array
    errors: Array
    whiteners: Array


class Solution(NamedTuple):
    """What the search keeps of a point.

    Attributes:
        x: Shape `(problems, band, users, streams, receive)`: the blocks of X.
        errors: As in `Reception`, like the next two.
        whiteners: The Fₖ.
        weights: Those for which `x` maximises a weighted sum rate.
        users: The shortlist that the arrays cover, if not all users.
        multipliers: Those of fairness and of minimum rates, if any.
    """

    x: Array
    errors: Array
    whiteners: Array
    weights: Array
    users: Array = None
    multipliers: Tree = None

    @classmethod
    def at(cls, x: Array, heard: Reception) -> "Solution":
        """Return the record of `x`."""
        return cls(x, heard.errors, heard.whiteners, heard.weights)


@attrs.frozen(eq=False)
class UplinkRate(TunedCriterion):
    """The uplink's weighted sum rate in nats, at unit noise and unit total power.

    A point has one row for each stream: the conjugate of its transmit vector. X is
    block diagonal, with each user's rows as its block.

    Attributes:
        gram: Γ, with a row and a column for each receive antenna of each user.
        weights: Each user's.
        seats: 1 for each stream that a user may have, else 0.
        initial: The start.
    """

    gram: Array = batched(core_ndim=3)
    weights: Array = batched(core_ndim=2)
    seats: Array = batched(core_ndim=3)
    initial: Array = batched(core_ndim=2, default=None, kw_only=True)

    preconditioner_lifetime: ClassVar[int] = 2
    curvature_memory: ClassVar[int] = 6

    def utility(self, rates: Array) -> tuple[Array, Array]:
        """Return the value of the users' rates, and its slope in each."""
        return namespace(rates).vecdot(flat(self.weights), flat(rates)), self.weights

    def receive(self, x: Array) -> Reception:
        """Return the reception of the blocks `x`."""
        xp, arrivals = namespace(x), apply(x, self.gram)
        information = apply(x, adjoint(arrivals))
        errors = inverse(information + identity_like(information))
        whiteners = whitener(own_blocks(errors, x.shape[-3]))
        logs = 2 * xp.log(diagonal(whiteners))
        rates = logs[..., 0] if logs.shape[-1] == 1 else xp.sum(logs, axis=-1)
        value, weights = self.utility(rates)
        return Reception(value, rates, weights, self.gram, arrivals, errors, whiteners)

    def evaluate(self, x: Array) -> Evaluation:
        heard = self.receive(self.blocks(x) * self.seats[..., None])
        errors, leaks = whitened(heard, heard.errors @ heard.arrivals)
        gradient = reshaped(2 * slopes(heard, errors, leaks), x.shape)
        shared = heard.weights, heard.errors, leaks
        return Evaluation(heard.value, gradient, shared)

    def gradient_scale(self, x: Array, value: Array) -> Array:
        # The slope in the total power is the value at low SNR, and Σw at high SNR.
        return 2 * x.shape[-2] * value / (x.shape[-2] + value)

    def preconditioner(self, x: Array, shared: Tree = None) -> Tree:
        """Invert 2(μ + πₖEₖₖ): μ is the price of power, πₖ that of user k's interference.

        A fading stream has E near 1 and is stiff; a strong one is nulled, and is not.
        """
        weights, errors, leaks = shared or self.evaluate(x).shared
        users, receive = weights.shape[-1], x.shape[-1]
        own, columns = own_blocks(errors, users), by_user(leaks.mT, users)
        mine = own_blocks(leaks, users)
        interference = real_inner(columns, columns) - real_inner(mine, mine)
        power = total(weights[..., None] * (1 - diagonal(own)))
        curvature = interference[..., None, None] / receive * own
        root = whitener(
            curvature + power[:, None, None, None, None] * identity_like(own)
        )
        return 0.5 * product(adjoint(root), root)

    def precondition(self, x: Array, v: Array, preconditioner: Tree) -> Array:
        return reshaped(product(preconditioner, self.blocks(v)), x.shape)

    def start(self, manifold: Manifold, maximize: bool) -> Array:
        return self.initial

    def blocks(self, x: Array) -> Array:
        """Return points of the hypersphere with the axes of `Solution.x`."""
        return reshaped(x, (*self.seats.shape, x.shape[-1]))


def live(x: Array) -> Array:
    """Tell which streams of the blocks `x` are on."""
    powers = squares(x)
    return powers > _FADED / flat(powers).shape[-1] * total(powers)[:, None, None, None]


def whitened(point: Reception | Solution, *beams: Array) -> tuple[Array, ...]:
    """Return E and `beams` with user k's rows multiplied by √wₖFₖ."""
    roots = point.whiteners * point.weights[..., None, None] ** 0.5
    return tuple(apply(roots, matrix) for matrix in (point.errors, *beams))


def slopes(heard: Reception, errors: Array, leaks: Array) -> Array:
    """Return half the gradient, in blocks, from the whitened E and EXΓ."""
    users = heard.weights.shape[-1]
    return crossed(by_user(errors.mT, users), by_user(leaks.mT, users))


def crossed(a: Array, b: Array) -> Array:
    """Return the diagonal blocks of AᴴB, given those users' columns of each as rows."""
    xp = namespace(a)
    if a.shape[-2] == b.shape[-2] == 1:
        return xp.vecdot(a, b)[..., None]
    return xp.conj(a) @ b.mT
