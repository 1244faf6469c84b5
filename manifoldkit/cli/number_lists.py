"""The options of `precode` that list numbers, as `--streams 2,1` and `--snr 0,10` do."""

import math
from typing import Any

import numpy as np

from manifoldkit._support.validators import check_between, check_number

MAX_SNR = 300  # in dB; the power stays finite in single precision
Lists = dict[str, list[Any]]


def flag(argument: str) -> str:
    """Return the option that stands for an argument of `design_precoders`."""
    return "--seed" if argument == "rng" else "--" + argument.replace("_", "-")


def parse_lists(texts: dict[str, str | None]) -> Lists:
    """Return the numbers of the options that were given."""
    return {key: _parse(key, text) for key, text in texts.items() if text is not None}


def _parse(key: str, text: str) -> list[Any]:
    kind = int if key == "streams" else float
    try:
        numbers = [kind(item) for item in text.split(",")]
        if all(map(math.isfinite, numbers)):
            return numbers
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{flag(key)} takes numbers such as 2 or 2,1, not {text!r}")


def users_listed(lists: Lists) -> int | None:
    """Return the number of users, if a list implies it."""
    longest = max(len(v) for key, v in lists.items() if key != "antenna_power")
    return longest if longest > 1 or "weights" in lists else None


def as_arguments(lists: Lists, users: int, transmit: int, sizes: str) -> Lists:
    """Give each user or antenna its number. `sizes` describes the channels."""
    arguments = {}
    for key, given in lists.items():
        needed = transmit if key == "antenna_power" else users
        if min(given) < 0:
            raise ValueError(f"{flag(key)} must not be negative")
        if key in ("weights", "streams") and not any(given):
            raise ValueError(f"{flag(key)} must not be all zero")
        if len(given) != needed and (len(given) > 1 or key == "weights"):
            raise ValueError(
                f"{flag(key)} lists {len(given)}, but the channels are of {sizes}"
            )
        arguments[key] = given * (needed // len(given))
    return arguments


def total_powers(
    snrs: list[float] | None, power: float | None, noise: list[float]
) -> np.ndarray:
    """Return the total powers that `--snr` or `--power` asks for."""
    for level in noise:
        check_number("--noise, which is linear,", level)
    if (snrs is None) == (power is None):
        raise ValueError("give either --snr in dB, or --power in the units of --noise")
    if snrs is None:
        check_number("--power, which is linear,", power)
        return np.array([power])
    if len(set(noise)) > 1:
        raise ValueError("users of different --noise have no one SNR; give --power")
    for snr in snrs:
        check_between("--snr, in dB,", snr, -MAX_SNR, MAX_SNR)
    return noise[0] * 10 ** (np.array(snrs) / 10)
