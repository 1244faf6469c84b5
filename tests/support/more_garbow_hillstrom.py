"""Residuals and starts from Moré, Garbow and Hillstrom, ACM TOMS 7(1), 1981.

Only the problems without tables of data are here. Each takes complex points too.
"""

import numpy as np
from numpy import arange, array, cos, exp, sin


def _box(x, t=0.1 * arange(1, 11)):  # noqa: B008
    return exp(-t * x[0]) - exp(-t * x[1]) - x[2] * (exp(-t) - exp(-10 * t))


def _biggs(x, t=0.1 * arange(1, 14)):  # noqa: B008
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


def _brown_dennis(x, t=arange(1, 21) / 5):  # noqa: B008
    return (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2


def _powell(x):
    a, b, c, d = x.reshape(-1, 4).T
    return np.r_[a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2]


def _wood(x):
    a, b, c, d = x
    pairs = 10 * (b - a * a), 1 - a, 90**0.5 * (d - c * c), 1 - c
    return array([*pairs, 10**0.5 * (b + d - 2), (b - d) / 10**0.5])


def _watson(x, t=arange(1, 30) / 29):  # noqa: B008
    powers = t[:, None] ** arange(len(x))
    slope = powers[:, :-1] @ (arange(1, len(x)) * x[1:])
    return np.r_[slope - (powers @ x) ** 2 - 1, x[0], x[1] - x[0] ** 2 - 1]


def _variably_dimensioned(x):
    total = arange(1, len(x) + 1) @ (x - 1)
    return np.r_[x - 1, total, total**2]


def _boundary_value(x):
    h, padded = 1 / (len(x) + 1), np.r_[0, x, 0]
    cubes = (x + h * arange(1, len(x) + 1) + 1) ** 3
    return 2 * x - padded[:-2] - padded[2:] + h * h * cubes / 2


def _freudenstein(x):
    a, b = x
    return array([a - 13 + ((5 - b) * b - 2) * b, a - 29 + ((b + 1) * b - 14) * b])


_TEN = arange(1, 11)
PROBLEMS = {
    "Freudenstein and Roth": (_freudenstein, [0.5, -2]),
    "Powell, badly scaled": (
        lambda x: array([1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001]),
        [0, 1],
    ),
    "Brown, badly scaled": (
        lambda x: array([x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2]),
        [1, 1],
    ),
    "Beale": (lambda x: [1.5, 2.25, 2.625] - x[0] * (1 - x[1] ** arange(1, 4)), [1, 1]),
    "Jennrich and Sampson": (
        lambda x: 2 + 2 * _TEN - exp(_TEN * x[0]) - exp(_TEN * x[1]),
        [0.3, 0.4],
    ),
    "Box": (_box, [0, 10, 20]),
    "Powell, singular": (_powell, [3, -1, 0, 1] * 3),
    "Wood": (_wood, [-3, -1, -3, -1]),
    "Brown and Dennis": (_brown_dennis, [25, 5, -5, -1]),
    "Biggs": (_biggs, [1, 2, 1, 1, 1, 1]),
    "Watson": (_watson, [0] * 12),
    "Penalty I": (lambda x: np.r_[1e-5**0.5 * (x - 1), x @ x - 0.25], _TEN),
    "Variably dimensioned": (_variably_dimensioned, 1 - _TEN / 10),
    "Trigonometric": (
        lambda x: len(x) - cos(x).sum() + _TEN * (1 - cos(x)) - sin(x),
        [0.1] * 10,
    ),
    "Brown, almost linear": (
        lambda x: np.r_[x[:-1] + x.sum() - 11, x.prod() - 1],
        [0.5] * 10,
    ),
    "Boundary value": (_boundary_value, _TEN / 11 * (_TEN / 11 - 1)),
    "Linear, rank 1": (lambda x: arange(1, 21) * (_TEN @ x) - 1, [1] * 10),
}
