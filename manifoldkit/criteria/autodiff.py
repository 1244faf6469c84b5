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
from manifoldkit.arrays import (
    Array,
    Tree,
    first_array,
    leaves,
    namespace,
    to_numpy,
    tree_map,
)


def _assemble(parts: Sequence[Any], model: Tree) -> Tree:
    if not isinstance(model, tuple):
        return parts[0]
    remaining = iter(parts)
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


@attrs.define
class _Tape:
    """The Hessian at one point, with that point's and its data's arrays."""

    arrays: list[Array] = attrs.Factory(list)
    operator: Any = None
    used: bool = False


@attrs.frozen(eq=False)
class _Taped(Differentiated):
    """For libraries that record a computation, and can run it backwards many times."""

    # None keeps nothing.
    tape: _Tape | None = None

    def compiled(self, vectorized: bool) -> Self:
        return attrs.evolve(self, tape=_Tape())

    def both(self, x: Tree, *data: Array) -> tuple[Array, Tree]:
        tape = self.tape or _Tape()
        # Where products followed the last gradient, they will likely follow this one.
        twice, tape.used, tape.operator = tape.used, False, None
        value, gradient, tape.operator = self._record(x, data, twice)
        tape.arrays = leaves((x, data)) if twice else []
        return value, _assemble(gradient, x)

    def hessian(self, x: Tree, v: Tree, *data: Array) -> Tree:
        tape, arrays = self.tape or _Tape(), leaves((x, data))
        if not (tape.operator and all(map(_same, tape.arrays, arrays))):
            tape.arrays, tape.operator = arrays, self._record(x, data, True)[2]
        tape.used = True
        return _assemble(tape.operator(v), x)

    @abc.abstractmethod
    def _record(self, x: Tree, data: tuple, twice: bool) -> tuple[Array, list, Any]:
        """Return the value, the gradient's parts and, if `twice`, the Hessian.

        That is the gradient's own backward pass, as it is symmetric.
        """


class _Autograd(_Taped):
    def value(self, x: Tree, *data: Array) -> Array:
        return self.function(x, *data)

    def _record(self, x: Tree, data: tuple, twice: bool) -> tuple[Array, list, Any]:
        from autograd.builtins import list as traced_list
        from autograd.core import make_vjp
        from autograd.extend import vspace
        from autograd.tracer import getval

        # Tracing a bare array is much faster than tracing a list of one.
        several, values, parts = isinstance(x, tuple), [], leaves(x)

        def packed(arrays: list) -> Any:
            return traced_list(arrays) if several else arrays[0]

        def unpacked(found: Any) -> list:
            return [found[i] for i in range(len(parts))] if several else [found]

        def conjugates(y: Any) -> list:
            back, value = make_vjp(
                lambda z: self.function(_assemble(unpacked(z), x), *data), y
            )
            values.append(getval(value))
            # The space's own `ones` are 1 + i where it is complex.
            return unpacked(back(vspace(value).zeros() + 1))

        def traced(y: Any) -> Any:
            # The zero term spares a linear function autograd's warning.
            return packed(
                [g + 0 * a for g, a in zip(conjugates(y), unpacked(y), strict=True)]
            )

        def apply(v: Tree) -> list[Array]:
            return list(map(np.conj, unpacked(back(packed(leaves(v))))))

        if twice:
            back, found = make_vjp(traced, packed(parts))
        gradient = unpacked(found) if twice else conjugates(packed(parts))
        return values[0], list(map(np.conj, gradient)), apply if twice else None


class _Torch(_Taped):
    def value(self, x: Tree, *data: Array) -> Array:
        import torch

        with torch.no_grad():
            return _like(self._call(_tensors(x), x, data), x)

    def _record(self, x: Tree, data: tuple, twice: bool) -> tuple[Array, list, Any]:
        import torch

        with torch.enable_grad():
            parts = [part.requires_grad_() for part in _tensors(x)]
            value = self._call(parts, x, data)
            total = value.real if value.is_complex() else value
            gradient = torch.autograd.grad(
                total.sum() if total.ndim else total,
                parts,
                create_graph=twice,
                materialize_grads=True,
            )

        def apply(v: Tree) -> list[Array]:
            # Passing v as `grad_outputs` instead would make torch import SymPy.
            with torch.enable_grad():
                pairs = zip(gradient, _tensors(v), strict=True)
                first, *others = ((g * w.conj()).sum() for g, w in pairs)
                slope = sum(others, first).real
            if not slope.requires_grad:
                return leaves(0 * v)
            product = torch.autograd.grad(
                slope, parts, retain_graph=True, materialize_grads=True
            )
            return [_like(part, x) for part in product]

        found = [_like(part, x) for part in gradient]
        return _like(value, x), found, apply if twice else None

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

    return [tensor(part) for part in leaves(tree)]


def _like(tensor: Any, x: Tree) -> Array:
    return tensor.numpy(force=True) if namespace(x) is np else tensor.detach()


@attrs.frozen(eq=False)
class _Jax(Differentiated):
    store: Any = attrs.field()
    # The programs of one solve, by their `layout`. None traces at every call.
    programs: dict[Any, Any] | None = None
    vectorized: bool = False

    @store.default
    def _empty_store(self) -> Any:
        from manifoldkit.criteria.jax_programs import ProgramStore

        return ProgramStore()

    def value(self, x: Tree, *data: Array) -> Array:
        return self._run("value", x, data)

    def both(self, x: Tree, *data: Array) -> tuple[Array, Tree]:
        value, gradient = self._run("both", x, data)
        return value, _assemble(gradient, x)

    def hessian(self, x: Tree, v: Tree, *data: Array) -> Tree:
        return _assemble(self._run("hessian", x, data, leaves(v)), x)

    def as_data(self, array: Array) -> Array:
        if namespace(array) is np:
            return array
        # JAX arrays are in single precision without anyone having asked for it.
        array = to_numpy(array)
        inexact = array.dtype.kind in "fc"
        return array.astype(np.result_type(array, float)) if inexact else array

    def compiled(self, vectorized: bool) -> Self:
        return attrs.evolve(self, programs={}, vectorized=vectorized)

    def _run(self, method: str, x: Tree, *others: Any) -> Any:
        import jax

        from manifoldkit.criteria.jax_programs import layout

        arguments: Any = leaves(x), *others
        count = len(first_array(x))
        if self.vectorized:
            # Each batch size is compiled anew, so sizes are rounded up to powers of 4.
            rows = np.arange(4 ** (((count - 1).bit_length() + 1) // 2)) % count
            arguments = jax.tree.map(lambda a: a[rows], arguments)

        def call(parts: list, data: tuple) -> Any:
            return self.function(_assemble(parts, x), *data)

        programs = {} if self.programs is None else self.programs
        with jax.enable_x64(True):
            if (key := layout(*arguments[:2])) not in programs:
                programs[key] = self.store.program(call, *arguments[:2])
            answer = getattr(programs[key], method)(*arguments)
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
