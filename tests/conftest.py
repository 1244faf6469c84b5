import os
from pathlib import Path

import pytest

# The test workers share the cores, and the matrices are small. Set before NumPy loads.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

DATA = Path(
    os.environ.get("MANIFOLDKIT_DATA", Path(__file__).parents[2] / "shared/data")
)


@pytest.fixture(scope="session")
def data():
    """The folder of real data; the test is skipped where it is absent."""
    if not DATA.is_dir():
        pytest.skip("no real data: set MANIFOLDKIT_DATA")
    return DATA
