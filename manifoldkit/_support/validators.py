"""Checks of settings and arguments, usable alone or as attrs validators."""

import math
import numbers
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np

Validator: TypeAlias = Callable[[Any, Any, Any], object]


def check_count(name: str, value: Any, least: int = 1, most: float = math.inf) -> int:
    """Return `value`, or raise unless it is a whole number from `least` to `most`."""
    if type(value) is not int and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral)
    ):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    if int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}, not {value:,}")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0, high: float = math.inf, closed: bool = False
) -> None:
    """Raise unless low < value < high; `closed` admits `low` itself."""
    if not (low < _real(name, value) < high or (closed and value == low)):
        lower = f"at least {low}" if closed else f"above {low}"
        upper = "finite" if high == math.inf else f"below {high}"
        raise ValueError(f"{name} must be {lower} and {upper}, not {value}")


def check_between(name: str, value: Any, least: float, most: float) -> float:
    """Return `value`, or raise unless least ≤ value ≤ most. It may be a 0-d array."""
    number = _real(name, value[()] if isinstance(value, np.ndarray) else value)
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least:g} to {most:g}, not {value}")
    return number


def _real(name: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    """Raise unless `value` is one of `choices`."""
    if not isinstance(value, Hashable) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}")


def count(least: int = 1, most: float = math.inf) -> Validator:
    """Return `check_count` as an attrs validator."""
    return lambda _, field, value: check_count(field.name, value, least, most)


def number(low: float = 0, high: float = math.inf, closed: bool = False) -> Validator:
    """Return `check_number` as an attrs validator."""
    return lambda _, field, value: check_number(field.name, value, low, high, closed)


def check_part(name: str, value: Any, kind: type) -> None:
    """Raise unless `value` is an instance of the interface `kind`."""
    if not isinstance(value, kind):
        found = type(value).__name__
        if isinstance(value, type):
            found = f"the class {value.__name__}; call it to make one"
        elif type(value).__module__.startswith("pymanopt"):
            found = f"Pymanopt's {found}; see manifoldkit.adapters.from_pymanopt"
        raise TypeError(f"{name} must be a {kind.__name__}, not {found}")


def part(kind: type) -> Validator:
    """Return `check_part` as an attrs validator."""
    return lambda _, field, value: check_part(field.name, value, kind)
