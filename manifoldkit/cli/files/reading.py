"""Open a file of any format, find an array in it by name, and load it."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import attrs
import numpy as np

from manifoldkit.arrays import is_sparse
from manifoldkit.cli.files.formats import tree_of
from manifoldkit.cli.files.variable import ContentError, Variable, variables_of

# Where the SuiteSparse collection keeps a file's matrix, among lesser ones.
SUITESPARSE_NAME = "Problem.A"


def is_matlab(path: Path) -> bool:
    return path.suffix.lower() == ".mat"


class Source(NamedTuple):
    """What was read, for the summary: `reading` tells how its axes were taken."""

    file: str
    variable: str
    shape: str
    reading: str


@attrs.frozen
class DataFile:
    """The variables of one input file. Every fault is a ValueError that names it."""

    path: Path
    variables: tuple[Variable, ...]
    square: bool

    @classmethod
    def open(cls, path: Path, square: bool = False) -> "DataFile":
        """List a file's variables; `square` says that its matrices should be so."""
        with read_faults(path):
            if not path.is_dir() and path.stat().st_size == 0:
                raise ContentError("is empty")
            return cls(path, tuple(variables_of(tree_of(path, square))), square)

    def find(self, name: str) -> Variable | None:
        """Return the variable, or else the struct field, called `name` in any case."""
        name = name.strip("/").replace("/", ".")  # as HDF5 writes it
        for fold in (str, str.lower):
            if found := [v for v in self.variables if fold(v.name) == fold(name)]:
                return self._one_of(found, name)
        for fold in (str, str.lower):
            field = fold(f".{name}")
            if found := [v for v in self.variables if fold(v.name).endswith(field)]:
                return self._one_of(found, name)
        return None

    def require(self, name: str, option: str) -> Variable:
        """Return the variable called `name`, or say what the file holds instead."""
        if (found := self.find(name)) is None:
            raise ValueError(
                f"{self.path}: has no array called {name}, only {self._contents()}; "
                f"choose one with {option}"
            )
        return found

    def choose(self, given: str | None, usual: Sequence[str], option: str) -> Variable:
        """Return the variable named by the user, by custom, or the only matrix."""
        if given is not None and any(v.name for v in self.variables):
            return self.require(given, option)
        for name in (*usual, SUITESPARSE_NAME):
            if (found := self.find(name)) is not None:
                return found
        # A vector may be a channel, but it is no square matrix.
        matrices = [
            v
            for v in self.variables
            if (sum(n > 1 for n in v.shape) if self.square else math.prod(v.shape)) > 1
        ]
        if len(candidates := matrices or self.variables) == 1:
            return candidates[0]
        return self.require(usual[0], option)

    def load(self, variable: Variable) -> Any:
        """Return an array, a CSR matrix or, for MATLAB cells, a list of them."""
        with read_faults(self.path):
            loaded = variable.load()
            if isinstance(loaded, list):
                return [_checked(array) for array in loaded]
            return _checked(loaded)

    def label(self, variable: Variable) -> str:
        """Name a variable for a message."""
        return f"{self.path}: {variable.name or 'its array'}"

    def source(self, variable: Variable, reading: str = "") -> Source:
        return Source(str(self.path), variable.name, variable.size_text, reading)

    def _one_of(self, found: list[Variable], name: str) -> Variable:
        if len(found) > 1:
            names = " or ".join(v.name for v in found)
            raise ValueError(
                f"{self.path}: {name} could be {names}; give the full name as an option"
            )
        return found[0]

    def _contents(self) -> str:
        largest_first = sorted(self.variables, key=lambda v: -math.prod(v.shape))
        listed = [f"{v.name} ({v.size_text})" for v in largest_first]
        return ", ".join(listed[:12] + ["…"] * (len(listed) > 12)) or "other data"


def _checked(array: Any) -> Any:
    if not is_sparse(array):
        return array
    # SciPy's compiled code trusts the indices, which come straight from the file.
    if hasattr(array, "check_format"):
        array.check_format(full_check=True)
        if np.any(array.indptr[1:] < array.indptr[:-1]):  # unchecked if it ends at 0
            raise ContentError("holds a damaged sparse matrix")
    return array.tocsr().astype(np.result_type(array.dtype, 0.0))


@contextmanager
def read_faults(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ImportError:
        raise
    except ContentError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError:
        raise ValueError(f"{path}: does not fit in memory") from None
    # On damaged bytes the libraries raise anything, from EOFError to IndexError.
    except Exception as error:
        cause = (
            getattr(error, "strerror", None)
            if getattr(error, "filename", None)
            else None
        )
        damaged = f"is cut off, damaged or not a {path.suffix} file ({error})"
        raise ValueError(f"{path}: {cause or damaged}") from None
