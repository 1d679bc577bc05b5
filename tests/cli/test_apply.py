from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rankmap


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("rankmap._cli.apply._BLOCK_VALUES", 6 * 7)


@pytest.fixture
def model(shell, pairs):
    shell("fit regression x.npy y.npy -o m")
    return rankmap.load("m")


@pytest.mark.parametrize("suffix", ["npy", "npz", "mat", "h5", "zarr", "csv", "parquet", "xlsx"])
def test_blocks_arrive_in_order_in_every_format(shell, pairs, model, small_blocks, suffix):
    shell(f"apply m x.npy -o out.{suffix}")
    assert_allclose(rankmap.read(f"out.{suffix}"), pairs[0] @ model.coef.T + model.intercept)


def test_a_lower_rank_equals_a_fit_of_that_rank(shell, pairs):
    shell("fit regression x.npy y.npy --alpha 1 -o full")
    shell("fit regression x.npy y.npy --alpha 1 --rank 2 -o two")
    shell("apply full x.npy --rank 2 -o out.npy")
    assert_allclose(np.load("out.npy"), rankmap.load("two").predict(pairs[0]))


def test_error_bars_and_novelty(shell, pairs, model, small_blocks):
    shell("apply m x.npy -o out.npy --std std.npy --novelty novelty.csv")
    assert_allclose(np.load("std.npy"), model.predict(pairs[0], return_std=True)[1])
    assert_allclose(pd.read_csv("novelty.csv")["novelty"], model.novelty(pairs[0]))


def test_single_precision_samples_last_and_a_lone_sample(shell, pairs, model):
    x = pairs[0]
    np.save("last.npy", x.T.astype(np.float32))
    shell("apply m last.npy --samples-last -o out.npy")
    assert np.load("out.npy").dtype == np.float32
    assert_allclose(np.load("out.npy"), model.predict(x).T, atol=1e-4)
    np.save("one.npy", x[0])
    shell("apply m one.npy -o out.npy")
    assert_allclose(np.load("out.npy"), model.predict(x[:1]))


def test_tables_keep_their_names_and_are_matched_by_them(shell, pairs, small_blocks):
    x, y = pairs
    ids = pd.Index([f"{row:03}" for row in range(90)], name="id")
    inputs = pd.DataFrame(x, ids, ["[bold]a[/bold]", *"bcdef"])
    inputs.to_csv("x.csv")
    pd.DataFrame(y, ids, list("wxyz")).to_csv("y.csv")
    inputs.iloc[:, ::-1].assign(extra=1.5).to_csv("new.csv", sep=";", decimal=",")
    assert "[bold]a[/bold]" in shell("fit regression x.csv y.csv -o m")
    shell("apply m new.csv -o out.csv")
    out = pd.read_csv("out.csv", dtype={"id": str}).set_index("id")
    assert (list(out.index), list(out.columns)) == (list(ids), list("wxyz"))
    assert_allclose(out, rankmap.load("m").predict(x))


def test_observations_named_like_the_samples_are_matched_by_name(shell, pairs):
    table = pd.DataFrame(pairs[0], columns=list("abcdef"))
    table.to_csv("x.csv", index=False)
    table[list("cabfed")].to_csv("new.csv", index=False)
    shell("fit inverse x.csv --operator blur --noise 1 -o m")
    shell("apply m new.csv -o out.csv")
    assert_allclose(pd.read_csv("out.csv"), rankmap.load("m").predict(pairs[0]))


@pytest.fixture
def scans(shell, rng):
    images = rng.integers(0, 256, (12, 3, 4), np.uint8)
    Path("scans").mkdir()
    for row, image in enumerate(images):
        Image.fromarray(image).save(f"scans/scan{row}.png")
    return images


def test_images_keep_their_names_and_bit_depth(shell, scans, small_blocks):
    shell("fit denoiser scans --noise 20 -o m")
    shell("apply m scans -o out")
    for row, expected in enumerate(rankmap.load("m").predict(scans)):
        assert_array_equal(Image.open(f"out/scan{row}.png"), expected.round().clip(0, 255))
    assert "also an input" in shell.error("apply m scans -o scans")
    assert "overwrite the input" in shell.error("apply m scans/*.png -o scans")


@pytest.mark.parametrize("factor", [1 / 1000, 200])
def test_results_that_8_bits_would_destroy_are_refused(shell, scans, factor):
    np.save("targets.npy", scans * float(factor))
    shell("fit regression scans targets.npy -o m")
    assert "would not survive as uint8" in shell.error("apply m scans -o out")
    shell("apply m scans -o out.tif")


@pytest.mark.parametrize(("fitted", "given"), [(1, 255), (255, 1)])
def test_images_on_the_other_scale_are_pointed_out(shell, rng, fitted, given):
    images = rng.uniform(size=(100, 4, 4))
    np.save("train.npy", fitted * images)
    np.save("new.npy", given * images)
    shell(f"fit denoiser train.npy --noise {0.05 * fitted} -o m")
    assert "units" in shell.warning("apply m new.npy -o out.npy")
    assert "units" in shell.warning("report m new.npy")
    shell(f"fit inverse train.npy --operator downsample:factor=2 --noise {0.05 * fitted} -o m")
    assert "units" in shell.warning("report m new.npy")


def test_solve_inverts_a_learned_operator(shell, rng, small_blocks):
    matrix, images, new = rng.normal(size=(9, 6)), *rng.normal(size=(2, 30, 2, 3))
    np.save("images.npy", images)
    np.save("data.npy", images.reshape(30, 6) @ matrix.T)
    clean = new.reshape(30, 6) @ matrix.T
    np.save("new.npy", clean)
    printed = shell("fit operator images.npy data.npy -o m")
    assert f"{np.linalg.norm(matrix, 2):.4g}" in printed
    shell("solve m new.npy -o out.npy")
    assert_allclose(np.load("out.npy"), new, atol=1e-8)

    np.save("new.npy", noisy := clean + rng.normal(size=clean.shape))
    shell("solve m new.npy --noise 1 --rank 2 -o out.npy --outside-span outside.npy")
    assert_allclose(np.load("out.npy"), rankmap.load("m").solve(noisy, noise=1, rank=2))
    misfit = np.linalg.lstsq(matrix, noisy.T)[1] ** 0.5
    assert_allclose(np.load("outside.npy"), misfit / np.linalg.norm(noisy, axis=1))


def test_clipping_that_changes_the_images_is_pointed_out(shell, scans):
    np.save("targets.npy", scans * 1.3)
    shell("fit regression scans targets.npy --alpha 0 -o m")
    assert "clipping to uint8" in shell.warning("apply m scans -o out")
