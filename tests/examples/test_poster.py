"""Optimal against learned maps."""

import csv

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter
from threadpoolctl import threadpool_limits

from rankmap.operators import GaussianBlur

MAPS = ["inverse", "denoise", "forward", "affine-autoencoder", "autoencoder"]


@pytest.fixture(scope="module")
def poster(example):
    return example("poster")


@pytest.fixture
def torch(torch):
    with threadpool_limits(1):  # Threads slow down such small steps.
        yield torch


@pytest.fixture
def run(poster, tmp_path):
    return lambda file, options: poster.main([str(file), "-o", str(tmp_path), *options.split()])


@pytest.fixture
def save(tmp_path):
    def write(train, test):
        np.savez(tmp_path / "data.npz", train_images=train, test_images=test)
        return tmp_path / "data.npz"

    return write


def excess_over_optimal(results):
    """Return Adam's expected training risk over the optimum's, less one, for each of its runs."""
    best = {row.rank: row.training_risk for row in results if row.method == "optimal"}
    learned = [row for row in results if row.method != "optimal"]
    return np.array([row.training_risk / best[row.rank] - 1 for row in learned])


def test_adam_is_never_below_the_optimum_at_any_of_the_posters_ranks(torch, run, xray_file):
    """Only the lowest rank gets the poster's 200 steps here. The next test lets Adam converge."""
    ranks = " ".join(map(str, range(25, 776, 25)))
    steps = f"--adam-ranks {ranks} --steps 2 --long-ranks 25 --long-steps 200"
    excess = excess_over_optimal(run(xray_file, f"--maps inverse {steps} --no-pictures"))
    assert len(excess) == 32
    assert excess.min() >= 0


@pytest.mark.parametrize(
    ("name", "steps"), list(zip(MAPS, [2500, 2500, 4000, 8000, 2500], strict=True))
)
def test_adam_converges_to_the_optimum_from_above(name, steps, torch, run, save, xrays):
    small = [(255 * part[:, 2::7, 2::7]).round().astype(np.uint8) for part in xrays]
    options = f"--maps {name} --ranks 1 --all-ranks --long-steps {steps} --no-pictures"
    excess = excess_over_optimal(run(save(*small), options))
    assert len(excess) == 2
    assert -1e-9 <= excess.min() < 0.05


@pytest.mark.parametrize("name", MAPS)
def test_both_sides_are_judged_by_the_error_on_simulated_noise(name, poster, rng):
    images = rng.random((60, 5, 5))
    problem = poster.Problem(name, GaussianBlur((5, 5), sigma=1.0, size=5))
    model = problem.estimator(20).fit(images).map_
    layers = poster.Layers(model.encoder, model.decoder, model.predict(0 * images[:1]).ravel())
    risk = problem.pairs(images).risk(layers)
    assert risk == pytest.approx(model.risk_curve[20], rel=1e-9)

    clean = images.repeat(200, axis=0)
    blurred = gaussian_filter(clean, 1.0, mode="mirror", radius=2, axes=(1, 2))
    noise = rng.normal(0, 0.05, clean.shape)
    inputs = {"inverse": blurred + noise, "denoise": clean + noise}.get(name, clean)
    misses = model.predict(inputs) - (blurred if name == "forward" else clean)
    assert risk == pytest.approx(np.sum(misses**2) / len(clean), rel=0.01)


def test_condensing_shifts_the_risk_by_a_constant(poster, rng):
    pairs = poster.Problem("inverse", GaussianBlur((3, 3))).pairs(rng.random((40, 3, 3)))
    few = pairs.condensed()
    guesses = [poster.Layers(*map(rng.standard_normal, [(9, 2), (2, 9), 9])) for _ in range(3)]
    assert len(few.inputs) == 10
    assert np.ptp([pairs.risk(each) - few.risk(each) for each in guesses]) < 1e-10


def test_a_few_colour_images_give_every_file(torch, run, save, rng, tmp_path):
    file = save(*rng.integers(0, 256, (2, 12, 6, 6, 3), np.uint8))
    results = run(file, "--maps inverse --ranks 2 500 --steps 2 --long-steps 3")
    with (tmp_path / "results.csv").open(newline="") as table:
        assert list(csv.reader(table))[1:] == [list(map(str, row)) for row in results]
    assert {row.method for row in results} == {"optimal", "Adam, 2 steps", "Adam, 3 steps"}
    for name, frames in {"curves.png": 1, "inverse.png": 1, "inverse.gif": 2}.items():
        with Image.open(tmp_path / name) as picture:
            assert picture.n_frames == frames


def test_without_torch_only_the_optimum_runs(poster, run, save, rng, monkeypatch, capsys):
    monkeypatch.setattr(poster, "find_spec", lambda name: None)
    file = save(*rng.integers(0, 256, (2, 30, 4, 4), np.uint8))
    with pytest.raises(SystemExit):
        run(file, "")
    assert "pip install torch" in capsys.readouterr().err
    results = run(file, "--optimal-only --no-pictures --ranks 3")
    assert [row[:3] for row in results] == [(name, "optimal", 3) for name in MAPS]


def test_images_in_other_units_are_refused(run, save, rng, capsys):
    with pytest.raises(SystemExit):
        run(save(*rng.random((2, 5, 4, 4))), "--optimal-only")
    assert "8-bit images" in capsys.readouterr().err
