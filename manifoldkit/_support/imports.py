"""Imports that wait until they are needed, which keeps `import manifoldkit` quick."""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say which extra of manifoldkit installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module.partition('.')[0]}, from the extra '{extra}': run "
            f'`pip install ".[{extra}]"` in a clone of manifoldkit'
        ) from error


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
