"""Public names that are imported on first use, which keeps `import manifoldkit` quick."""

import importlib
import sys
from collections.abc import Callable
from typing import Any


def on_first_use(package: str, *modules: str) -> Callable[[str], Any]:
    """Return a `__getattr__` that finds the rest of `package.__all__` in `modules`."""

    def find(name: str) -> Any:
        home = sys.modules[package]
        for module in modules if name in home.__all__ else ():
            found = importlib.import_module(f"{package}.{module}")
            if hasattr(found, name):
                setattr(home, name, getattr(found, name))
                return getattr(home, name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
