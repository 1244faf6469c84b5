"""Higher-order neurons and constraint-enforcing memories, without n^k weights."""

from manifoldkit.neural.datasets import (
    error_patterns,
    planted_constraints,
    sparse_generator,
)
from manifoldkit.neural.estimator import ConvergenceWarning, RecallInfo
from manifoldkit.neural.hebbian import HebbianMemory
from manifoldkit.neural.perceptron import HigherOrderPerceptron
from manifoldkit.neural.symmetry import shifts
from manifoldkit.neural.tensors import MAX_WEIGHTS

__all__ = [
    "MAX_WEIGHTS",
    "ConvergenceWarning",
    "HebbianMemory",
    "HigherOrderPerceptron",
    "RecallInfo",
    "error_patterns",
    "planted_constraints",
    "shifts",
    "sparse_generator",
]
