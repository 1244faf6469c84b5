import subprocess
import sys
from pathlib import Path

import pytest

import manifoldkit as mk
from manifoldkit import criteria
from manifoldkit._support.imports import require


def test_importing_and_solving_load_no_heavy_library():
    program = (
        "import sys, manifoldkit as mk; mk.maximize_quotient([[2]], [[1]], 1); "
        "print(*sys.modules)"
    )
    run = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        check=True,
        cwd=Path(__file__).parents[1],
        text=True,
    )
    heavy = {
        "scipy",
        "pymanopt",
        "joblib",
        "matplotlib",
        "torch",
        "dask",
        "typer",
        "rich",
    }
    assert not heavy & set(run.stdout.split())


@pytest.mark.parametrize("package", [mk, criteria])
def test_every_public_name_is_found_and_documented(package):
    assert all(getattr(package, name).__doc__ for name in package.__all__)
    with pytest.raises(AttributeError, match="has no attribute 'missing'"):
        package.missing  # noqa: B018


def test_a_missing_extra_is_named_with_its_remedy():
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[plot\]"'):
        require("no_such_library.pyplot", "plot")
