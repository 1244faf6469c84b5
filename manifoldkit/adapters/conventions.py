"""Pymanopt's containers and its global random state."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from manifoldkit.arrays import Components, Seed, Tree


def as_tree(value: Any) -> Tree:
    """Return a point or tangent of Pymanopt's with `Components` for its containers."""
    if isinstance(value, tuple | list):
        return Components(map(as_tree, value))
    return value


def packed_like(model: Any, tree: Tree) -> Any:
    """Return a tree in the containers of `model`, a point or tangent of Pymanopt's."""
    if not isinstance(model, tuple | list):
        return tree
    parts = map(packed_like, model, tree)
    return getattr(type(model), "_make", type(model))(parts)


@contextlib.contextmanager
def seeded(rng: Seed) -> Iterator[None]:
    """Let NumPy's global random functions draw from `rng`, and restore them after."""
    state, previous = np.random.get_state(legacy=False), np.random.get_bit_generator()  # noqa: NPY002
    np.random.set_bit_generator(np.random.default_rng(rng).bit_generator)
    try:
        yield
    finally:
        np.random.set_bit_generator(previous)
        np.random.set_state(state)  # noqa: NPY002


def global_generator() -> np.random.Generator:
    """Return a generator that draws from, and advances, NumPy's global state."""
    return np.random.Generator(np.random.get_bit_generator())
