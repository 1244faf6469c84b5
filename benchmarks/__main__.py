"""Print each area's rows as a Markdown table. An area is a module `bench_<area>`."""

import argparse
import importlib
from pathlib import Path

# Loaded before the thread limit is set, which reaches only the BLAS libraries in use.
import scipy.linalg  # noqa: F401
from threadpoolctl import threadpool_limits

AREAS = sorted(
    path.stem.removeprefix("bench_")
    for path in Path(__file__).parent.glob("bench_*.py")
)
COLUMNS = ("Job", "Ours", "Fastest peer", "Its time", "Ratio", "Target", "Notes")


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def cells(row):
    if row.peer_seconds is None:
        return row.job, duration(row.seconds), "", "", "", "", row.note
    ratio = row.peer_seconds / row.seconds
    target = ""
    if row.target is not None:
        target = f"{row.target:g}x" + ("" if ratio >= row.target else ", **missed**")
    return (
        row.job,
        duration(row.seconds),
        row.peer,
        duration(row.peer_seconds),
        f"{ratio:.1f}x" if ratio < 100 else f"{ratio:,.0f}x",
        target,
        row.note,
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", help=f"any of {', '.join(AREAS)}")
    for area in parser.parse_args().areas or AREAS:
        if area not in AREAS:
            parser.error(f"no area {area!r}; choose from {', '.join(AREAS)}")
        module = importlib.import_module(f"benchmarks.bench_{area}")
        # The module's docstring is its title and its method.
        print(f"\n## {module.__doc__}")
        print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
        with threadpool_limits(1):
            for row in module.rows():
                print("|", " | ".join(cells(row)), "|", flush=True)


if __name__ == "__main__":
    main()
