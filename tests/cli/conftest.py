import shlex
from pathlib import Path

import numpy as np
import pytest

from rankmap._cli import main


class Shell:
    """Runs commands in this process, in an empty folder."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, command):
        status = main(shlex.split(command))
        return status, *self.capsys.readouterr()

    def __call__(self, command):
        """Return what a command prints, given that it succeeds with no warning."""
        status, out, err = self.run(command)
        assert (status, err) == (0, "")
        return out

    def warning(self, command):
        status, _, err = self.run(command)
        assert status == 0
        assert err.startswith("rankmap: warning: ")
        assert err.count("\n") == 1
        return err

    def error(self, command):
        """Return a command's one line of error, given that it leaves every file as it was."""
        before = self.files()
        status, out, err = self.run(command)
        assert status != 0
        assert out == ""
        assert err.startswith("rankmap: error: ")
        assert "unexpected" not in err
        assert err.count("\n") == 1
        assert self.files() == before
        return err

    @staticmethod
    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RANKMAP_TRACEBACK", raising=False)
    return Shell(capsys)


@pytest.fixture
def pairs(shell, rng):
    """Noisy linear pairs, also saved as x.npy and y.npy."""
    x = rng.normal(size=(90, 6)) * np.arange(1, 7) + 3
    y = x @ rng.normal(size=(6, 4)) + rng.normal(size=(90, 4))
    np.save("x.npy", x)
    np.save("y.npy", y)
    return x, y
