"""Higher-order neurons and constraint-enforcing memories, without n^k weights."""

from sklearn.exceptions import ConvergenceWarning

from manifoldkit.neural.datasets import (
    error_patterns,
    planted_constraints,
    sparse_generator,
)
from manifoldkit.neural.hebbian import HebbianMemory
from manifoldkit.neural.network import ConstraintNetwork
from manifoldkit.neural.online import learn_online
from manifoldkit.neural.perceptron import HigherOrderPerceptron
from manifoldkit.neural.recall import RecallInfo
from manifoldkit.neural.symmetry import shifts
from manifoldkit.neural.tensors import MAX_WEIGHTS

__all__ = [
    "MAX_WEIGHTS",
    "ConstraintNetwork",
    "ConvergenceWarning",
    "HebbianMemory",
    "HigherOrderPerceptron",
    "RecallInfo",
    "error_patterns",
    "learn_online",
    "planted_constraints",
    "shifts",
    "sparse_generator",
]
