"""The determinant quotient det(xᴴBx)^β / det(xᴴAx)."""

from manifoldkit.criteria.quotient.criterion import DeterminantQuotient

__all__ = ["DeterminantQuotient"]
