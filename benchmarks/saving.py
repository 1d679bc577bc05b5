"""Large fits that end in a file, and opening one."""

from __future__ import annotations

import hashlib
import io
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import rankmap
from benchmarks import data, peers
from benchmarks.commands import PEAK, python
from benchmarks.data import BLUR, NOISE
from benchmarks.harness import Race, Row, compared, fitted, memory_row, no_worse

BASELINE = "dbf4ac5"
_DEBLUR = """
import sys, time
sys.path.insert(0, sys.argv[1])
import numpy as np, rankmap
crops = np.load("crops.npy")
for samples in (crops[:20, :16, :16], crops[:200]):  # The first only warms up.
    blur, start = rankmap.operators.GaussianBlur(samples.shape[1:], 1.0, 5), time.perf_counter()
    model = rankmap.InverseMap(operator=blur, noise=0.05).fit(samples)
    model.risk_, model.predict(samples[:1]), model.save("model.safetensors")
print(time.perf_counter() - start)
observed = blur.apply(crops[200:]) + np.random.default_rng(0).normal(0, 0.05, crops[200:].shape)
print(np.linalg.norm(model.predict(observed) - crops[200:]))
"""


def autoencode_square() -> Iterator[Race]:
    samples = data.factors(5000, 5000)
    with tempfile.TemporaryDirectory() as folder:

        def ours() -> rankmap.Autoencoder:
            model = fitted(rankmap.Autoencoder(rank=100), samples)
            model.save(Path(folder, "model.safetensors"))
            return model

        yield Race(
            "14. `Autoencoder`, 5000 × 5000, rank 100, then `save`",
            "randomised `PCA`",
            ours,
            lambda: peers.pca(samples, 100, "randomized"),
            lambda ours, peer: no_worse(ours.predict(samples), peer(samples), samples, 1 + 1e-9),
            target=1.5,
        )


def deblur_wide() -> Iterator[Row]:
    """Run today's source and the baseline's, from ``git archive``, each in its own process."""
    root = Path(__file__).parents[1]
    archive = subprocess.run(
        ["git", "-C", root, "archive", BASELINE, "src"], stdout=subprocess.PIPE, check=False
    )
    if archive.returncode:
        print(f"Skipping job 15: it needs a git clone with commit {BASELINE}.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
        np.save(Path(folder, "crops.npy"), data.photo_crops(220, 128))
        (ours, error, peak), (theirs, their_error, _) = (
            map(float, python("-c", PEAK + _DEBLUR, str(Path(top, "src")), folder=folder).split())
            for top in (root, folder)
        )
    job = "15. Default `InverseMap`, 200 × 128×128, then `save`"
    row = compared(job, f"itself at commit {BASELINE}", ours, theirs, 4)
    is_as_good = error <= 1.01 * their_error
    yield row if is_as_good else row._replace(ratio="failed: a larger error", met=False)
    yield memory_row("15. Its peak memory", peak, 1e9)


def load() -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.safetensors")
        rankmap.InverseMap(operator=BLUR, noise=255 * NOISE).fit(data.images()).save(path)
        yield Race(
            "17. `load` of a 784 × 784 map",
            "reading the file, and its SHA-256",
            partial(rankmap.load, path),
            lambda: hashlib.sha256(path.read_bytes()).digest(),
            target=0.9,
        )
