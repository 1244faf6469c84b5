"""Calling foreign functions on flat batches, so that one failure spoils no other."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from manifoldkit._support.isolation import isolate, outside_domain
from manifoldkit.arrays import (
    Components,
    Tree,
    as_floating,
    convert_like,
    detached,
    namespace,
    tree_map,
)
from manifoldkit.manifolds.factors import in_factors

SEQUENCES = tuple, list


def blank(tree: Tree) -> Tree:
    """Return NaN in the shape of a tree."""
    return tree_map(lambda a: namespace(a).full_like(a, math.nan), tree)


def own_copy(answer: Any, x: Tree, name: str) -> Tree:
    """Copy what a function returned for the point `x`, as it may reuse its buffer."""
    if type(answer) is np.ndarray is type(x):
        return answer.copy("F" if x.flags.fnc else "C")
    if not isinstance(x, tuple):
        return 1 * convert_like(as_floating(detached(answer), f"the {name}"), x)
    answer = in_factors(answer, x, name)
    if not isinstance(answer, SEQUENCES) or len(answer) != len(x):
        raise ValueError(f"the {name} must have {len(x)} parts, as the point has")
    parts = [own_copy(*pair, name) for pair in zip(answer, x, strict=True)]
    return type(x)(parts) if isinstance(x, Components) else Components(parts)


def unstack(tree: Tree) -> Iterable[Tree]:
    """Return each problem of a flat batch."""
    if isinstance(tree, tuple):
        kind = type(tree) if isinstance(tree, Components) else Components
        return map(kind, zip(*map(unstack, tree), strict=True))
    return tree if type(tree) is np.ndarray else namespace(tree).unstack(tree)


def stack(trees: Sequence[Tree]) -> Tree:
    """Return single problems as a flat batch."""
    if isinstance(trees[0], tuple):
        return Components(map(stack, zip(*trees, strict=True)))
    xp = namespace(trees[0])
    return np.array(trees) if xp is np else xp.stack(trees)


def one_by_one(
    function: Callable[..., Tree], failed: Callable[..., Tree], *arguments: Tree
) -> Tree:
    """Call `function` on each problem of a flat batch, or `failed` outside its domain."""
    answers = []
    for row in zip(*map(unstack, arguments), strict=True):
        try:
            answers.append(function(*row))
        except Exception as error:
            if not outside_domain(error):
                raise
            answers.append(failed(*row))
    return stack(answers)


def all_at_once(
    function: Callable[..., Tree], failed: Callable[..., Tree], *arguments: Tree
) -> Tree:
    """Call `function` on a flat batch, and `failed` on each problem outside its domain."""
    return isolate(function, partial(one_by_one, failed, failed), *arguments)
