"""Operators, networks, files and the report, each beside a peer or its bare cost."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import safetensors.numpy
import scipy.io
import scipy.ndimage
import tifffile
import zarr
from PIL import Image

import rankmap
from benchmarks import data, peers
from benchmarks.data import BLUR, NOISE
from benchmarks.harness import Race, same
from rankmap import networks
from rankmap.operators import Convolution, Downsample, GaussianBlur, Mask, Radon


def operators() -> Iterator[Race]:
    rng = np.random.default_rng(0)
    for count, *shape in [(20_000, 28, 28), (20, 512, 512, 3)]:
        images, name = rng.random((count, *shape)), f"{count:,} × {'×'.join(map(str, shape))}"
        kernel, keep, half = rng.random((7, 7)), rng.random(shape[:2]) < 0.5, shape[0] // 2
        channels = (...,) + (None,) * (len(shape) - 2)
        blocks = images.reshape(count, half, 2, half, 2, -1)
        convolve = partial(scipy.ndimage.convolve, images, kernel, mode="mirror", axes=(1, 2))
        for operator, peer_name, peer in [
            (GaussianBlur(shape, 1.0, 5), "`scipy.ndimage`", partial(peers.blur, images)),
            (Convolution(shape, kernel), "`scipy.ndimage`", convolve),
            (Downsample(shape, 2), "NumPy's `mean`", partial(blocks.mean, axis=(2, 4))),
            (Mask(shape, keep), "a bare product", partial(np.multiply, images, keep[channels])),
        ]:
            job = f"`{type(operator).__name__}`, {name}"
            yield Race(job, peer_name, partial(operator.apply, images), peer, same)
    radon, images = Radon((64, 64), 36, 90), rng.random((2000, 64 * 64))
    yield Race(
        "`Radon`, 2000 × 64×64, 36 angles",
        "a bare sparse product",
        lambda: radon.apply(images),
        lambda: (radon.matrix @ images.T).T,
        same,
    )


def nets() -> Iterator[Race]:
    rng = np.random.default_rng(0)
    matrix = rng.standard_normal((2500, 300))
    yield Race(
        "`QRNetwork`, 2500 × 300",
        "LAPACK's QR",
        lambda: networks.QRNetwork(matrix),
        lambda: np.linalg.qr(matrix),
        lambda ours, peer: same(np.abs(ours.r), np.abs(peer[1])),
    )
    covariance = np.cov(data.factors(500, 20).T)
    yield Race(
        "`PCANetwork`, 20 × 20",
        "LAPACK's `eigh`",
        lambda: networks.PCANetwork(covariance),
        lambda: np.linalg.eigh(covariance),
        lambda ours, peer: same(ours.values, peer[0][::-1]),
    )


def _read_hdf5(path: Path) -> np.ndarray:
    with h5py.File(path) as file:
        return file["x"][...]


def _read_folder(folder: Path) -> np.ndarray:
    return np.stack([np.asarray(Image.open(path)) for path in sorted(folder.iterdir())])


def readers() -> Iterator[Race]:
    values, images = data.factors(100_000, 50), data.images()[:5000].reshape(-1, 28, 28)
    table = pd.DataFrame(values).add_prefix("c")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "x.npy", values)
        np.savez(folder / "x.npz", x=values)
        scipy.io.savemat(folder / "x.mat", {"x": values})
        with h5py.File(folder / "x.h5", "w") as file:
            file["x"] = values
        zarr.save_array(folder / "x.zarr", values)
        table.to_csv(folder / "x.csv", index=False)
        table.to_parquet(folder / "x.parquet")
        table[:5000].to_excel(folder / "x.xlsx", index=False)
        tifffile.imwrite(folder / "x.tif", images)
        (folder / "png").mkdir()
        for index, image in enumerate(images):
            Image.fromarray(image).save(folder / "png" / f"{index:04}.png")

        for path, size, peer_name, peer in [
            ("x.npy", "", "`numpy.load`", np.load),
            ("x.npz", "", "`numpy.load`", lambda path: np.load(path)["x"]),
            ("x.mat", "", "`scipy.io.loadmat`", lambda path: scipy.io.loadmat(path)["x"]),
            ("x.h5", "", "h5py", _read_hdf5),
            ("x.zarr", "", "zarr", lambda path: zarr.open_array(path)[...]),
            ("x.csv", "", "pandas, with Arrow", partial(pd.read_csv, engine="pyarrow")),
            ("x.parquet", "", "pandas", pd.read_parquet),
            ("x.xlsx", "5000 × 50", "pandas", partial(pd.read_excel, engine="calamine")),
            ("x.tif", "5000 × 28×28", "tifffile", tifffile.imread),
            ("png", "5000 × 28×28", "Pillow", _read_folder),
        ]:
            job = f"`read`, {path.lstrip('x')}, {size or '100,000 × 50'}"
            works = (partial(read, folder / path) for read in (rankmap.read, peer))
            yield Race(job, peer_name, *works, same)


def models() -> Iterator[Race]:
    model = rankmap.InverseMap(operator=BLUR, noise=NOISE).fit(data.pairs()[1])
    observed, clean = data.pairs("t10k")
    with tempfile.TemporaryDirectory() as name:
        ours, bare = Path(name, "model.safetensors"), Path(name, "bare.safetensors")
        model.save(ours)
        tensors = safetensors.numpy.load_file(ours)
        write = partial(safetensors.numpy.save_file, tensors, bare)
        yield Race(
            "`save`, 784 × 784", "safetensors, no checksum", partial(model.save, ours), write
        )

    matrix = model.coef_.T.copy()
    for name, work, products in [
        ("`evaluate` at all 785 ranks", partial(model.evaluate, observed, clean), 2),
        ("`predict` with error bars", partial(model.predict, observed, return_std=True), 1),
        ("`novelty`", partial(model.novelty, observed), 1),
    ]:
        yield Race(
            f"{name}, 10,000 images",
            "one bare product" if products == 1 else "two bare products",
            work,
            lambda products=products: [observed @ matrix for _ in range(products)],
        )


SUITES = {"operators": operators, "nets": nets, "readers": readers, "models": models}
