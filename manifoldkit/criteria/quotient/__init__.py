"""The determinant quotient det(xᴴBx)^β / det(xᴴAx)."""

from manifoldkit.criteria.quotient.determinant_quotient import DeterminantQuotient

__all__ = ["DeterminantQuotient"]
