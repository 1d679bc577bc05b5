"""The command line, from start to exit, beside the script that a user would write."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import data
from benchmarks.harness import Race

PEAK = """
import atexit, re
def resident(field):
    return int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
atexit.register(lambda: print(resident("VmHWM") - before))
before = 0
"""
"""Makes a script print its peak resident memory as it exits, on Linux."""
_PCA = """
import numpy as np, joblib, sklearn.decomposition as d
joblib.dump(d.PCA({rank}).fit(np.load("{name}.npy")), "peer.joblib")
"""
_RIDGE = """
import numpy as np, joblib, sklearn.linear_model as m
joblib.dump(m.RidgeCV().fit(np.load("{name}-in.npy"), np.load("{name}.npy")), "peer.joblib")
"""
_APPLY = """
import numpy as np, joblib
np.save("peer.npy", joblib.load("peer.joblib").predict(np.load("{name}-in.npy")))
"""


def python(*arguments: str, folder: str | Path | None = None) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def commands() -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:

        def race(job: str, ours: str, peer_name: str, peer: str, target: float | None = 1) -> Race:
            works = ("-m", "rankmap", *ours.split()), ("-c", peer)
            return Race(
                job, peer_name, *(partial(python, *w, folder=folder) for w in works), None, target
            )

        importing = "import sklearn.linear_model"
        yield race("`rankmap --help`", "--help", f"`{importing}`", importing, target=2.5)
        for name, size, rank, (inputs, targets) in [
            ("small", "200 × 20", 5, data.factor_pairs(200, 20)),
            ("tall", "10⁶ × 50", 10, data.factor_pairs(10**6, 50)),
            ("images", "60,000 × 784", 50, data.pairs()),
        ]:
            np.save(Path(folder, f"{name}-in.npy"), inputs)
            np.save(Path(folder, f"{name}.npy"), targets)
            for command, arguments, peer_name, script in [
                ("fit autoencoder", f"{name}.npy --rank {rank} -o m.safetensors", "`PCA`", _PCA),
                (
                    "fit regression",
                    f"{name}-in.npy {name}.npy -o m.safetensors",
                    "`RidgeCV`",
                    _RIDGE,
                ),
                ("apply", f"m.safetensors {name}-in.npy -o out.npy", "`predict`", _APPLY),
            ]:
                job, peer = f"`rankmap {command}`, {size}", script.format(name=name, rank=rank)
                yield race(job, f"{command} {arguments}", f"a script with {peer_name}", peer)

        for name, side in zip(["test-in", "test"], data.pairs("t10k"), strict=True):
            np.save(Path(folder, f"{name}.npy"), side.reshape(-1, 28, 28))
        fit = "fit inverse test.npy --operator blur --noise 0.05 --rank 200 -o deblur.safetensors"
        python("-m", "rankmap", *fit.split(), folder=folder)
        importing = "import matplotlib.pyplot"
        report = "report deblur.safetensors test-in.npy test.npy"
        yield race("`rankmap report`, 10,000 images", report, f"`{importing}`", importing, None)


SUITES = {"start_to_exit": commands}
