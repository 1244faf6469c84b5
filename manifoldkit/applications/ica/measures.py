"""ICA's contrasts by name, with their derivatives in the unmixing."""

import functools
import math
from collections.abc import Callable

from manifoldkit._support.validators import check_choice
from manifoldkit.applications import contrasts
from manifoldkit.applications.contrasts import Contrast, sample_blocks
from manifoldkit.arrays import Array, adjoint, conjugate, is_complex, namespace, ratio

# T times each contrast's variance on T Gaussian samples.
_VARIANCES = {"gauss": 0.01, "skew": 0.01, "kurtosis": 24.0}


def contrast_for(contrast: str | None, data: Array, real_default: str = "gauss") -> str:
    """Return the name of a contrast that suits the data, checked or by default."""
    if contrast is None:
        return "kurtosis" if is_complex(data) else real_default
    check_choice("contrast", contrast, tuple(_VARIANCES))
    if contrast == "skew" and is_complex(data):
        raise ValueError("the contrast 'skew' needs real samples")
    return contrast


def sampling_error(contrast: str, count: int) -> float:
    """Return the standard deviation δ of a contrast of `count` Gaussian samples."""
    return math.sqrt(_VARIANCES[contrast] / count)


def pseudo_covariance(contrast: str, data: Array) -> Array | None:
    """Return E zzᵀ of the data `(..., n, T)`, if the contrast needs it."""
    needed = contrast == "kurtosis" and is_complex(data)
    return data @ data.mT / data.shape[-1] if needed else None


def measure(
    contrast: str, data: Array, pseudo: Array | None, x: Array
) -> tuple[Array, Array, Array]:
    """Return the contrast of each output xᴴz, its gradient and its curvature."""
    xp = namespace(x)
    if contrast == "kurtosis":
        if pseudo is not None:
            pseudo = xp.vecdot(x, pseudo @ conjugate(x), axis=-2)
        return _means(data, x, functools.partial(contrasts.kurtosis, pseudo=pseudo))[0]
    if contrast == "gauss":
        return _means(data, x, contrasts.gaussian_bell)[0]
    even, odd = _means(data, x, contrasts.gaussian_bell, contrasts.tilted_bell)
    length = xp.hypot(even[0], odd[0])
    cos, sin = ratio(even[0], length), ratio(odd[0], length)
    gradient = cos[..., None, :] * even[1] + sin[..., None, :] * odd[1]
    return length, gradient, cos * even[2] + sin * odd[2]


def _means(
    data: Array, x: Array, *kinds: Callable[[Array], Contrast]
) -> list[tuple[Array, Array, Array]]:
    """Measure in one pass over the data, a block at a time."""
    count, left = data.shape[-1], adjoint(x)
    sums = [(0.0, 0.0, 0.0)] * len(kinds)
    for samples in sample_blocks(count, left[..., 0]):
        block = data[..., samples]
        y, share = left @ block, block.shape[-1] / count
        for i, kind in enumerate(kinds):
            part, (value, gradient, curvature) = kind(y), sums[i]
            sums[i] = (
                value + share * part.value,
                gradient + block @ part.score.mT * (part.gain / count),
                curvature + share * part.curvature,
            )
    return sums
