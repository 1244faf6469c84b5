"""Every estimator keeps scikit-learn's conventions."""

from sklearn.utils.estimator_checks import parametrize_with_checks

from manifoldkit import estimators

# For each estimator, the checks that cannot apply to it, and why.
CANNOT_APPLY = {}


@parametrize_with_checks(
    [getattr(estimators, name)() for name in estimators.__all__],
    expected_failed_checks=lambda each: CANNOT_APPLY.get(type(each).__name__, {}),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
