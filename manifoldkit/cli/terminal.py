"""Printing. The names of files and variables stay text, on any terminal."""

import os
import sys
from collections.abc import Iterable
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


def show_unless_gone(lines: Iterable[str], stream: TextIO) -> None:
    """Print lines, unless a hang-up has taken the terminal."""
    try:
        show(lines, stream)
    except OSError:
        # Python would fail on the buffered rest as it exits, and change the status.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def warn(message: str) -> None:
    """Print one line on standard error, unless the terminal is gone."""
    show_unless_gone([f"manifoldkit: {message}"], sys.stderr)
