"""Printing. The names of files and variables stay text, on any terminal."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

from manifoldkit._support.escaping import printable


def show(lines: Iterable[str], stream: TextIO) -> None:
    """Print lines, with escapes for control codes and for what the stream cannot spell."""
    encoding = stream.encoding or "utf-8"
    for line in map(printable, lines):
        if not "×".encode(encoding, "ignore"):
            line = line.replace("×", "x")
        print(line.encode(encoding, "backslashreplace").decode(encoding), file=stream)
    stream.flush()


def warn(message: str) -> None:
    """Print one line on standard error, unless the terminal is gone."""
    with suppress(OSError):
        show([f"manifoldkit: {message}"], sys.stderr)
