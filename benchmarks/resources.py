"""Memory and time as the data grows, from files and on a cluster. Peak memory needs Linux."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import dask.array
import numpy as np
from distributed import Client, LocalCluster

import rankmap
from benchmarks import data
from benchmarks.commands import PEAK, python
from benchmarks.harness import Race, Row, fitted, memory_row, same


def peak_row(job: str, code: str, limit: float, folder: str, setup: str | None = None) -> Row:
    """Measure the peak resident memory of ``code``: in total, or beyond that of its ``setup``."""
    baseline = "" if setup is None else f"{setup}\nbefore = resident('VmRSS')\n"
    peak = int(python("-c", PEAK + baseline + code, folder=folder).split()[-1])
    return memory_row(job, peak, limit)


def _write_images(path: Path, count: int) -> None:
    clean = data.pairs()[1]
    with path.open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (count, 784)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, len(clean)):
            clean[: count - start].tofile(file)


def memory() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        _write_images(Path(folder, "large.npy"), 640_000)
        for arguments in [
            "fit autoencoder large.npy --rank 50 -o m.safetensors",
            "apply m.safetensors large.npy -o out.npy",
        ]:
            code = f"import sys, runpy; sys.argv[1:] = {arguments.split()}\n"
            code += "runpy.run_module('rankmap', run_name='__main__')"
            job = f"Peak memory, `rankmap {arguments.split()[0]}`, 4 GB file"
            yield peak_row(job, code, 600e6, folder)

        start = "import numpy as np, rankmap; model = rankmap.Autoencoder(rank={})\n"
        start += "samples = np.random.default_rng(0).random({})"
        for count in (60_000, 600_000):
            job, setup = f"Extra memory, fit of {count:,} × 784", start.format(50, (count, 784))
            yield peak_row(job, "model.fit(samples)", 20 * 8 * 784**2, folder, setup)
        for count in (200, 2000):
            job, setup = f"Extra memory, fit of {count} × 65,536", start.format(50, (count, 65536))
            yield peak_row(job, "model.fit(samples)", 2 * 8 * 65536 * (count + 100), folder, setup)


def scaling() -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.npy")
        _write_images(path, 600_000)
        samples, test = np.load(path, mmap_mode="r"), data.pairs("t10k")[1]

        def fit(samples: object) -> rankmap.Autoencoder:
            return fitted(rankmap.Autoencoder(rank=50), samples)

        def check(*models: rankmap.Autoencoder) -> None:
            same(*(model.predict(test) for model in models), 1e-9)

        job = "Fit of a file, 600,000 × 784"
        works = lambda: fit(samples), lambda: fit(samples[:60_000])
        yield Race(job, "a tenth of it", *works, check, target=1 / 11)

        def read(block_id: tuple[int, int]) -> np.ndarray:
            return np.load(path, mmap_mode="r")[30_000 * block_id[0] :][:30_000]

        blocks = dask.array.map_blocks(read, chunks=((30_000,) * 20, (784,)), meta=np.empty((0, 0)))
        cluster = LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0")
        with cluster, Client(cluster):
            works = lambda: fit(blocks), lambda: fit(samples)
            yield Race(f"{job}, two Dask workers", "two threads", *works, check, target=1 / 1.3)


SUITES = {"memory": memory, "scaling": scaling}
