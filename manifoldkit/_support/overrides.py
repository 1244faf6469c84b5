"""Finding what a user's subclass has overridden, so that no short cut bypasses it."""

from abc import ABCMeta
from functools import cache
from typing import Any

import attrs


def is_built_in(kind: type) -> bool:
    """Tell whether a class is one of this package's."""
    return kind.__module__.partition(".")[0] == "manifoldkit"


def wholly_built_in(part: Any) -> bool:
    """Tell whether a part is this package's, and so are the parts that it holds."""
    fields = attrs.fields(type(part)) if attrs.has(type(part)) else ()
    members = (getattr(part, field.name) for field in fields)
    return is_built_in(type(part)) and all(
        wholly_built_in(member)
        for member in members
        if isinstance(type(member), ABCMeta)
    )


@cache
def overridden(kind: type, interface: type = object) -> frozenset[str]:
    """Return the members of built-in classes that `kind` replaces with its own.

    Abstract members do not count, and nothing does unless `kind` derives from a
    built-in class other than `interface`.
    """
    ours = [base for base in kind.__mro__ if is_built_in(base)]
    if not ours or ours[0] in (kind, interface):
        return frozenset()
    theirs = kind.__mro__[: kind.__mro__.index(ours[0])]
    return frozenset(
        name
        for base in theirs
        for name in vars(base)
        if not name.startswith("_")
        and hasattr(ours[0], name)
        and not getattr(getattr(ours[0], name), "__isabstractmethod__", False)
    )
