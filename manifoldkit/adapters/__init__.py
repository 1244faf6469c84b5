"""Bridges to Pymanopt."""

from typing import TYPE_CHECKING

from manifoldkit._support.imports import on_first_use
from manifoldkit.manifolds.power import Power

if TYPE_CHECKING:
    from manifoldkit.adapters.comparison import compare
    from manifoldkit.adapters.convert import from_pymanopt, to_pymanopt
    from manifoldkit.adapters.exported_problem import pymanopt_problem
    from manifoldkit.adapters.table import Comparison, Run
else:
    # Pymanopt loads every array library that is installed, so it waits until it is used.
    __getattr__ = on_first_use(
        __name__, "table", "convert", "exported_problem", "comparison"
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
