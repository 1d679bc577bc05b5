"""``rankmap fit local``, and the other commands with its model."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tifffile
from numpy.testing import assert_allclose
from PIL import Image
from scipy import ndimage

import rankmap
from rankmap.operators import Convolution

QUICK = "--experts 2 --stages 1 --patch 4"


def blobs(rng, shape):
    smooth = ndimage.gaussian_filter(rng.normal(size=shape), [3 * (n > 4) for n in shape])
    return np.where(smooth > 0, 180, 70).astype(np.uint8)


def noisy(rng, image):
    return rng.normal(image, 10).round().astype(np.uint8)


def save(folder, images):
    Path(folder).mkdir()
    for row, image in enumerate(images):
        Image.fromarray(image).save(f"{folder}/p{row}.png")


@pytest.fixture
def photographs(shell, rng):
    images = [blobs(rng, (*size, 3)) for size in [(48, 40), (36, 52), (48, 40)]]
    save("clean", images)
    save("noisy", observed := [noisy(rng, image) for image in images])
    return observed, images


def test_a_folder_of_mixed_sizes_from_fit_to_apply(shell, photographs):
    observed, clean = photographs
    Image.fromarray(counts := np.uint8([[0, 10, 0], [10, 200, 30], [0, 10, 0]])).save("psf.png")
    printed = shell(
        f"fit local clean --noise 10 --operator convolution:kernel=psf.png {QUICK} -o m"
    )
    facts = json.loads(shell("info m --json"))
    assert printed.startswith(shell("info m"))
    assert f"{facts['held_out_psnr']:.2f} dB (input {facts['input_psnr']:.2f}" in printed
    assert "3 samples of 36×52×3 to 48×40×3" in printed

    blur = Convolution(kernel=counts / counts.sum())
    model = rankmap.LocalMap(operator=blur, noise=10, experts=2, stages=1, patch=4).fit(clean)
    shell("apply m noisy -o out --std bars")
    for row, results in enumerate(zip(*model.predict(observed, return_std=True), strict=True)):
        for folder, expected in zip(("out", "bars"), results, strict=True):
            assert_allclose(Image.open(f"{folder}/p{row}.png"), expected.clip(0, 255), atol=0.501)
    shell("apply m noisy/p1.png -o one.png")
    assert np.array_equal(Image.open("one.png"), Image.open("out/p1.png"))


def test_pairs_are_matched_by_name(shell, photographs):
    Path("noisy/p0.png").rename("noisy/p00.png")
    assert "'p00'" in shell.error(f"fit local noisy clean {QUICK} -o m")
    Path("noisy/p00.png").rename("noisy/p0.png")
    printed = shell(f"fit local noisy clean {QUICK} -o m")
    after, before = map(float, re.search(r"([\d.]+) dB \(input ([\d.]+)", printed).groups())
    assert after > before + 1


@pytest.mark.parametrize("gain", [257, 1 / 255])
def test_a_folder_holds_results_in_the_units_of_the_targets(shell, photographs, gain):
    observed, clean = photographs
    model = rankmap.LocalMap(experts=1, stages=1).fit(observed, [1.0 * gain * x for x in clean])
    model.save("m")
    shell("apply m noisy -o out")
    assert_allclose(tifffile.imread("out/p1.tif"), model.predict(observed)[1], rtol=1e-4)


@pytest.mark.parametrize("suffix", ["tif", "zarr", "npy"])
def test_a_large_image_goes_in_strips(shell, rng, monkeypatch, suffix):
    monkeypatch.setattr("rankmap._cli.local_apply._BATCH_VALUES", 1000)
    np.save("clean.npy", blobs(rng, (64, 64)))
    assert "--axes 2" in shell.error(f"fit local clean.npy --noise 10 {QUICK} -o m")
    shell(f"fit local clean.npy --axes 2 --noise 10 {QUICK} -o m")
    tifffile.imwrite("big.tif", image := noisy(rng, blobs(rng, (150, 130))), tile=(64, 64))
    monkeypatch.setattr("rankmap._local.tiles.TILE_VALUES", 5000)
    np.save("colour.npy", np.zeros((20, 20, 3)))
    assert "3 channels" in shell.error("apply m colour.npy -o out.npy")
    model = rankmap.load("m")
    assert len({where[0].start for where, *_ in model.tiles(image)}) > 1
    shell(f"apply m big.tif -o out.{suffix} --std bars.{suffix}")
    for name, expected in zip(
        ("out", "bars"), model.predict([image], return_std=True), strict=True
    ):
        assert_allclose(rankmap.read(f"{name}.{suffix}").squeeze(), expected[0], atol=1e-3)


def test_signals_in_a_table_keep_their_names(shell, rng):
    table = pd.DataFrame(blobs(rng, (9, 80)), [f"s{row}" for row in range(9)]).add_suffix("nm")
    table.to_csv("spectra.csv")
    shell(f"fit local spectra.csv --noise 10 {QUICK} -o m")
    (table := table + rng.normal(0, 10, table.shape)).to_csv("noisy.csv")
    shell("apply m noisy.csv -o out.csv")
    out = pd.read_csv("out.csv", index_col=0)
    assert (list(out.index), list(out)) == (list(table.index), list(table))
    assert_allclose(out, rankmap.load("m").predict(table.to_numpy()), atol=1e-3)


def test_z_stacks_with_photon_noise(shell, rng):
    Path("stacks").mkdir()
    for row, shape in enumerate([(12, 24, 20), (10, 20, 24)]):
        tifffile.imwrite(
            f"stacks/{row}.tif", blobs(rng, shape).astype("u2"), photometric="minisblack"
        )
    printed = shell(
        "fit local stacks --noise poisson:gain=2,sigma=3 --patch 3/4/4 --experts 1 --stages 1 -o m"
    )
    assert "volumes" in printed
    assert "PoissonNoise(gain=2.0, sigma=3.0)" in printed
    model = rankmap.load("m")
    (seen,), _ = model.simulate([blobs(rng, (9, 20, 21))], seed=0)
    tifffile.imwrite("seen.tif", seen, photometric="minisblack")
    shell("apply m seen.tif -o out.tif")
    assert_allclose(tifffile.imread("out.tif"), model.predict([seen])[0], atol=1e-3)


def test_mistakes_name_the_file_and_the_cure(shell, photographs, rng):
    shell(f"fit local clean --noise 10 {QUICK} -o m")
    save("grey", [blobs(rng, (30, 30))] * 2)
    Path("gaps").mkdir()
    for name, value in ("a", 1), ("b", np.nan):
        image = np.float32(photographs[0][0]) * value
        tifffile.imwrite(f"gaps/{name}.tif", image, photometric="rgb")
    save("cut", photographs[0])
    Path("cut/sample 70.png").write_bytes(Path("cut/p0.png").read_bytes()[:200])
    for command, message in [
        ("apply m cut -o out", "sample 70.png"),
        ("fit local clean -o new", "--noise or --operator"),
        ("fit local clean --noise auto -o new", "as in --noise 12"),
        ("fit local clean --noise poisson:gian=2 -o new", "Write poisson:gain=2,sigma=3"),
        ("fit local noisy clean --noise 1 -o new", "Leave out --noise"),
        ("fit local clean --noise 1 --axes 2 -o new", "--axes is 2"),
        ("fit local m --noise 1 -o new", "samples themselves"),
        ("fit local gaps --noise 1 -o new", "b.tif holds nan"),
        ("fit denoiser clean --noise 10 -o new", "'rankmap fit local'"),
        ("apply m grey -o out", "p0.png has shape (30, 30)"),
        ("apply m gaps -o out", "b.tif holds nan"),
        ("apply m noisy -o out.npy", "Name a folder"),
        ("apply m noisy -o out --std bars.npy", "Name a folder"),
        ("apply m noisy -o out.npy --std bars", "Name a folder"),
        ("apply m noisy -o out --rank 2", "no --rank"),
        ("apply m noisy -o noisy", "input"),
        ("solve m noisy -o out", "rankmap apply"),
    ]:
        assert message in shell.error(command), command


def test_unlike_inputs_are_pointed_out_once(shell, photographs, rng, monkeypatch):
    monkeypatch.setattr("rankmap._cli.local_apply._BATCH_VALUES", 6000)
    shell(f"fit local clean --noise 10 {QUICK} -o m")
    save("mixed", [photographs[0][0], *rng.integers(0, 256, (3, 40, 40, 3), np.uint8)])
    assert "p1.png has" in shell.warning("apply m mixed -o out")


def test_a_whole_image_fit_of_large_images_names_the_local_map(shell, rng, monkeypatch):
    np.save("large.npy", rng.random((3, 130, 130)))
    command = "fit denoiser large.npy --noise 0.1 --shrinkage 0 -o m"
    assert "'rankmap fit local'" in shell(command)
    monkeypatch.setattr("rankmap._data.memory.ALWAYS_FITS", 0)
    monkeypatch.setattr("rankmap._data.memory._process_limits", lambda: [(1000, "")])
    assert shell.error(command).count("'rankmap fit local'") == 1
