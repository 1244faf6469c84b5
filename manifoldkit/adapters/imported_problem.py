"""A `pymanopt.Problem`, as a criterion."""

import inspect
from functools import partial
from typing import Any

import pymanopt
from pymanopt.autodiff import Function

from manifoldkit.adapters.bridge import Bridge
from manifoldkit.adapters.conventions import as_tree
from manifoldkit.adapters.imported import has_ambient_tangents
from manifoldkit.arrays import Tree, leaves
from manifoldkit.criteria.criterion import Criterion
from manifoldkit.criteria.functions import from_functions

_LIBRARIES = {"Autograd": "autograd", "PyTorch": "torch", "Jax": "jax"}


def is_users(function: Any) -> bool:
    """Tell whether a problem's Riemannian derivative was given, and not derived."""
    # Pymanopt wraps what it is given, and a subclass has methods of its own.
    return hasattr(function, "__wrapped__") or inspect.ismethod(function)


def _has(problem: pymanopt.Problem, derivative: str) -> bool:
    try:
        getattr(problem, derivative)
    except NotImplementedError:
        return False
    return True


def has_hessian(problem: pymanopt.Problem) -> bool:
    """Tell whether a problem was given a Hessian, or can derive one."""
    return is_users(problem.riemannian_hessian) or (
        _has(problem, "euclidean_gradient") and _has(problem, "euclidean_hessian")
    )


def _is_given(euclidean_derivative: Any) -> bool:
    return isinstance(inspect.unwrap(euclidean_derivative), Function)


def _library(problem: pymanopt.Problem) -> str | None:
    """Return the library that derives a plain problem's gradient, if it is one of ours."""
    if type(problem) is not pymanopt.Problem or _is_given(problem.euclidean_gradient):
        return None
    return _LIBRARIES.get(str(problem._original_cost._backend))


def _spread(cost: Any, x: Tree) -> Any:
    return cost(*leaves(x))


class _Functions:
    """A problem's functions, taking and returning our points and tangents."""

    def __init__(self, problem: pymanopt.Problem, bridge: Bridge) -> None:
        self.problem, self.bridge = problem, bridge

    def value(self, x: Tree) -> Any:
        return self.problem.cost(self.bridge.their_point(x))

    def euclidean_gradient(self, x: Tree) -> Tree:
        return self.problem.euclidean_gradient(self.bridge.their_point(x))

    def euclidean_hessian(self, x: Tree, v: Tree) -> Tree:
        # The problem embeds the tangent itself, except on a product.
        if not has_ambient_tangents(self.bridge.theirs):
            v = self.bridge.their_tangent(x, v)
        return self.problem.euclidean_hessian(self.bridge.their_point(x), v)

    def riemannian_gradient(self, x: Tree) -> Tree:
        if not is_users(self.problem.riemannian_gradient):
            gradient = as_tree(self.euclidean_gradient(x))
            return self.bridge.ours.convert_gradient(x, gradient)
        gradient = self.problem.riemannian_gradient(self.bridge.their_point(x))
        return self.bridge.our_tangent(x, gradient)

    def riemannian_hessian(self, x: Tree, v: Tree) -> Tree:
        return self._on_tangents(self.problem.riemannian_hessian, x, v)

    def precondition(self, x: Tree, v: Tree) -> Tree:
        tangent = self.bridge.ours.project(x, v)
        return self._on_tangents(self.problem.preconditioner, x, tangent)

    def _on_tangents(self, operator: Any, x: Tree, v: Tree) -> Tree:
        image = operator(self.bridge.their_point(x), self.bridge.their_tangent(x, v))
        return self.bridge.our_tangent(x, image)


def imported_criterion(problem: pymanopt.Problem, bridge: Bridge) -> Criterion:
    """Return the criterion with a problem's cost, derivatives and preconditioner."""
    functions = _Functions(problem, bridge)
    given_hessian = is_users(problem.riemannian_hessian)
    given_gradient = is_users(problem.riemannian_gradient)
    if not (given_gradient or _has(problem, "euclidean_gradient")):
        raise ValueError(
            "the problem has no gradient: give it one, or decorate its cost for a "
            "library of automatic differentiation"
        )
    riemannian = given_gradient or given_hessian
    hessian = None
    if given_hessian:
        hessian = functions.riemannian_hessian
    elif not riemannian and has_hessian(problem):
        hessian = functions.euclidean_hessian
    # Without a preconditioner, Pymanopt makes an identity inside its constructor.
    name = getattr(problem.preconditioner, "__qualname__", "")
    preconditioner = None if name.startswith("Problem.") else functions.precondition
    if bridge.native and not riemannian and (library := _library(problem)):
        # Pymanopt would run the cost anew for each value, gradient and product.
        return from_functions(
            partial(_spread, problem._original_cost._original_function),
            autodiff=library,
            hessian=hessian if _is_given(problem.euclidean_hessian) else None,
            preconditioner=preconditioner,
        )
    return from_functions(
        functions.value,
        functions.riemannian_gradient if riemannian else functions.euclidean_gradient,
        hessian=hessian,
        preconditioner=preconditioner,
        riemannian=riemannian,
    )
