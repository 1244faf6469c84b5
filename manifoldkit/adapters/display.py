"""Tables, CSV and legends, in which users' labels stay text."""

import csv
import io
import math
from typing import Any

from rich.cells import cell_len

from manifoldkit._support.escaping import printable
from manifoldkit._support.imports import require

_HEADINGS = {"seconds": "time", "hessians": "Hessians"}
_FORMATS = {"gradient_norm": ".1e", "success_rate": ".0%"}
# A spreadsheet runs a cell that begins with one of these, unless an apostrophe leads.
_FORMULA_STARTS = tuple("=+-@\t\r")


def table(rows: list[dict[str, Any]]) -> str:
    """Return rows as aligned lines under a header: text to the left, numbers right."""
    columns = []
    for key, first in rows[0].items():
        heading = _HEADINGS.get(key, key.replace("_", " "))
        cells = [heading, *(_cell(key, row[key]) for row in rows)]
        width, left = max(map(cell_len, cells)), isinstance(first, str)
        gaps = [" " * (width - cell_len(cell)) for cell in cells]
        pairs = zip(cells, gaps, strict=True)
        columns.append([cell + gap if left else gap + cell for cell, gap in pairs])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def as_csv(rows: list[dict[str, Any]]) -> str:
    """Return rows as CSV under a header."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rows[0])
    for row in rows:
        writer.writerow(
            f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell
            for cell in row.values()
        )
    return text.getvalue()


def two_panels() -> Any:
    """Return the axes of a new figure, side by side."""
    pyplot = require("matplotlib.pyplot", "plot")
    return pyplot.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")[1]


def style(index: int) -> dict[str, Any]:
    """Return a solver's line style. Dashes take over when the ten colours run out."""
    return {"color": f"C{index}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def plain_ticks(axes: Any) -> None:
    """Label a logarithmic x-axis with plain numbers: 1, 2, 5, 10 where they fit."""
    ticker = require("matplotlib.ticker", "plot")
    low, high = axes.get_xlim()
    steps = (1, 2, 5) if high < 1000 * low else (1,)
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=steps))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())


def with_legend(axes: Any, handles: dict[str, Any]) -> Any:
    """Name the lines, and return the figure."""
    labels = list(map(printable, handles))
    for text in axes.legend(handles.values(), labels, fontsize="small").texts:
        text.set(parse_math=False, usetex=False)
    return axes.figure


def _cell(key: str, entry: Any) -> str:
    if isinstance(entry, str):
        return printable(entry)
    if math.isnan(entry):
        return "-"
    if key == "seconds":
        return f"{entry:.2f} s" if entry >= 1 else f"{1e3 * entry:.1f} ms"
    return format(entry, _FORMATS.get(key, ".10g"))


def _is_formula(text: str) -> bool:
    return text.lstrip(" \n").startswith(_FORMULA_STARTS)
