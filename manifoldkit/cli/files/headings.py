"""What the words in a table say about its numbers.

Titles, labels and comments are skipped only if they leave the numbers' meaning alone.
"""

import collections
import itertools
import re

import numpy as np

from manifoldkit.cli.files.spelling import Row, is_word
from manifoldkit.cli.files.variable import ContentError

REMEDY = "save the matrix itself, with one number such as 1+2i in each cell"


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])", re.IGNORECASE)


PART = _words("(real|re|i)|imaginary|imag|im|q")
# These cannot describe numbers that are complex already.
NOT_CARTESIAN = {
    "real and imaginary parts apart": _words(
        r"imag|imagin[aä]r\w*|interleaved|re\W?\d*\W.{0,40}im|re_?im|i\d*[\W_]*q"
    ),
    "magnitudes and phases": _words(
        r"(?:mag|abs|amp)\w*.{0,40}(?:phase|angle|arg|deg|rad)\w*|phases? *[(\[]\w+"
        r"|(?<!-)polar"
    ),
    "decibels": _words(r"(?<!\d)(?<!\d )dBm?(?![\]\) ]*[:=] *-?\d)"),
}
OTHER_NUMBERS = {
    "a scale factor": _words(
        r"scal\w+(?: factor| by)?\W*(?!1(?![\d.,e]))\d\w*|multipl(?:y|ied|ier)|divided? by"
        r"|units of \d\w*|(?:[x×*]|times) ?(?:1e|10\^)"
    ),
    "a transposed matrix": _words(r"transposed?|column.major"),
}
SHAPE = re.compile(r"\b(?:shape|size|dims|dimensions)\W+(\d+(?:[ x×,]+\d+)+)", re.I)
COORDINATE = _words(r"time\w*|freq\w*|subcarrier|value|total|sum|mean|average")


def check_meaning(skipped: list[Row], shape: tuple[int, ...], is_complex: bool) -> None:
    """Refuse a table whose words say that it does not hold the matrix's own entries."""
    signs = OTHER_NUMBERS if is_complex else NOT_CARTESIAN | OTHER_NUMBERS
    for row in skipped:
        text = " ".join(row.cells).strip()
        meanings = [meaning for meaning, sign in signs.items() if sign.search(text)]
        if declared := SHAPE.search(text):
            lengths = [int(n) for n in re.findall(r"\d+", declared[1])]
            if tuple(lengths) != shape:
                meanings.append(f"another shape than the table's {shape[0]}×{shape[1]}")
        if meanings:
            raise ContentError(
                f"line {row.line}: {text[:60]!r} suggests {meanings[0]}; {REMEDY}, or "
                "delete those words if it is that already"
            )


def check_one_table(rows: list[Row], skipped: list[Row], square: bool) -> None:
    """Refuse rows that are divided into blocks, such as one for each user."""
    lines = {row.line for row in rows}
    apart = sorted(row.line for row in skipped if row.cells and row.line not in lines)
    within = [line for line in apart if rows[0].line < line < rows[-1].line]
    labelled = within and apart[-1] - apart[0] >= len(apart)
    # Gaps alone count if they leave equal blocks. Stacked squares fail their own test.
    gaps = [k for k in range(1, len(rows)) if rows[k].line > rows[k - 1].line + 1]
    sizes = {end - start for start, end in itertools.pairwise([0, *gaps, len(rows)])}
    if labelled or (gaps and not square and len(sizes) == 1 and min(sizes) > 1):
        line = within[0] if labelled else rows[gaps[0] - 1].line + 1
        raise ContentError(
            f"line {line} divides the rows, so they could be several matrices; give "
            "each its own file, or delete the dividing lines"
        )


def check_row_labels(labels: list[Row]) -> None:
    """Refuse labels that repeat, as those of several stacked matrices do."""
    seen: set[str] = set()
    for line, (label, *_) in labels:
        if label in seen:
            raise ContentError(
                f"line {line}: the row label {label[:40]!r} repeats, so the rows could "
                "be several matrices; give each its own file, or delete the labels"
            )
        seen.add(label)


def check_kinds(labels: Row, what: str) -> None:
    """Refuse rows or columns of different kinds, such as time,tx1,tx2."""
    kinds = collections.Counter(_kind(name) for name in labels.cells if is_word(name))
    if len(kinds) > 1 and (
        max(kinds.values()) > 1 or any(map(COORDINATE.fullmatch, labels.cells))
    ):
        raise ContentError(
            f"line {labels.line}: the labels {','.join(labels.cells)[:60]!r} name {what} "
            f"of different kinds; {REMEDY}, or delete the labels if it is that already"
        )


def _kind(label: str) -> str:
    """Return what labels in a series share: tx1 and tx2, or a and b."""
    return re.sub(r"\d+|(?<![^\W_])[^\W\d_]$", "#", label.lower())


def is_numbered(labels: list[str]) -> bool:
    """Tell whether the labels differ only by their numbers."""
    return len({re.sub(r"\d+", "#", label.lower()) for label in labels}) == 1 and all(
        re.search(r"\d", label) for label in labels
    )


def is_series(labels: list[str]) -> bool:
    kinds = {_kind(PART.sub("", label)) for label in labels}
    return len(kinds) == 1 and "#" in kinds.pop()


def names_the_rest(labels: list[str]) -> bool:
    """Tell whether the first label stands apart from a series, as in id,tx1,tx2."""
    return (
        is_series(labels[1:])
        and not is_series(labels)
        and not COORDINATE.match(labels[0])
    )


def column_order(names: list[str]) -> list[int]:
    """Return the columns by their numbers, which must be those of one axis."""
    numbers = [re.findall(r"\d+", name) for name in names]
    varying = sum(len(set(index)) > 1 for index in zip(*numbers, strict=True))
    # h11,h12,h21,h22 holds two indices in one number.
    ends = [number[-1] for number in numbers]
    tens, units = {n[:-1] for n in ends}, {n[-1] for n in ends}
    is_grid = (
        len(tens) > 1 and 1 < len(units) < 10 and len(tens) * len(units) == len(ends)
    )
    if varying > 1 or is_grid or len(set(names)) < len(names):
        raise ContentError(
            f"the header {','.join(names)[:60]!r} counts two axes, so each row could be a "
            f"whole matrix; {REMEDY}, or a batch as .npy or .mat"
        )
    return sorted(range(len(names)), key=lambda k: [*map(int, numbers[k])])


def joined_parts(names: list[str], matrix: np.ndarray) -> np.ndarray | None:
    """Return the complex matrix, if the names pair its columns as re1,im1,re2,im2 do."""
    parts = [PART.search(name) for name in names]
    if not parts or matrix.imag.any():
        return None
    real = [k for k, part in enumerate(parts) if part and part[1]]
    imaginary = [k for k, part in enumerate(parts) if part and not part[1]]
    rests = [PART.sub("", name, count=1).lower() for name in names]
    paired = [rests[k] for k in real] == [rests[k] for k in imaginary]
    if not paired or 2 * len(real) != len(names):
        return None
    joined = matrix[:, real].copy()
    joined.imag = matrix[:, imaginary].real
    rests = [rests[k] for k in real]
    return joined[:, column_order(rests)] if is_numbered(rests) else joined
