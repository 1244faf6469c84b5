"""Matrix Market files, read by SciPy once their lines are known to be well formed.

SciPy's reader stops at the first character it does not expect, so that it takes `1,5`
for 1, and it can crash on a last line that is cut off.
"""

import io
import re
from typing import Any

import scipy.io

from manifoldkit.cli.files.variable import ContentError, Variable, check_size

INTEGER = r"-?\d+"
REAL = r"-?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|nan|inf)"
VALUES = {"pattern": [], "integer": [INTEGER], "complex": [REAL, REAL]}
HEADER = re.compile(r"(?:[ \t]*(?:%.*)?\n)*.*\n")


def mtx_variable(text: str) -> Variable:
    """Return the file's one matrix: sparse if it is stored by coordinates."""
    text = text.lstrip() + "\n"
    header = HEADER.match(text)
    assert header is not None  # the text ends in a line break
    rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(
        io.BytesIO(header[0].encode())
    )
    sparse = layout == "coordinate"
    check_size((rows, columns), stored=entries if sparse else None)
    if symmetry != "general" and rows != columns:
        raise ContentError(f"declares a {symmetry} matrix that is not square")
    if not sparse and symmetry != "general":
        entries = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2

    def load() -> Any:
        # Fortran writes D for the exponent, and some writers put + before a number.
        body = text[header.end() :].lower().replace("d", "e")
        body = re.sub(r"\+(?<!e\+)", "", body)
        cells = [INTEGER, INTEGER] * sparse + VALUES.get(field, [REAL])
        _check_lines(body, cells, entries, first_line=header[0].count("\n") + 1)
        stream = io.BytesIO((header[0] + body).encode())
        matrix = scipy.io.mmread(stream, spmatrix=False)
        if sparse and symmetry != "general" and matrix.tocsr().nnz != matrix.nnz:
            raise ContentError(
                f"is declared {symmetry} but lists an entry twice, or in both triangles"
            )
        return matrix

    return Variable("", (rows, columns), load)


def _check_lines(body: str, cells: list[str], entries: int, first_line: int) -> None:
    entry = r"[ \t]+".join(cells)
    broken = re.search(rf"^(?![ \t]*(?:{entry}[ \t]*)?$).*", body, re.MULTILINE)
    if broken:
        line = first_line + body.count("\n", 0, broken.start())
        raise ContentError(
            f"line {line}: {broken[0][:40]!r} is not an entry of {len(cells)} numbers"
        )
    held = sum(1 for _ in re.finditer(r"^[ \t]*\S", body, re.MULTILINE))
    if held != entries:
        fault = "is cut off" if held < entries else "is too long"
        raise ContentError(
            f"{fault}: it declares {entries:,} entries and holds {held:,}"
        )
