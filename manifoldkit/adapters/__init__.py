"""Bridges to Pymanopt, and to libraries of automatic differentiation."""

from typing import TYPE_CHECKING

from manifoldkit.lazy import on_first_use

if TYPE_CHECKING:
    from manifoldkit.adapters.comparison import compare
    from manifoldkit.adapters.convert import from_pymanopt, to_pymanopt
    from manifoldkit.adapters.exported_problem import pymanopt_problem
    from manifoldkit.adapters.power import Power
    from manifoldkit.adapters.table import Comparison, Run
else:
    # Pymanopt loads every array library that is installed, so it waits until it is used.
    __getattr__ = on_first_use(
        __name__, "table", "power", "convert", "exported_problem", "comparison"
    )

__all__ = [
    "Comparison",
    "Power",
    "Run",
    "compare",
    "from_pymanopt",
    "pymanopt_problem",
    "to_pymanopt",
]


def __dir__() -> list[str]:
    return __all__
