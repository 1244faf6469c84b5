"""Bridges to Pymanopt."""

from typing import TYPE_CHECKING

from manifoldkit._support.imports import on_first_use
from manifoldkit.manifolds.power import Power

if TYPE_CHECKING:
    from manifoldkit.adapters.comparison import compare, compare_suite
    from manifoldkit.adapters.convert import from_pymanopt, to_pymanopt
    from manifoldkit.adapters.exported_problem import pymanopt_problem
    from manifoldkit.adapters.runs import Comparison, Run
    from manifoldkit.adapters.suite import Suite
else:
    # Pymanopt loads every array library that is installed, so it waits until it is used.
    __getattr__ = on_first_use(
        __name__, "runs", "suite", "convert", "exported_problem", "comparison"
    )

__all__ = [
    "Comparison",
    "Power",
    "Run",
    "Suite",
    "compare",
    "compare_suite",
    "from_pymanopt",
    "pymanopt_problem",
    "to_pymanopt",
]


def __dir__() -> list[str]:
    return __all__
