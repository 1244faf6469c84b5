"""The main job in one call."""

from typing import Any

from manifoldkit.arrays import is_complex
from manifoldkit.cluster import is_lazy, map_blocks
from manifoldkit.criteria.quotient import DeterminantQuotient
from manifoldkit.manifolds import ComplexHypersphere, RealHypersphere
from manifoldkit.result import Result
from manifoldkit.solver import maximize


def maximize_quotient(
    A: Any,
    B: Any,
    p: int,
    beta: float = 2.0,
    alpha: float | None = None,
    **options: Any,
) -> Result:
    """Maximise ln F = β ln det(xᴴBx) − ln det(xᴴAx) over n×p x with tr(xᴴx) = α."""
    if is_lazy(A, B):
        settings = {"p": p, "beta": beta, "alpha": alpha, **options}
        return map_blocks(maximize_quotient, {"A": A, "B": B}, 2, **settings)
    criterion = DeterminantQuotient(A, B, beta)
    complex_valued = is_complex(criterion.A) or is_complex(criterion.B)
    sphere = ComplexHypersphere if complex_valued else RealHypersphere
    manifold = sphere(criterion.A.shape[-1], p, p if alpha is None else alpha)
    return maximize(criterion, manifold, **options)
