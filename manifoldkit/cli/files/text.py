"""One matrix as CSV or plain text, the way programs, spreadsheets and people write it."""

import csv
import itertools
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from manifoldkit.cli.files.variable import ContentError, Variable

MAX_BYTES = 500_000_000
SAMPLE = 8  # lines at the end, by which the separator and the width are judged
# In order of preference, where two of them split a file equally well.
SEPARATORS = (";", "\t", "|", ",", " ")
REAL = r"[+-]?(?:\d++(?:\.\d*+)?+|\.\d+)(?:[eEdD][+-]?\d+)?"
# C++ and Fortran write a complex number as (real,imaginary).
PAIR = re.compile(rf"\( *({REAL}) *, *({REAL}) *\)")
SPACED_SIGN = re.compile(r" (?<!  ) *([+-]) +")
SPELLINGS = str.maketrans("iIdD,", "jjee.", " *")
MISSING = re.compile(r"#?N/?A|#[A-Z/0]+[!?]|null|None|missing", re.IGNORECASE)
# A comment opens a line or follows a space; a spreadsheet's #N/A or ### is not one.
COMMENT = re.compile(
    r"[#%/`](?<!\S.)(?!(?<=#)(?:[A-Z/0]+[!?]|N/A|#+(?![# ]))|(?<=/)[^/]).*"
)
BRACKETED = re.compile(r"\( *[\d.,]+(?:[eE][+-]?\d+)? *\)")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


class Row(NamedTuple):
    line: int
    cells: list[str]


def text_variables(path: Path, square: bool) -> Iterator[Variable]:
    """Yield the file's matrix. Knowing it to be `square` tells labels from numbers."""
    matrix = parse_matrix(read_text(path), square)
    yield Variable("", matrix.shape, lambda: matrix)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_BYTES:
        raise ContentError(f"is over the limit of {MAX_BYTES:,} bytes for text")
    # Numbers are ASCII, so a title in another code page does no harm.
    text = path.read_text("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ContentError(
            "is binary or UTF-16; give UTF-8 text, .npz, .npy, .mat or .mtx"
        )
    return text.replace("\N{MINUS SIGN}", "-").replace("\N{NO-BREAK SPACE}", " ")


def parse_matrix(text: str, square: bool) -> np.ndarray:
    """Return the table of numbers in `text`: real unless one of them is complex."""
    text = PAIR.sub(
        lambda m: f"{m[1]}+{m[2]}j".replace("++", "+").replace("+-", "-"), text
    )
    lines = [
        (number, SPACED_SIGN.sub(r"\1", COMMENT.sub("", line)))
        for number, line in enumerate(text.splitlines(), start=1)
    ]
    lines = [(number, line) for number, line in lines if line.strip(',;|\t "\x1a')]
    separator = max(SEPARATORS, key=lambda s: _fit(_split(lines[-SAMPLE:], s)))
    above, rows = _find_table(_split(lines, separator))
    if len(rows) > 1 and all(_is_word(row.cells[-1]) for row in rows if row.cells):
        rows = [Row(row.line, row.cells[:-1]) for row in rows]  # a column of notes
    rows = _without_labels(above, rows, square)
    _check_commas(rows, separator)
    _check_brackets(rows)
    matrix = np.array([_numbers(row, rows[0]) for row in rows])
    return matrix if matrix.imag.any() else matrix.real.copy()


def _number(cell: str) -> complex | None:
    for spelling in (_with_j, str, _respelled):
        try:
            return complex(spelling(cell))
        except ValueError:
            continue
    return None


def _with_j(cell: str) -> str:
    return cell.replace("i", "j")


def _respelled(cell: str) -> str:
    # Spaces and stars may stand around the parts of a number, never within one.
    broken = re.search(r"[\d.,][ *]+[\d.,]|^\*|\*$", cell)
    return "" if broken else cell.translate(SPELLINGS)


def _count_numbers(cells: list[str]) -> int:
    return sum(_number(cell) is not None for cell in cells)


def _is_word(cell: str) -> bool:
    return cell[:1].isalpha() and _number(cell) is None and not MISSING.fullmatch(cell)


def _split(lines: list[tuple[int, str]], separator: str) -> list[Row]:
    rows = []
    for number, line in lines:
        if separator == " ":
            line = " ".join(line.split())
        reader = csv.reader(
            [line.rstrip("; ")], delimiter=separator, skipinitialspace=True
        )
        try:
            cells = [cell.strip().strip("'") for cell in next(reader)]
        except csv.Error:  # one very long cell: this is not the line's separator
            cells = [line]
        while cells and not cells[-1]:
            cells.pop()
        rows.append(Row(number, cells))
    return rows


def _fit(rows: list[Row]) -> int:
    """Score a way of splitting by the numbers it yields, less the broken numbers."""
    cells = [cell for row in rows if len(row.cells) > 1 for cell in row.cells if cell]
    broken = sum(_number(cell) is None and not _is_word(cell) for cell in cells)
    return 2 * _count_numbers(cells) - broken


def _find_table(rows: list[Row]) -> tuple[list[str], list[Row]]:
    """Return the cells of the line above the numbers, and the rows of numbers."""
    # Only the ends of a long table are examined.
    count = cache(lambda k: _count_numbers(rows[k].cells))
    lowest = list(itertools.islice(filter(count, reversed(range(len(rows)))), SAMPLE))
    if not lowest:
        raise ContentError("holds no numbers")
    last = max(lowest, key=count)
    width = len(rows[last].cells)

    def is_data(k: int) -> bool:
        # A row of data with a slip in it must be reported, not skipped as a title.
        cells = rows[k].cells
        if not any(_is_word(word) for cell in cells for word in cell.split()):
            return k >= last or count(k) > 0 or len(cells) == width
        return 2 * count(k) + (len(cells) == width) > count(last)

    first = next(filter(is_data, range(len(rows))))
    end = next(filter(is_data, reversed(range(len(rows))))) + 1
    # Only a note narrower than the table is skipped below it.
    if any(len(row.cells) == width for row in rows[end:]):
        end = len(rows)
    # A spreadsheet's table may begin some columns in.
    margin = min(
        next(k for k, c in enumerate([*r.cells, "."]) if c) for r in rows[first:end]
    )
    above = rows[first - 1].cells[margin:] if first else []
    return above, [Row(row.line, row.cells[margin:]) for row in rows[first:end]]


def _counts_from(start: int, cells: list[str]) -> bool:
    return cells == [str(start + k) for k in range(len(cells))]


def _is_index(cells: list[str]) -> bool:
    return _counts_from(0, cells) or _counts_from(1, cells)


def _without_labels(above: list[str], rows: list[Row], square: bool) -> list[Row]:
    """Drop a row of column numbers and a column of row labels, as pandas and R write."""
    top, width = rows[0].cells, len(rows[-1].cells)
    if len(rows) > 1:
        # Column numbers over an index: the corner is empty or, between spaces, lost.
        numbers = top[1:] if top[:1] == [""] else top
        indexed = top[:1] == [""] or _counts_from(0, [r.cells[0] for r in rows[1:]])
        if len(numbers) == width - 1 and _is_index(numbers) and indexed:
            above, rows = ["", *numbers], rows[1:]
        elif width > 1 and _counts_from(0, top):
            fits = len(rows) == width + 1 or _counts_from(0, _first_column(rows[1:]))
            if _are_labels(rows, square, fits and len(rows) > width, "its cells"):
                above, rows = top, rows[1:]

    column = _first_column(rows)
    headed = len(above) in (width, width - 1) and width > 1
    if all(map(_is_word, column)) or (headed and above[0] == ""):
        labelled = True
    elif len(rows) > 1 and (_is_index(column) if headed else _counts_from(0, column)):
        labelled = _are_labels(rows, square, width == len(rows) + 1, "the first column")
    else:
        labelled = False
    return [Row(row.line, row.cells[labelled:]) for row in rows]


def _first_column(rows: list[Row]) -> list[str]:
    return [row.cells[0] if row.cells else "" for row in rows]


def _are_labels(rows: list[Row], square: bool, leaves_square: bool, what: str) -> bool:
    """Decide whether whole numbers that count upwards are labels or data."""
    if rows[-1].cells[-1].startswith("("):  # data would be in parentheses too
        return True
    if square:
        return leaves_square
    raise ContentError(
        f"line {rows[0].line}: {what} could be labels or data; delete labels, and "
        "write data with a decimal point, as in 1.0"
    )


def _check_commas(rows: list[Row], separator: str) -> None:
    """A comma within a number is a decimal comma, unless it may group thousands."""
    commas = [
        (r.line, c)
        for r in rows
        for c in r.cells
        if "," in c and _number(c) is not None
    ]
    if not commas:
        return
    has_points = any("." in cell for row in rows for cell in row.cells)
    may_group = separator != ";" and all(THOUSANDS.fullmatch(c) for _, c in commas)
    if has_points or may_group:
        line, cell = commas[0]
        raise ContentError(
            f"line {line}: the comma in {cell!r} could mark decimals or thousands; "
            "save with one decimal mark and no thousands separators"
        )


def _check_brackets(rows: list[Row]) -> None:
    """Python puts brackets round a complex number, a spreadsheet round a negative one."""
    for row in rows:
        for cell in filter(BRACKETED.fullmatch, row.cells):
            raise ContentError(
                f"line {row.line}: {cell!r} could be positive or negative; write it "
                "without brackets"
            )


def _numbers(row: Row, first: Row) -> np.ndarray:
    numbers = [_number(cell) for cell in row.cells]
    if None in numbers:
        column = numbers.index(None)
        cell = row.cells[column]
        fault = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        if {",", "."} <= set(cell):
            fault += "; save without thousands separators"
        raise ContentError(f"line {row.line}, entry {column + 1}: {fault}")
    if len(numbers) != len(first.cells):
        raise ContentError(
            f"line {row.line} has {len(numbers)} entries, but line {first.line} has "
            f"{len(first.cells)}"
        )
    return np.array(numbers)
