"""Progress on standard error: a bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

FIRST_LINE_SECONDS = 2.0
LINE_SECONDS = 10.0


@contextmanager
def progress(total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function to call with the number of problems done so far."""
    if not sys.stderr.isatty():
        yield _line_printer(total)
        return
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.SpinnerColumn(),
        bars.BarColumn(),
        "{task.completed:,} of {task.total:,} solved",
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
    ) as display:
        task = display.add_task("", total=total)
        yield lambda done: display.update(task, completed=done)


def _line_printer(total: int) -> Callable[[int], None]:
    start = time.monotonic()
    due = FIRST_LINE_SECONDS

    def show(done: int) -> None:
        nonlocal due
        elapsed = time.monotonic() - start
        if elapsed >= due and done < total:
            due = elapsed + LINE_SECONDS
            left = elapsed * (total - done) / done
            print(f"{done:,} of {total:,} solved, {left:.0f} s left", file=sys.stderr)

    return show
