"""The pieces of ICA's starts. Whitened samples z have the shape `(..., n, T)`."""

from functools import lru_cache

import numpy as np

from manifoldkit._support.linalg import eigh
from manifoldkit.applications.contrasts import sample_blocks
from manifoldkit.arrays import Array, adjoint, conjugate, namespace
from manifoldkit.manifolds.manifold import gaussian
from manifoldkit.manifolds.matrix_functions import from_spectrum


def thinned(white: Array) -> Array:
    """Return some of the samples, whitened again, or `white` itself if they are few."""
    xp, (n, total) = namespace(white), white.shape[-2:]
    count = max(1500, 100 * n)
    if total < 3 * count:
        return white
    rows = xp.asarray(_spread_places(count, total), device=white.device)
    white = xp.take(white, rows, axis=-1)
    power, axes = eigh(white @ conjugate(white).mT / count)
    return from_spectrum(axes, (abs(power) + 1e-3) ** -0.5) @ white


def fourth_order_axes(white: Array) -> Array:
    """Return the eigenvectors of E|z|²zzᴴ, along which unlike sources part."""
    xp, moments = namespace(white), 0.0
    for samples in sample_blocks(white.shape[-1], white[..., 0]):
        block = white[..., samples]
        conjugated = conjugate(block)
        power = xp.real(xp.sum(block * conjugated, axis=-2, keepdims=True))
        moments = moments + (block * power) @ conjugated.mT
    return eigh(moments)[1]


@lru_cache(maxsize=8)
def _spread_places(count: int, total: int) -> np.ndarray:
    """Pick samples in golden-ratio steps, which unlike a stride lock on to no period."""
    shares = np.sort(np.arange(count) * (5**0.5 - 1) / 2 % 1)
    return (shares * total).astype(np.int64)


@lru_cache(maxsize=8)
def unit_turns(p: int, complex_valued: bool) -> np.ndarray:
    """Return a skew-Hermitian matrix of random signs or phases, with a zero diagonal."""
    upper = np.triu(np.sign(gaussian(0, (p, p), complex_valued)), 1)
    return upper - adjoint(upper)
