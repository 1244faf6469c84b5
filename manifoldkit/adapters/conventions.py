"""Pymanopt's containers, its classes and its global random state."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from manifoldkit.arrays import Components, Seed, Tree
from manifoldkit.criteria.calling import SEQUENCES
from manifoldkit.manifolds.stand_in import as_components

# NumPy's type stubs lack the functions that swap the global generator.
_GLOBAL: Any = np.random


def as_tree(value: Any) -> Tree:
    """Return a point or tangent of Pymanopt's with `Components` for its containers."""
    return value if isinstance(value, Components) else as_components(value)


def packed_like(model: Any, tree: Tree) -> Any:
    """Return a tree in the containers of `model`, a point or tangent of Pymanopt's."""
    if not isinstance(model, SEQUENCES):
        return tree
    parts = map(packed_like, model, tree)
    return getattr(type(model), "_make", type(model))(parts)


def stock_class(manifold: Any) -> type | None:
    """Return a manifold's class, or None if a user has replaced one of its methods."""
    kind = type(manifold)
    return None if any(hasattr(kind, name) for name in vars(manifold)) else kind


@contextlib.contextmanager
def seeded(rng: Seed) -> Iterator[None]:
    """Let NumPy's global random functions draw from `rng`, and restore them after."""
    state, previous = _GLOBAL.get_state(legacy=False), _GLOBAL.get_bit_generator()
    _GLOBAL.set_bit_generator(np.random.default_rng(rng).bit_generator)
    try:
        yield
    finally:
        _GLOBAL.set_bit_generator(previous)
        _GLOBAL.set_state(state)


def global_generator() -> np.random.Generator:
    """Return a generator that draws from, and advances, NumPy's global state."""
    return np.random.Generator(_GLOBAL.get_bit_generator())
