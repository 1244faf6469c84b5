"""The cells of a table, and the ways in which programs and people spell numbers."""

import re
from typing import NamedTuple

import numpy as np

from manifoldkit.cli.files.variable import ContentError

SPELLINGS = str.maketrans("iIdD,\N{MINUS SIGN}", "jjee.-", " *")
MISSING = re.compile(r"#?N/?A|#[A-Z/0]+[!?]|null|None|missing", re.IGNORECASE)
BRACKETED = re.compile(r"\( *[\d.,]+(?:[eE][+-]?\d+)? *\)")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @classmethod
    def of(cls, line: int, cells: list[str]) -> "Row":
        """Strip the cells, and drop the empty ones at the end."""
        cells = [cell.strip().strip("'") for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        return cls(line, cells)


def number_in(cell: str) -> complex | None:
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


def count_numbers(cells: list[str]) -> int:
    return sum(number_in(cell) is not None for cell in cells)


def is_word(cell: str) -> bool:
    return (
        cell.lstrip("([")[:1].isalpha()
        and number_in(cell) is None
        and not MISSING.fullmatch(cell)
    )


def matrix_of(rows: list[Row], decimal_comma: bool) -> np.ndarray:
    """Return the numbers, as complex. `decimal_comma` rules out thousands commas."""
    for row in rows:
        # Python puts brackets round a complex number, a spreadsheet round a negative one.
        for cell in filter(BRACKETED.fullmatch, row.cells):
            raise ContentError(
                f"line {row.line}: {cell!r} could be positive or negative; write it "
                "without brackets"
            )
    matrix = np.array([_numbers(row, rows[0]) for row in rows])
    if commas := [(row.line, c) for row in rows for c in row.cells if "," in c]:
        has_points = any("." in cell for row in rows for cell in row.cells)
        may_group = not decimal_comma and all(THOUSANDS.fullmatch(c) for _, c in commas)
        if has_points or may_group:
            line, cell = commas[0]
            raise ContentError(
                f"line {line}: the comma in {cell!r} could mark decimals or thousands; "
                "save with one decimal mark and no thousands separators"
            )
    return matrix


def _numbers(row: Row, first: Row) -> np.ndarray:
    numbers = [number_in(cell) for cell in row.cells]
    if None in numbers:
        column = numbers.index(None)
        cell = row.cells[column]
        fault = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
        if re.search(r"\d['·\s]\d{3}|\d[.,]\d{3}[.,]\d", cell):
            fault += "; save without thousands separators"
        raise ContentError(f"line {row.line}, entry {column + 1}: {fault}")
    if len(numbers) != len(first.cells):
        raise ContentError(
            f"line {row.line} has {len(numbers)} entries, but line {first.line} has "
            f"{len(first.cells)}"
        )
    return np.array(numbers, complex)
