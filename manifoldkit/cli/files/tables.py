"""Find the matrix in rows of cells, among titles, labels and notes."""

import itertools
from functools import cache

from manifoldkit.cli.files import headings
from manifoldkit.cli.files.spelling import (
    Row,
    count_numbers,
    is_word,
    matrix_of,
    number_in,
)
from manifoldkit.cli.files.variable import ContentError, Variable

SAMPLE = 8  # lines at the end, by which the separator and the width are judged


def table_variable(
    rows: list[Row], comments: list[Row], square: bool, decimal_comma: bool = False
) -> Variable:
    """Return the table's numbers: real unless one of them is complex.

    Args:
        rows: The lines that are not empty, less their comments.
        comments: Those comments, split like the rows.
        square: Whether the matrix should be square, which tells labels from data.
        decimal_comma: Whether a comma within a number is known to mark decimals.
    """
    first, end = _extent(rows)
    skipped = [*rows[:first], *rows[end:], *comments]
    # A spreadsheet's table may begin some columns in.
    margin = min(
        next(k for k, c in enumerate([*r.cells, "."]) if c) for r in rows[first:end]
    )
    above = [Row(row.line, row.cells[margin:]) for row in rows[:first]]
    body = [Row(row.line, row.cells[margin:]) for row in rows[first:end]]
    headings.check_one_table(body, skipped, square)

    above = above or [row for row in comments if row.line < body[0].line]
    width = len(body[-1].cells)
    if len(body) > 1 and all(is_word(row.cells[-1]) for row in body if row.cells):
        skipped += [Row(row.line, row.cells[-1:]) for row in body]  # a column of notes
        body = [Row(row.line, row.cells[:-1]) for row in body]
        above = [Row(row.line, row.cells[: width - 1]) for row in above]
    headers = _headers(above, body)
    named = bool(headers) and headings.is_series(headers[-1].cells)
    if not named and _starts_with_header(body, square):
        top, *body = body
        skipped.append(top)
        headers = [Row(top.line, ["", *top.cells][-len(body[-1].cells) :])]
    row_label = ""
    if _has_row_labels(headers[-1].cells if headers else [], body, square):
        labels = [Row(row.line, row.cells[:1]) for row in body]
        headings.check_row_labels(labels)
        skipped.append(Row(body[0].line, _column(body)))
        if not square:
            headings.check_kinds(skipped[-1], "rows")
        row_label = next(filter(is_word, _column([*labels[:1], *headers[-1:]])), "")
        headers, body = ([Row(r.line, r.cells[1:]) for r in p] for p in (headers, body))

    matrix = matrix_of(body, decimal_comma)
    names = headers[-1].cells if headers else []
    joined = headings.joined_parts(names, matrix)
    is_complex = joined is not None or bool(matrix.imag.any())
    headings.check_meaning(skipped, matrix.shape, is_complex)
    if joined is not None:
        matrix = joined
    elif not square:
        for header in headers:
            headings.check_kinds(header, "columns")
        if headings.is_numbered(names):
            matrix = matrix[:, headings.column_order(names)]
        else:
            _check_not_entries(body)
    matrix = matrix if matrix.imag.any() else matrix.real.copy()
    return Variable(
        "", matrix.shape, lambda: matrix, labels=(row_label, "".join(names[:1]))
    )


def _extent(rows: list[Row]) -> tuple[int, int]:
    """Return where the rows of numbers begin and end."""
    # Only the ends of a long table are examined.
    count = cache(lambda k: count_numbers(rows[k].cells))
    lowest = list(itertools.islice(filter(count, reversed(range(len(rows)))), SAMPLE))
    if not lowest:
        raise ContentError("holds no numbers")
    last = max(lowest, key=count)
    width = len(rows[last].cells)

    def is_data(k: int) -> bool:
        # A row of data with a slip in it must be reported, not skipped as a title.
        cells = rows[k].cells
        if not any(is_word(word) for cell in cells for word in cell.split()):
            return k >= last or count(k) > 0 or len(cells) == width
        return 2 * count(k) + (len(cells) == width) > count(last)

    first = next(filter(is_data, range(len(rows))))
    end = next(filter(is_data, reversed(range(len(rows))))) + 1
    # Only a note narrower than the table is skipped below it.
    return first, len(rows) if any(len(r.cells) == width for r in rows[end:]) else end


def _counts_from(start: int, cells: list[str]) -> bool:
    return cells == [str(start + k) for k in range(len(cells))]


def _is_index(cells: list[str]) -> bool:
    return _counts_from(0, cells) or _counts_from(1, cells)


def _are_whole(cells: list[str]) -> bool:
    return all(cell.lstrip("+-").isdecimal() for cell in cells)


def _has_whole(cells: list[str]) -> bool:
    return any(_are_whole([cell]) for cell in cells)


def _has_fractions(cells: list[str]) -> bool:
    return any(not _are_whole([c]) and number_in(c) is not None for c in cells)


def _column(rows: list[Row], k: int = 0) -> list[str]:
    return ["".join(row.cells[k : k + 1]) for row in rows]


def _headers(above: list[Row], rows: list[Row]) -> list[Row]:
    """Return those of the lines above the numbers that name their columns."""
    width, column = len(rows[-1].cells), _column(rows)
    headers = [row for row in above if len(row.cells) == width]
    line, names = above[-1] if above else (0, [])
    if (
        headers
        or len(names) < 2
        or not headings.is_series(names)
        or count_numbers(names)
    ):
        return headers
    # Between spaces, or from R, the empty cell over the row labels is lost.
    if len(names) == width - 1 and (_is_index(column) or all(map(is_word, column))):
        return [Row(line, ["", *names])]
    raise ContentError(
        f"line {line} names {len(names)} columns, but line {rows[-1].line} has {width} "
        f"entries; {headings.REMEDY}"
    )


def _starts_with_header(rows: list[Row], square: bool) -> bool:
    """Tell whether the first row, though made of numbers, labels the columns."""
    if len(rows) < 2:
        return False
    top, width, column = rows[0].cells, len(rows[-1].cells), _column(rows[1:])
    if len(top) != width:
        counts = len(top) == width - 1 and _is_index(top)
        return counts and (_counts_from(0, column) or all(map(is_word, column)))
    below = [cell for row in rows[1:] for cell in row.cells]
    if top[0] == "" or is_word(top[0]):
        counts = width > 1 and _is_index(top[1:])
        if not all(map(is_word, column)):
            return counts
        if top[0] == "" or headings.is_series([top[0], *column]):
            return top[0] == ""
        if headings.is_series(column):
            counts = _are_whole(top[1:])
        return counts and (len(rows) == width if square else _has_fractions(below))
    if square:
        return _is_index(top) and len(rows) == width + 1
    # pandas counts its columns from 0, and writes no float as a whole number.
    if _counts_from(0, top) and not _has_whole(below):
        return True
    return _are_labels(top, below, f"line {rows[0].line}")


def _has_row_labels(header: list[str], rows: list[Row], square: bool) -> bool:
    column, width = _column(rows), len(rows[-1].cells)
    if width < 2:
        return False
    if all(map(is_word, column)) or header[:1] == [""]:
        return True
    named = headings.names_the_rest(header)
    if square:
        return width == len(rows) + 1 and (named or _is_index(column))
    if headings.is_numbered(header):
        return False
    others = [cell for row in rows for cell in row.cells[1:]]
    stands_out = width > 2 and _are_whole(column) and _has_fractions(others)
    if named and (_is_index(column) or stands_out):
        return True
    return _are_labels(column, others, "the first column")


def _are_labels(cells: list[str], others: list[str], what: str) -> bool:
    """Decide on a row or column that may count the others, or say that it is unclear."""
    if len(cells) < 2 or not _are_whole(cells):
        return False
    rises = all(int(a) < int(b) for a, b in itertools.pairwise(cells))
    if len(cells) == 2:  # 1, 2 is common in data too, unless nothing else is whole
        rises = _is_index(cells) and not _has_whole(others)
    if not ((rises and _has_fractions(others)) or _counts_from(0, cells)):
        return False
    if others[-1].startswith("("):  # data would be in brackets too
        return True
    raise ContentError(
        f"{what} counts {', '.join(cells[:3])}, so it could be labels or data; delete "
        "labels, or keep data by a header such as tx1,tx2 or by writing 1.0 for 1"
    )


def _check_not_entries(rows: list[Row]) -> None:
    """Refuse what looks like a list of row, column and value."""
    places = list(zip(_column(rows), _column(rows, 1), strict=True))
    values = [cell for row in rows for cell in row.cells[2:]]
    if (
        len(rows[0].cells) in (3, 4)
        and len(set(places)) == len(rows) > 2
        and all(a.isdecimal() and b.isdecimal() for a, b in places)
        and _has_fractions(values)
    ):
        raise ContentError(
            "its first two columns could be data, or the row and column of each entry; "
            f"{headings.REMEDY}, or keep them as data by a header such as tx1,tx2"
        )
