"""Output files: checked before the work starts, then written whole or not at all."""

import math
import os
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from manifoldkit.cli.files.reading import is_matlab
from manifoldkit.result import Status

RESULT_SUFFIXES = (".npz", ".mat")
_NAMES = {int(status): status.name.lower() for status in Status}
STATUS_NAMES = [_NAMES.get(code, "") for code in range(max(_NAMES) + 1)]
# MATLAB reads no larger variable from the classic format, which SciPy writes.
MAX_MATLAB_BYTES = 2**31 - 2**10


def check_output(path: Path, suffixes: Collection[str], inputs: Sequence[Path]) -> None:
    """Raise ValueError unless a result may be written to `path`."""
    if path.is_dir():
        raise ValueError(f"{path}: is a folder; name a file")
    if path.exists():
        if any(other.exists() and path.samefile(other) for other in inputs):
            raise ValueError(f"{path}: is an input, and is never overwritten")
        if not (path.is_file() and os.access(path, os.W_OK)):
            raise ValueError(f"{path}: is not a writable file")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if not path.resolve().parent.is_dir():
        raise ValueError(f"{path}: its folder does not exist")
    with _faults_of(path):
        tempfile.TemporaryFile(dir=path.resolve().parent).close()


@contextmanager
def _faults_of(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ValueError(f"{path}: cannot write: {error.strerror or error}") from None


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a stream whose contents take the place of `path` once they are complete."""
    target = path.resolve()
    partial = target.with_name(f".manifoldkit-{os.urandom(8).hex()}.part")
    with _faults_of(path):
        try:
            with partial.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


class ResultFile:
    """Results that arrive in blocks and wait on disk, so that memory stays flat.

    Args:
        path: The output. Its folder holds the waiting blocks, and its name the format.
        batch: The shape of the whole batch.
        constants: Fields that are not given for each problem.
    """

    def __init__(
        self, path: Path, batch: tuple[int, ...], constants: Mapping[str, np.ndarray]
    ) -> None:
        self._path, self._batch = path, batch
        self._constants = {"status_names": np.array(STATUS_NAMES), **constants}
        self._spools: dict[str, IO[bytes]] = {}
        self._empties: dict[str, np.ndarray] = {}

    def write(self, rows: np.ndarray, block: Mapping[str, np.ndarray]) -> None:
        """Store the fields of the problems at `rows` of the flattened batch."""
        order = np.argsort(rows)
        runs = np.split(order, np.flatnonzero(np.diff(rows[order]) > 1) + 1)
        with _faults_of(self._path):
            if not self._spools:
                self._open(block)
            for name, array in block.items():
                spool, empty = self._spools[name], self._empties[name]
                for run in filter(len, runs):
                    spool.seek(int(rows[run[0]]) * _problem_bytes(empty))
                    spool.write(array[run].astype(empty.dtype, copy=False).tobytes())
                spool.flush()

    def save(self, path: Path) -> None:
        """Write all that is stored to `path`, which is the output or lies beside it."""
        with replacing(path) as stream:
            (self._save_mat if is_matlab(path) else self._save_npz)(stream)

    def close(self) -> None:
        for spool in self._spools.values():
            # After a full disk a spool still holds bytes that it cannot flush.
            with suppress(OSError):
                spool.close()

    def _open(self, block: Mapping[str, np.ndarray]) -> None:
        path, folder = self._path, self._path.resolve().parent
        sizes = [math.prod(self._batch) * _problem_bytes(a) for a in block.values()]
        if is_matlab(path) and max(sizes) > MAX_MATLAB_BYTES:
            raise ValueError(
                f"{path}: the result is over the 2 GB that a .mat variable "
                "holds; write .npz"
            )
        if 2 * sum(sizes) > shutil.disk_usage(folder).free:
            raise ValueError(
                f"{path}: writing needs {2 * sum(sizes) / 1e6:,.0f} MB of free disk"
            )
        for name, array in block.items():
            self._empties[name] = array[:0].copy()
            self._spools[name] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115

    def _save_npz(self, stream: IO[bytes]) -> None:
        # np.savez would need each array in memory.
        with zipfile.ZipFile(stream, "w") as archive:
            for name, spool in self._spools.items():
                empty = self._empties[name]
                header = npy.header_data_from_array_1_0(empty)
                header["shape"] = (*self._batch, *empty.shape[1:])
                spool.seek(0)
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    npy.write_array_header_1_0(member, header)
                    shutil.copyfileobj(spool, member)
            for name, array in self._constants.items():
                with archive.open(f"{name}.npy", "w") as member:
                    npy.write_array(member, array)

    def _save_mat(self, stream: IO[bytes]) -> None:
        import scipy.io

        arrays = self._constants | {
            "status_names": np.array(STATUS_NAMES, dtype=object)
        }
        axes = range(len(self._batch))
        for name, spool in self._spools.items():
            empty = self._empties[name]
            spool.seek(0)
            array = np.frombuffer(spool.read(), empty.dtype)
            array = array.reshape((*self._batch, *empty.shape[1:]))
            arrays[name] = np.moveaxis(array, axes, [k - len(axes) for k in axes])
        scipy.io.savemat(stream, arrays, oned_as="column")


def _problem_bytes(array: np.ndarray) -> int:
    return math.prod(array.shape[1:]) * array.itemsize
