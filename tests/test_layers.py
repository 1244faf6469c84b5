"""Imports point one way, from the applications to the core."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "manifoldkit"
# Each user of the core, with the other users on which it may build.
USERS = {
    "applications": set(),
    "precoding": set(),
    "recovery": set(),
    "neural": set(),
    "estimators": {"applications", "recovery"},
    "cli": {"applications", "precoding"},
}
# `__init__` and `__main__` are left out, as they only hand out names and the command.
PARTS = sorted({path.stem for path in PACKAGE.glob("[a-z]*")} - {"py"})


def imported_parts(part):
    for path in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not getattr(node, "level", 0), f"{path} has a relative import"
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for alias in node.names:
                    top, *rest = (prefix + alias.name).split(".")
                    if top == "manifoldkit" and rest:
                        yield rest[0]


@pytest.mark.parametrize("part", PARTS)
def test_no_part_imports_an_application_above_it(part):
    above = USERS.keys() - USERS.get(part, set()) - {part}
    assert not above & set(imported_parts(part))


def test_imports_are_seen():
    assert {"precoding", "solver"} <= {
        *imported_parts("cli"),
        *imported_parts("neural"),
    }


def repeated(names):
    return sorted(name for name, count in Counter(names).items() if count > 1)


def test_no_two_files_or_classes_share_a_name():
    files = list(PACKAGE.rglob("*.py"))
    assert repeated(path.name for path in files) == ["__init__.py"]
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in files)
    nodes = (node for tree in trees for node in tree.body)
    assert not repeated(node.name for node in nodes if isinstance(node, ast.ClassDef))


def test_tests_import_nothing_from_the_benchmarks():
    for path in Path(__file__).parent.rglob("*.py"):
        text = path.read_text(encoding="utf-8")
        assert not re.search(r"^\s*(from|import) benchmarks", text, re.MULTILINE), path
