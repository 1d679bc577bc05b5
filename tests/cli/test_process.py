"""What only a process of its own can show: its imports, its memory and its terminal."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest

import rankmap

HEAVY = {"sklearn", "matplotlib", "pandas", "dask", "torch"}
PROBE = """
import json, pathlib, sys
import rankmap
from rankmap._cli import main
assert not any(main(command.split()) for command in sys.argv[1:])
status = pathlib.Path("/proc/self/status")
lines = status.read_text().splitlines() if status.exists() else []
peak = [1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM")]
print(json.dumps({"modules": list(sys.modules), "peak": peak}))
"""


def probe(*commands):
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}  # Each holds a block.
    out = subprocess.check_output(
        [sys.executable, "-c", PROBE, *commands], env=os.environ | threads
    )
    return json.loads(out.splitlines()[-1])


def test_the_import_and_help_load_no_numerical_library():
    modules = probe("--help", "fit inverse --help", "--version")["modules"]
    assert not (HEAVY | {"numpy", "scipy"}).intersection(modules)


def test_version(shell):
    assert shell("--version").strip() == rankmap.__version__


def test_a_file_is_fitted_and_applied_in_less_memory_than_its_size(shell, rng, tmp_path):
    big = np.lib.format.open_memmap("big.npy", "w+", float, (10**6, 40))
    big.reshape(1000, 1000, 40)[:] = rng.normal(size=(1000, 40))
    big.flush()
    found = probe("fit autoencoder big.npy --rank 3 -o m", "apply m big.npy -o out.npy")
    assert not HEAVY.intersection(found["modules"])
    last = np.load("out.npy", mmap_mode="r")[-1000:]
    np.testing.assert_allclose(last, rankmap.load("m").predict(big[-1000:]), atol=1e-12)
    for name in ("big.npy", "out.npy"):
        (tmp_path / name).unlink()
    if not found["peak"]:
        pytest.skip("reads the peak memory from Linux's /proc")
    assert found["peak"][0] < 0.75 * big.nbytes


def test_a_closed_pipe_ends_a_command_quietly(shell, pairs):
    shell("fit autoencoder x.npy -o m")
    command = [sys.executable, "-m", "rankmap", "info", "m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_a_terminal_gets_a_bar_with_the_rate(pairs):
    ours, theirs = pytest.importorskip("pty").openpty()
    command = [sys.executable, "-m", "rankmap", "fit", "autoencoder", "x.npy", "-o", "m"]
    with subprocess.Popen(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while piece := terminal.read(4096):  # Linux ends a terminal with an error.
                shown += piece
    assert process.returncode == 0
    assert b"90 of 90 samples" in shown
    assert b"/s" in shown
