"""Unfinished results: where they are kept, and how `--resume` reads them back."""

import itertools
import json
import math
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from manifoldkit.cli.files.numpy_files import read_header
from manifoldkit.cli.files.reading import DataFile, is_matlab, read_faults
from manifoldkit.cli.files.variable import format_shape
from manifoldkit.cli.job import COPY_NUMBERS, Job, split
from manifoldkit.result import Status

RECORD = "made_from"


def free_name(out: Path) -> Path:
    """Return where a partial result can go without taking another file's place."""
    marks = itertools.chain(
        ["", ".partial"], (f".partial{k}" for k in itertools.count(2))
    )
    paths = (out.with_stem(out.stem + mark) for mark in marks)
    return next(path for path in paths if not path.exists())


def earlier_result(out: Path, job: Job, record: dict[str, Any]) -> "SavedResult | None":
    """Return the furthest result of this job, at `out` or in a partial file beside it.

    Raises:
        ValueError: There are results, and none is of this job.
    """
    found, faults = [], []
    pattern = re.escape(out.stem) + r"\.partial\d*" + re.escape(out.suffix)
    beside = [p for p in out.parent.iterdir() if re.fullmatch(pattern, p.name)]
    for path in [out, *sorted(beside)]:
        try:
            found += [SavedResult(path, job, record)] if path.exists() else []
        except ValueError as error:
            faults.append(error)
    if faults and not found:
        raise ValueError(
            f"cannot resume {faults[0]}; leave out --resume to start again"
        )
    return max(found, key=lambda saved: (saved.recorded, saved.finished), default=None)


class SavedResult:
    """An output file that has been checked against a job.

    Attributes:
        recorded: Whether it tells its inputs and options. Older files do not.
        finished: How many of its problems were run.
    """

    def __init__(self, path: Path, job: Job, record: dict[str, Any]) -> None:
        self.path, self._job, self._file = path, job, DataFile.open(path)
        saved = self._record()
        self.recorded = saved is not None
        if saved is not None:
            _check_same(path, saved, record)
        for name, core in job.shapes.items():
            shape = core + job.batch if is_matlab(path) else job.batch + core
            shape += (1,) * (2 - len(shape)) * is_matlab(path)
            if getattr(self._file.find(name), "shape", None) != shape:
                raise ValueError(
                    f"{path}: it has no field {name} of the shape {format_shape(shape)} "
                    "that these inputs and options give"
                )
        self.finished = np.count_nonzero(self._whole("status") != Status.NOT_RUN)

    def blocks(self) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Yield rows of the flattened batch with their fields, a few at a time."""
        shapes = self._job.shapes
        rows = np.arange(math.prod(self._job.batch))
        parts = split(rows, COPY_NUMBERS, max(shapes.values(), key=math.prod))
        if is_matlab(self.path):
            fields = {name: self._whole(name) for name in shapes}
            fields["converged"] = fields["converged"].astype(bool)
            yield from ((p, {k: a[p] for k, a in fields.items()}) for p in parts)
            return
        with ExitStack() as stack:
            archive = stack.enter_context(zipfile.ZipFile(self.path))
            members = {k: stack.enter_context(archive.open(f"{k}.npy")) for k in shapes}
            dtypes = {name: read_header(member)[1] for name, member in members.items()}
            for part in parts:
                fields = {}
                for name, core in shapes.items():
                    size = len(part) * math.prod(core) * dtypes[name].itemsize
                    with read_faults(self.path):
                        numbers = np.frombuffer(members[name].read(size), dtypes[name])
                        fields[name] = numbers.reshape(len(part), *core)
                yield part, fields

    def _whole(self, name: str) -> np.ndarray:
        array, core = (
            self._file.load(self._file.require(name, "")),
            self._job.shapes[name],
        )
        count = math.prod(self._job.batch)
        if is_matlab(self.path):
            return np.moveaxis(array.reshape(*core, count), -1, 0)
        return array.reshape(count, *core)

    def _record(self) -> Any:
        with read_faults(self.path):
            if is_matlab(self.path):
                import scipy.io

                text = scipy.io.loadmat(self.path, variable_names=[RECORD]).get(RECORD)
            else:
                with np.load(self.path) as arrays:
                    text = arrays.get(RECORD)
            return None if text is None else dict(json.loads(text.item()))


def _check_same(path: Path, saved: dict[str, Any], record: dict[str, Any]) -> None:
    # Options first, since some of them also change the inputs.
    for key in sorted(saved | record):
        if (old := saved.get(key)) == (value := record.get(key)):
            continue
        if key == "inputs":
            raise ValueError(f"{path}: it was made from other inputs")
        raise ValueError(
            f"{path}: it was made with {_shown(key, old)}, not with {_shown(key, value)}"
        )


def _shown(option: str, value: Any) -> str:
    if value is None or isinstance(value, bool):
        return option if value else f"no {option}"
    items = value if isinstance(value, list) else [value]
    return f"{option} {','.join(str(item).removesuffix('.0') for item in items)}"
