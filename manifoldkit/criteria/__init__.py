"""What is optimised."""

from manifoldkit.criteria.base import Criterion, Evaluation, batched
from manifoldkit.criteria.quotient import DeterminantQuotient

__all__ = ["Criterion", "DeterminantQuotient", "Evaluation", "batched"]
