import numpy as np
import pytest

from manifoldkit.cli import main, quotient_command
from manifoldkit.cli.experiment import paper_problem


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder; give its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line, *paths):
        with pytest.raises(SystemExit) as ended:
            main([*line.split(), *map(str, paths)])
        return ended.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def problems(command):
    A, B = np.stack([paper_problem(seed) for seed in range(12)], axis=1)
    np.savez("in.npz", A=A, B=B)
    return A, B


@pytest.fixture
def blocks_of_four(monkeypatch):
    monkeypatch.setattr(quotient_command, "BLOCK_NUMBERS", 4 * 64)
