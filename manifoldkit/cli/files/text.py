"""Text files: from bytes to text, and from CSV or spaced columns to rows of cells."""

import bz2
import csv
import gzip
import lzma
import re
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import webencodings

from manifoldkit.cli.files.spelling import Row, count_numbers, is_word, number_in
from manifoldkit.cli.files.tables import SAMPLE, table_variable
from manifoldkit.cli.files.variable import ContentError, Variable

MAX_BYTES = 500_000_000
UNPACKERS: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
# In order of preference, where two of them split a file equally well.
SEPARATORS = (";", "\t", "|", ",", " ")
REAL = r"[+-]?(?:\d++(?:\.\d*+)?+|\.\d+)(?:[eEdD][+-]?\d+)?"
# C++ and Fortran write a complex number as (real,imaginary).
PAIR = re.compile(rf"\( *({REAL}) *, *({REAL}) *\)")
SPACED_SIGN = re.compile(r" (?<!  ) *([+-]) +")
# A comment opens a line or follows a space; a spreadsheet's #N/A or ### is not one.
COMMENT = re.compile(
    r"[#%/](?<!\S.)(?!(?<=#)(?:[A-Z/0]+[!?]|N/A|#+(?![# ]))|(?<=/)[^/]).*"
)


def unpacked(path: Path) -> IO[bytes]:
    """Open a file, or what it holds if it is compressed."""
    with path.open("rb") as stream:
        start = stream.read(8)
    unpack = next((f for mark, f in UNPACKERS.items() if start.startswith(mark)), open)
    return unpack(path, "rb")


def check_text_size(size: int) -> None:
    if size > MAX_BYTES:
        raise ContentError(f"is over the limit of {MAX_BYTES:,} bytes for text")


def read_text(path: Path) -> str:
    check_text_size(path.stat().st_size)
    content = bytearray()
    with unpacked(path) as stream:
        while piece := stream.read(2**20):
            content += piece
            check_text_size(len(content))
    # Numbers are ASCII, so a title in another code page does no harm.
    text, _ = webencodings.decode(content, "utf-8", errors="replace")
    if "\0" in text:
        raise ContentError(
            "is binary, or UTF-16 without a byte-order mark; save it as UTF-8 text, or "
            "as uncompressed .npz, .npy, .mat, .h5 or .xlsx under that extension"
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Between digits a no-break space groups thousands, so it must not split the number.
    text = re.sub(r"[\xa0\u202f](?<=\d.)(?=\d{3})", "\N{MIDDLE DOT}", text)
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def text_variable(text: str, square: bool) -> Variable:
    """Return the table in `text`. Knowing it to be `square` tells labels from data."""
    text = PAIR.sub(
        lambda m: f"{m[1]}+{m[2]}j".replace("++", "+").replace("+-", "-"), text
    )
    lines, comments = [], []
    for number, line in enumerate(text.splitlines(), start=1):
        if comment := COMMENT.search(line):
            comments.append((number, comment[0].lstrip("#%/ ")))
            line = line[: comment.start()]
        if line.strip(',;|\t "\x1a'):
            lines.append((number, SPACED_SIGN.sub(r"\1", line)))
    separator = _separator(lines[-SAMPLE:])
    rows, remarks = _split(lines, separator), _split(comments, separator)
    return table_variable(rows, remarks, square, decimal_comma=separator == ";")


def _split(lines: list[tuple[int, str]], separator: str) -> list[Row]:
    rows = []
    for number, line in lines:
        if separator == " ":
            line = " ".join(line.split())
        reader = csv.reader(
            [line.rstrip("; ")], delimiter=separator, skipinitialspace=True
        )
        try:
            rows.append(Row.of(number, next(reader)))
        except csv.Error:  # one very long cell: this is not the line's separator
            rows.append(Row(number, [line]))
    return rows


def _separator(lines: list[tuple[int, str]]) -> str:
    """Return the separator that yields the most numbers, less the broken ones."""
    scores = {}
    for separator in SEPARATORS:
        rows = [row for row in _split(lines, separator) if len(row.cells) > 1]
        cells = [cell for row in rows for cell in row.cells if cell]
        broken = sum(number_in(cell) is None and not is_word(cell) for cell in cells)
        # Spaces would cut more numbers out of labels such as "antenna 1".
        if separator == "\t" and not broken and 2 * len(rows) > len(lines):
            return separator
        scores[separator] = 2 * count_numbers(cells) - broken
    return max(scores, key=scores.__getitem__)
