"""What the networks share with scikit-learn's estimators, without importing it."""

from typing import Any, Self

import attrs

from manifoldkit._support.validators import check_choice


class ConvergenceWarning(UserWarning):
    """A fit ended before it was done; the estimator's `converged_` is False."""


@attrs.define(eq=False, slots=False)
class Estimator:
    """Settings are stored as given and checked by `fit`, so `sklearn.clone` works."""

    n_features_in_: int = attrs.field(init=False, repr=False)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's arguments."""
        fields = attrs.fields(type(self))
        return {field.name: getattr(self, field.name) for field in fields if field.init}

    def set_params(self, **params: Any) -> Self:
        """Replace constructor arguments; they take effect at the next `fit`."""
        for name, value in params.items():
            check_choice("a parameter", name, tuple(self.get_params()))
            setattr(self, name, value)
        return self

    def _require_fit(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise ValueError(
                f"this {type(self).__name__} is not fitted: call fit first"
            )
