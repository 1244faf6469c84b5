"""Compiled derivatives of a JAX function, which outlive a solve.

Compiling takes fifty times as long as tracing. So each solve traces the function, and
compiles it only if the trace has changed. The arrays that it closes over are arguments
of the program, and may change freely.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr


class Program(NamedTuple):
    """Functions of the parts of a point and of the data; the last also of a direction."""

    value: Callable[..., Any]
    both: Callable[..., Any]
    hessian: Callable[..., Any]


class ProgramStore:
    """For each set of argument shapes, the latest trace's compiled program."""

    def __init__(self) -> None:
        self._compiled: dict[Hashable, tuple[Hashable, Program]] = {}

    def __reduce__(self) -> tuple:
        return ProgramStore, ()

    def program(
        self, function: Callable[..., Any], parts: list, data: tuple
    ) -> Program:
        """Return the program of `function(parts, data)` as it is now."""

        def both(_: Any, parts: list, data: tuple) -> tuple[Any, list]:
            value, back = jax.vjp(lambda y: function(y, data), parts)
            return value, [part.conj() for part in back(jax.numpy.ones_like(value))[0]]

        try:
            trace = jax.make_jaxpr(both)((), parts, data)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            # The function branches on its numbers, which compiled code cannot.
            return Program(function, partial(both, ()), partial(_hessian, both, ()))
        key, place = (str(trace), *_inner_constants(trace.jaxpr)), layout(parts, data)
        known, program = self._compiled.get(place, (None, None))
        if program is None or known != key:
            program = _compiled(trace.jaxpr)
            self._compiled[place] = key, program
        constants = jax.device_put(trace.consts)
        return Program._make(partial(method, constants) for method in program)


def layout(parts: list, data: tuple) -> Hashable:
    """Return the shapes and types for which a program is made."""
    return tuple((array.shape, array.dtype) for array in (*parts, *data))


def _compiled(jaxpr: Any) -> Program:
    def both(constants: list, parts: list, data: tuple) -> tuple[Any, list]:
        value, *gradient = jax.core.eval_jaxpr(jaxpr, constants, *parts, *data)
        return value, gradient

    methods = lambda *given: both(*given)[0], both, partial(_hessian, both)
    return Program._make(map(jax.jit, methods))


def _hessian(both: Any, constants: Any, parts: list, data: tuple, v: list) -> list:
    return jax.jvp(lambda y: both(constants, y, data)[1], (parts,), (v,))[1]


def _inner_constants(jaxpr: Any) -> Iterator[Hashable]:
    """Identify the arrays that nested `jit` calls hold, which a trace's text leaves out."""
    for inner in jax.tree.leaves([equation.params for equation in jaxpr.eqns]):
        if isinstance(inner, ClosedJaxpr):
            for array in inner.consts:
                # JAX's own arrays never change, and the stored program keeps them alive.
                fixed = isinstance(array, jax.Array)
                yield id(array) if fixed else np.asarray(array).tobytes()
            inner = inner.jaxpr
        if isinstance(inner, Jaxpr):
            yield from _inner_constants(inner)
