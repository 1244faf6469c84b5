"""Random problems with known answers, for trying out the networks."""

import numpy as np

from manifoldkit._support.validators import check_count
from manifoldkit.arrays import Seed


def planted_constraints(
    n: int, m: int, degree: int = 4, rng: Seed = None
) -> np.ndarray:
    """Return an m × n matrix with `degree` entries ±1 in each column.

    The rows are about equally full, and no two of them share two columns.
    """
    for name, value in (("n", n), ("m", m), ("degree", degree)):
        check_count(name, value)
    rng = np.random.default_rng(rng)
    weights, met = np.zeros((m, n)), np.eye(m, dtype=bool)
    load = np.zeros(m)
    for column in range(n):
        for attempt in range(100):
            # Emptiest rows first; later attempts stray further from that order.
            order = np.argsort(load + rng.random(m) * (1 + attempt / 10))
            rows: list[int] = []
            while len(order) and len(rows) < degree:
                rows.append(order[0])
                order = order[~met[order[0], order]]
            if len(rows) == degree:
                break
        else:
            raise ValueError(
                f"found no {m} × {n} matrix of degree {degree} in which no two rows "
                "share two columns: raise m or lower the degree"
            )
        weights[rows, column] = rng.choice([-1, 1], degree)
        met[np.ix_(rows, rows)] = True
        load[rows] += 1
    return weights


def sparse_generator(k: int, n: int, degree: int = 3, rng: Seed = None) -> np.ndarray:
    """Return a k × n matrix G with `degree` ones at random places in each column.

    Integer patterns are `u @ G`, for messages u of k small integers.
    """
    check_count("degree", degree)
    check_count("k", k, least=degree)
    check_count("n", n)
    column = (np.arange(k) < degree).astype(int)
    return np.random.default_rng(rng).permuted(np.tile(column[:, None], n), axis=0)


def error_patterns(count: int, n: int, errors: int, rng: Seed = None) -> np.ndarray:
    """Return `count` rows of length n, each with `errors` entries ±1 and zeros."""
    check_count("count", count, least=0)
    check_count("errors", errors, least=0)
    check_count("n", n, least=errors)
    rng = np.random.default_rng(rng)
    signs = rng.choice([-1, 1], (count, n)) * (np.arange(n) < errors)
    return rng.permuted(signs, axis=1)
