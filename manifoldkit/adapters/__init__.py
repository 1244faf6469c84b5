"""Bridges to Pymanopt, and to libraries of automatic differentiation."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from manifoldkit.adapters.comparison import compare
    from manifoldkit.adapters.convert import from_pymanopt, to_pymanopt
    from manifoldkit.adapters.exported_problem import pymanopt_problem
    from manifoldkit.adapters.power import Power
    from manifoldkit.adapters.table import Comparison, Run

__all__ = [
    "Comparison",
    "Power",
    "Run",
    "compare",
    "from_pymanopt",
    "pymanopt_problem",
    "to_pymanopt",
]

_MODULES = {
    "Comparison": "table",
    "Power": "power",
    "Run": "table",
    "compare": "comparison",
    "from_pymanopt": "convert",
    "pymanopt_problem": "exported_problem",
    "to_pymanopt": "convert",
}


def __getattr__(name: str) -> Any:
    # Pymanopt loads every array library that is installed, so it waits until it is used.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
