import runpy
from pathlib import Path

from numpy.testing import assert_allclose


def test_the_measured_counts_are_fitted(data, tmp_path, monkeypatch):
    monkeypatch.setenv("MANIFOLDKIT_DATA", str(data))
    monkeypatch.chdir(tmp_path)

    fit = runpy.run_path(str(Path(__file__).parents[2] / "examples/tomography.py"))

    assert fit["result"].converged
    assert 344.2 < fit["result"].value <= 344.3
    assert_allclose(fit["eigenvalues"], [0.9647, 0.0353, 0, 0], atol=1e-4)
