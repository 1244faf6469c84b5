"""Gradients and Hessian products of a value function, by automatic differentiation.

For a real f of complex x, torch returns our gradient ∂f/∂Re x + i ∂f/∂Im x, while
autograd and JAX return its conjugate. The values of a batch are summed, which leaves
each problem its own gradient.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import numpy as np

from manifoldkit._support.imports import require
from manifoldkit.arrays import Array, Tree, first_array, namespace, to_numpy, tree_map


def _parts(tree: Tree) -> list[Array]:
    if isinstance(tree, tuple):
        return [array for part in tree for array in _parts(part)]
    return [tree]


def _assemble(parts: Sequence[Any], model: Tree) -> Tree:
    if not isinstance(model, tuple):
        return parts[0]
    remaining = iter([parts[i] for i in range(len(parts))])
    return tree_map(lambda _: next(remaining), model)


def _same(a: Array, b: Array) -> bool:
    return a is b or (a.shape == b.shape and bool((a == b).all()))


@attrs.frozen(eq=False)
class Differentiated(abc.ABC):
    """A function of a point and of data, with its derivatives in the point."""

    function: Callable[..., Any]

    @abc.abstractmethod
    def value(self, x: Tree, *data: Array) -> Array:
        """Return the value."""

    @abc.abstractmethod
    def both(self, x: Tree, *data: Array) -> tuple[Array, Tree]:
        """Return the value and the gradient."""

    @abc.abstractmethod
    def hessian(self, x: Tree, v: Tree, *data: Array) -> Tree:
        """Return the derivative of the gradient along `v`."""

    def as_data(self, array: Array) -> Array:
        """Return per-problem data in the form in which the solver keeps it."""
        return array

    def compiled(self, vectorized: bool) -> Self:
        """Return the fastest form, which may serve for one solve only."""
        return self


@attrs.frozen(eq=False)
class _Taped(Differentiated):
    """For libraries that record a computation, and can run it backwards many times."""

    # The arrays of the last Hessian product's point and data, and its operator, until
    # the next gradient. None keeps nothing.
    kept: list[Any] | None = None

    def compiled(self, vectorized: bool) -> Self:
        return attrs.evolve(self, kept=[])

    def both(self, x: Tree, *data: Array) -> tuple[Array, Tree]:
        if self.kept:
            self.kept.clear()
        value, gradient = self._both(x, data)
        return value, _assemble(gradient, x)

    def hessian(self, x: Tree, v: Tree, *data: Array) -> Tree:
        kept, arrays = [] if self.kept is None else self.kept, _parts((x, data))
        if not (kept and all(map(_same, kept[0], arrays))):
            kept[:] = arrays, self._operator(x, data)
        return _assemble(kept[1](v), x)

    @abc.abstractmethod
    def _both(self, x: Tree, data: tuple) -> tuple[Array, list[Array]]:
        """Return the value and the parts of the gradient."""

    @abc.abstractmethod
    def _operator(self, x: Tree, data: tuple) -> Callable[[Tree], list[Array]]:
        """Return the Hessian: the gradient's own backward pass, as it is symmetric."""


class _Autograd(_Taped):
    def value(self, x: Tree, *data: Array) -> Array:
        return self.function(x, *data)

    def _both(self, x: Tree, data: tuple) -> tuple[Array, list[Array]]:
        value, conjugates = self._pull_back(_parts(x), x, data)
        return value, [np.conj(part) for part in conjugates]

    def _operator(self, x: Tree, data: tuple) -> Callable[[Tree], list[Array]]:
        import autograd.builtins
        from autograd.core import make_vjp

        def conjugates(parts: Any) -> Any:
            found = self._pull_back(parts, x, data)[1]
            # The zero term spares a linear function autograd's warning.
            terms = [found[i] + 0 * parts[i] for i in range(len(parts))]
            return autograd.builtins.list(terms)

        back, _ = make_vjp(conjugates, _parts(x))
        return lambda v: [np.conj(part) for part in back(_parts(v))]

    def _pull_back(self, parts: Any, x: Tree, data: tuple) -> tuple[Any, Any]:
        from autograd.core import make_vjp
        from autograd.extend import vspace

        def call(y: Any) -> Any:
            return self.function(_assemble(y if several else [y], x), *data)

        # Tracing a bare array is much faster than tracing a list of one.
        several = isinstance(x, tuple)
        back, value = make_vjp(call, parts if several else parts[0])
        # The space's own `ones` are 1 + i where it is complex.
        found = back(vspace(value).zeros() + 1)
        return value, found if several else [found]


class _Torch(_Taped):
    def value(self, x: Tree, *data: Array) -> Array:
        import torch

        with torch.no_grad():
            return _like(self._call(_tensors(x), x, data), x)

    def _both(self, x: Tree, data: tuple) -> tuple[Array, list[Array]]:
        _, value, gradient = self._backward(x, data, create_graph=False)
        return _like(value, x), [_like(part, x) for part in gradient]

    def _operator(self, x: Tree, data: tuple) -> Callable[[Tree], list[Array]]:
        import torch

        parts, _, gradient = self._backward(x, data, create_graph=True)

        def apply(v: Tree) -> list[Array]:
            # Passing v as `grad_outputs` instead would make torch import SymPy.
            with torch.enable_grad():
                pairs = zip(gradient, _tensors(v), strict=True)
                slope: Any = sum(torch.real((g * w.conj()).sum()) for g, w in pairs)
            if not slope.requires_grad:
                return _parts(0 * v)
            product = torch.autograd.grad(
                slope, parts, retain_graph=True, materialize_grads=True
            )
            return [_like(part, x) for part in product]

        return apply

    def _backward(self, x: Tree, data: tuple, create_graph: bool) -> tuple[Any, ...]:
        import torch

        with torch.enable_grad():
            parts = [part.requires_grad_() for part in _tensors(x)]
            value = self._call(parts, x, data)
            total = value.real if value.is_complex() else value
            gradient = torch.autograd.grad(
                total.sum() if total.ndim else total,
                parts,
                create_graph=create_graph,
                materialize_grads=True,
            )
        return parts, value, gradient

    def _call(self, parts: list[Any], x: Tree, data: tuple) -> Any:
        device = parts[0].device
        return self.function(
            _assemble(parts, x), *(array.to(device) for array in _tensors(data))
        )


def _tensors(tree: Tree) -> list[Any]:
    import torch

    def tensor(array: Any) -> Any:
        if isinstance(array, torch.Tensor):
            return array.detach()
        # Torch can share only the memory of writable arrays with positive strides.
        array = np.asarray(array)
        return torch.from_numpy(array if array.flags.carray else array.copy())

    return [tensor(part) for part in _parts(tree)]


def _like(tensor: Any, x: Tree) -> Array:
    return tensor.numpy(force=True) if namespace(x) is np else tensor.detach()


@attrs.frozen(eq=False)
class _Jax(Differentiated):
    # By method, its compiled form. None leaves every call uncompiled.
    programs: dict[str, Callable[..., Any]] | None = None
    vectorized: bool = False

    def value(self, x: Tree, *data: Array) -> Array:
        return self._run("_value", x, data)

    def both(self, x: Tree, *data: Array) -> tuple[Array, Tree]:
        value, gradient = self._run("_both", x, data)
        return value, _assemble(gradient, x)

    def hessian(self, x: Tree, v: Tree, *data: Array) -> Tree:
        return _assemble(self._run("_hessian", x, data, _parts(v)), x)

    def as_data(self, array: Array) -> Array:
        if namespace(array) is np:
            return array
        # JAX arrays are in single precision without anyone having asked for it.
        array = to_numpy(array)
        inexact = array.dtype.kind in "fc"
        return array.astype(np.result_type(array, float)) if inexact else array

    def compiled(self, vectorized: bool) -> Self:
        # A program holds the arrays that the function closes over, and those may be
        # changed between solves.
        return attrs.evolve(self, programs={}, vectorized=vectorized)

    def _value(self, x: Tree, parts: list, data: tuple) -> Any:
        return self.function(_assemble(parts, x), *data)

    def _both(self, x: Tree, parts: list, data: tuple) -> Any:
        import jax

        value, back = jax.vjp(lambda y: self._value(x, y, data), parts)
        return value, [part.conj() for part in back(jax.numpy.ones_like(value))[0]]

    def _hessian(self, x: Tree, parts: list, data: tuple, v: list) -> Any:
        import jax

        return jax.jvp(lambda y: self._both(x, y, data)[1], (parts,), (v,))[1]

    def _run(self, method: str, x: Tree, *others: Any) -> Any:
        import jax

        arguments, count = (_parts(x), *others), len(first_array(x))
        if self.vectorized:
            # Each batch size is compiled anew, so sizes are rounded up to powers of 4.
            rows = np.arange(4 ** (((count - 1).bit_length() + 1) // 2)) % count
            arguments = jax.tree.map(lambda a: a[rows], arguments)

        def plain(*inputs: Any) -> Any:
            return getattr(self, method)(x, *inputs)

        with jax.enable_x64(True):
            programs = {method: plain} if self.programs is None else self.programs
            if method not in programs:
                programs[method] = jax.jit(plain)
            try:
                answer = programs[method](*arguments)
            except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
                # The function branches on its numbers, which compiled code cannot.
                programs[method] = plain
                answer = plain(*arguments)
        answer = jax.tree.map(np.asarray, answer)
        if self.vectorized:
            return jax.tree.map(lambda a: a[:count] if a.ndim else a, answer)
        return answer


_BACKENDS: dict[str, Any] = {"autograd": _Autograd, "torch": _Torch, "jax": _Jax}


def differentiated(function: Any, library: str) -> Differentiated:
    """Return `function`, written in `library`, with its derivatives."""
    if not isinstance(library, str) or library not in _BACKENDS:
        raise ValueError(
            f"autodiff must be 'autograd', 'torch' or 'jax', not {library!r}"
        )
    require(library, library)
    return _BACKENDS[library](function)
