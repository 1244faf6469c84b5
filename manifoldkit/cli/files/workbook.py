"""Excel workbooks through openpyxl. Each sheet is one table, named as the sheet is."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import openpyxl

from manifoldkit.cli.files.spelling import Row, count_numbers
from manifoldkit.cli.files.tables import table_variable
from manifoldkit.cli.files.text import check_text_size
from manifoldkit.cli.files.variable import ContentError, Tree, Variable, check_size


def workbook_tree(path: Path, square: bool) -> Tree:
    """Return the sheets that hold numbers, with formulas as their last saved values."""
    with zipfile.ZipFile(path) as archive:
        check_text_size(sum(member.file_size for member in archive.infolist()))
    with path.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        return {sheet.title: _sheet(sheet, square) for sheet in book.worksheets}


def _sheet(sheet: Any, square: bool) -> Tree:
    sheet.reset_dimensions()  # some writers declare wrong ones
    rows, width = [], 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), start=1):
        cells = ["" if value is None else str(value) for value in values]
        if (row := Row.of(line, cells)).cells:
            rows.append(row)
            check_size((len(rows), width := max(width, len(cells))))
    if not any(count_numbers(row.cells) for row in rows):
        return None
    try:
        return table_variable(rows, [], square)
    except ContentError as error:
        # A sheet of notes is no fault until it is asked for.
        fault = ContentError(f"sheet {sheet.title}: {error}")
        return Variable("", (len(rows), width), partial(_refuse, fault))


def _refuse(fault: ContentError) -> NoReturn:
    raise fault
