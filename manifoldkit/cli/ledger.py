"""The results of a job so far, and when and where they are saved."""

import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from manifoldkit.cli.backends import Block
from manifoldkit.cli.files.writing import ResultFile
from manifoldkit.cli.job import COPY_NUMBERS, Job, split
from manifoldkit.cli.resuming import RECORD, earlier_result, free_name
from manifoldkit.cli.settings import Outputs
from manifoldkit.cli.terminal import warn
from manifoldkit.result import Status

# A kill or a power cut loses the work since the last save. Saves are this far apart, or
# further if they would take more than a small share of the time.
SAVE_SECONDS = 600.0
SAVE_SHARE = 0.02


class Ledger:
    """The results of a job so far, of this run and of one that it resumes.

    Attributes:
        names: The fields that are kept.
        pending: For each problem of the flattened batch, whether it is still to be run.
        reported: The fields that stay in memory.
    """

    def __init__(self, job: Job, outputs: Outputs) -> None:
        self._job, self._out = job, outputs.out
        self.names = tuple(job.shapes) if outputs.out else job.reported
        self.pending = np.ones(math.prod(job.batch), bool)
        self.reported: Block = {}
        self._dtypes: dict[str, np.dtype] = {}
        self._file: ResultFile | None = None
        # The one file that a partial result may replace, since it holds less of the same.
        self._partial: Path | None = None
        self._is_saved = False
        self._due = time.monotonic() + SAVE_SECONDS
        if self._out is None:
            return
        record = job.record()
        earlier = earlier_result(self._out, job, record) if outputs.resume else None
        constants = dict(job.constants)
        if earlier is None or earlier.recorded:
            constants[RECORD] = np.array(json.dumps(record))
        else:
            warn(
                f"{earlier.path} does not record its inputs or options, so --resume "
                "could not check that they are the same, only that the shapes fit"
            )
        self._file = ResultFile(self._out, job.batch, constants)
        if earlier is not None:
            self._partial = earlier.path
            for rows, block in earlier.blocks():
                self.add(rows, block)
            self._is_saved = earlier.path == self._out and not self.pending.any()

    def add(self, rows: np.ndarray, block: Mapping[str, np.ndarray]) -> None:
        """Keep the fields of the problems at `rows` of the flattened batch."""
        shapes = self._job.shapes
        block = {k: array.reshape(len(rows), *shapes[k]) for k, array in block.items()}
        for name, array in block.items():
            if array.dtype.kind != self._dtypes.setdefault(name, array.dtype).kind:
                raise ValueError(
                    f"cannot resume {self._partial}: its field {name} is "
                    f"{self._dtypes[name]}, but these inputs give {array.dtype}"
                )
        if self._file is not None:
            self._file.write(rows, block)
        self.reported = self.reported or self._not_run(
            self._job.reported, self.pending.size
        )
        for name, whole in self.reported.items():
            whole[rows] = block[name]
        self.pending[rows] = block["status"] == Status.NOT_RUN

    def save_if_due(self) -> None:
        if (begun := time.monotonic()) > self._due and self.pending.any():
            self.save()
            self._due = begun + max(
                SAVE_SECONDS, (time.monotonic() - begun) / SAVE_SHARE
            )

    def save(self) -> Path | None:
        """Write what there is, and return where: a partial result spares other files."""
        if self._out is None or self._file is None or self._is_saved:
            return self._out
        if not self.pending.any():
            self._file.save(self._out)
            if self._partial is not None and self._partial != self._out:
                self._partial.unlink(missing_ok=True)
            return self._out
        largest = max(self._job.shapes.values(), key=math.prod)
        for rows in split(np.flatnonzero(self.pending), COPY_NUMBERS, largest):
            self._file.write(rows, self._not_run(self.names, len(rows)))
        self._partial = self._partial or free_name(self._out)
        self._file.save(self._partial)
        return self._partial

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def _not_run(self, names: tuple[str, ...], count: int) -> Block:
        block = {}
        for name in names:
            dtype = self._dtypes[name]
            blank = np.nan if dtype.kind in "fc" else 0
            block[name] = np.full((count, *self._job.shapes[name]), blank, dtype)
        block["status"][:] = Status.NOT_RUN
        return block
