"""Calls on flat batches in which a member that raises spoils no other."""

import re
from collections.abc import Callable

from manifoldkit.arrays import Tree, concatenate, first_array, take

# Outside a domain, `math` and SciPy raise a plain ValueError with one of these messages.
_DOMAIN_MESSAGES = re.compile(
    "math domain error|expected a (finite|nonnegative|positive) input"
    "|expected a number (between|in range)|array must not contain infs or NaNs"
)


def outside_domain(error: Exception) -> bool:
    """Tell whether an error blames the numbers given to a function, not its code."""
    if isinstance(error, ArithmeticError) or "LinAlgError" in type(error).__name__:
        return True
    return isinstance(error, ValueError) and bool(_DOMAIN_MESSAGES.match(str(error)))


def isolate(
    function: Callable[..., Tree], failed: Callable[..., Tree], *arguments: Tree
) -> Tree:
    """Call `function` on a flat batch, halved until those outside its domain are alone.

    Each of those, as a batch of one, gets the answer of `failed`.
    """
    try:
        return function(*arguments)
    except Exception as error:
        if not outside_domain(error):
            raise
    half = first_array(arguments).shape[0] // 2
    if not half:
        return failed(*arguments)
    halves = take(arguments, slice(half)), take(arguments, slice(half, None))
    return concatenate([isolate(function, failed, *part) for part in halves])
