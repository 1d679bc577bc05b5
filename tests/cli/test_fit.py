import inspect
import json

import h5py
import hdf5storage
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose
from PIL import Image
from scipy import io, sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import rankmap
from rankmap._cli import commands

ESTIMATORS = {
    "autoencoder": rankmap.Autoencoder,
    "denoiser": rankmap.Denoiser,
    "forward": rankmap.ForwardMap,
    "inverse": rankmap.InverseMap,
    "regression": rankmap.ReducedRankRegression,
    "operator": rankmap.OperatorSVD,
}
MATRIX = np.random.default_rng(1).normal(size=(5, 6))
LEVELS = np.linspace(0.5, 2, 6)


def assert_same_map(path, expected):
    model = rankmap.load(path)
    assert model.rank == expected.rank
    assert_allclose(model.coef, expected.coef, atol=1e-9)
    assert_allclose(model.intercept, expected.intercept, atol=1e-8)


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_every_estimator_parameter_has_an_option_with_its_default(kind):
    options = inspect.signature(getattr(commands, kind)).parameters
    for name, parameter in inspect.signature(ESTIMATORS[kind]).parameters.items():
        assert options[name].default in (parameter.default, inspect.Parameter.empty)


@pytest.mark.parametrize(
    ("kind", "options", "parameters"),
    [
        ("autoencoder", "--rank 0.9 --no-affine", {"rank": 0.9, "affine": False}),
        ("denoiser", "--noise 2 --shrinkage 0.3", {"noise": 2, "shrinkage": 0.3}),
        ("denoiser", "--noise auto", {"noise": "auto"}),
        ("denoiser", "--noise levels.npy --rank 2", {"noise": LEVELS, "rank": 2}),
        ("denoiser", "--noise f.mat:levels", {"noise": LEVELS}),
        ("forward", "--operator f.mat:matrix --rank 3", {"operator": MATRIX, "rank": 3}),
        ("inverse", "--operator sparse.npz --noise 0.1", {"operator": MATRIX, "noise": 0.1}),
        (
            "inverse",
            "--operator blur:sigma=2,size=3 --noise 0.1",
            {"operator": rankmap.operators.GaussianBlur((6,), 2, 3), "noise": 0.1},
        ),
        ("denoiser", "--noise poisson:gain=2,sigma=3", {"noise": rankmap.PoissonNoise(2, 3)}),
        ("regression", "y.npy --alpha 9 --scale yes", {"alpha": 9, "scale": True}),
        ("regression", "y.npy --scale no", {"scale": False}),
        ("regression", "y.npy --rank auto --cv 3", {"rank": "auto", "cv": 3}),
        ("regression", "y.npy --cv 3 --time-series", {"cv": TimeSeriesSplit(3)}),
        (
            "operator",
            "y.npy --alpha 2 --rank 3 --image-weights levels.npy --data-weights 0.5",
            {"alpha": 2, "rank": 3, "image_weights": LEVELS, "data_weights": 0.5},
        ),
    ],
)
def test_options_give_the_estimators_map(shell, pairs, kind, options, parameters):
    np.save("levels.npy", LEVELS)
    io.savemat("f.mat", {"matrix": MATRIX, "levels": LEVELS})
    sparse.save_npz("sparse.npz", sparse.csr_array(MATRIX))
    shell(f"fit {kind} x.npy {options} -o m.safetensors")
    data = pairs if "y.npy" in options else pairs[:1]
    assert_same_map("m.safetensors", ESTIMATORS[kind](**parameters).fit(*data).map_)


@pytest.mark.parametrize("shape", [(90,), (90, 1), (1, 90)])
def test_weighted_regression_is_ridge(shell, pairs, rng, shape):
    weights = rng.uniform(0, 3, 90)
    np.save("w.npy", weights.reshape(shape))
    shell("fit regression x.npy y.npy --alpha 7 --sample-weight w.npy -o m")
    assert_allclose(rankmap.load("m").coef, Ridge(7).fit(*pairs, weights).coef_, atol=1e-10)


def test_tables_of_weights_noise_and_targets_are_matched_by_name(shell, pairs, rng):
    x, y = pairs
    ids, weights = pd.Index([f"s{row}" for row in range(90)], name="id"), rng.uniform(1, 3, 90)
    pd.DataFrame(x, ids, list("abcdef")).to_csv("x.csv")
    pd.DataFrame(y, ids, list("wxyz"))[::-1].to_csv("y.csv")
    pd.DataFrame({"weight": weights}, ids).sample(frac=1, random_state=0).to_csv("w.csv")
    pd.DataFrame([LEVELS[::-1]], columns=list("fedcba")).to_csv("noise.csv", index=False)
    shell("fit regression x.csv y.csv --alpha 7 --sample-weight w.csv -o m")
    assert_allclose(rankmap.load("m").coef, Ridge(7).fit(x, y, weights).coef_, atol=1e-10)
    shell("fit denoiser x.csv --noise noise.csv -o m")
    assert_same_map("m", rankmap.Denoiser(noise=LEVELS).fit(x).map_)


@pytest.mark.parametrize("groups", ["site", "groups.npy"])
def test_groups_stay_whole(shell, pairs, groups):
    x, y = pairs
    sites = np.arange(90) % 5
    np.save("groups.npy", sites)
    table = pd.DataFrame(x, columns=list("abcdef")).assign(site=[f"site{s}" for s in sites])
    table.to_csv("x.csv", index=False)
    shell(f"fit regression x.csv y.npy --cv 5 --groups {groups} -o m")
    expected = rankmap.ReducedRankRegression(cv=list(GroupKFold(5).split(x, y, sites))).fit(x, y)
    assert_allclose(rankmap.load("m").search["alpha_errors"], expected.map_.search["alpha_errors"])


def test_every_format_gives_the_same_model(shell, rng, tmp_path):
    images = rng.integers(0, 256, (40, 4, 5), np.uint8)
    table = pd.DataFrame(images.reshape(40, -1)).add_prefix("p")
    np.save("a.npy", images)
    np.savez("a.npz", images=images, other=images[:3])
    io.savemat("a.mat", {"images": np.moveaxis(images, 0, -1)})
    hdf5storage.savemat("b.mat", {"images": images}, store_python_metadata=False)
    with h5py.File("a.h5", "w") as file:
        file["raw/images"] = images
    zarr.save_array("a.zarr", images)
    table.to_csv("a.csv", sep=";")
    table.to_parquet("a.parquet")
    table.to_excel("a.xlsx", index=False)
    tifffile.imwrite("a.tif", images, photometric="minisblack")
    (tmp_path / "png").mkdir()
    for row, image in enumerate(images):
        Image.fromarray(image).save(f"png/{row}.png")

    axes = np.linalg.svd(table - table.mean())[2][:3]
    sources = "a.npy a.npz:images b.mat a.h5 a.zarr a.csv a.parquet a.xlsx a.tif png png/*.png"
    for source in [*sources.split(), "a.mat --samples-last"]:
        shell(f"fit autoencoder {source} --rank 3 -o m")
        assert_allclose(rankmap.load("m").coef, axes.T @ axes, atol=1e-10, err_msg=source)


@pytest.mark.parametrize(
    "fit", ["inverse --operator blur --noise 0.5", "regression --rank auto", "operator"]
)
def test_merged_statistics_equal_one_fit(shell, pairs, fit):
    kind, _, options = fit.partition(" ")
    data = "{0}x.npy" if kind == "inverse" else "{0}x.npy {0}y.npy"
    for part, rows in {"a": slice(3), "b": slice(3, 50), "c": slice(50, None)}.items():
        np.save(f"{part}x.npy", pairs[0][rows])
        np.save(f"{part}y.npy", pairs[1][rows])
        shell(f"stats {data.format(part)} -o {part}.safetensors")
    shell("merge c.safetensors a.safetensors b.safetensors -o total")
    assert json.loads(shell("info total --json"))["samples"] == 90
    shell(f"fit {kind} total {options} -o merged")
    shell(f"fit {kind} {data.format('')} {options} -o whole")
    assert_same_map("merged", rankmap.load("whole"))


def test_correlated_noise_from_a_statistics_file(shell, pairs, rng):
    noise = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6)) + 1
    np.save("noise.npy", noise)
    shell("stats noise.npy -o noise.safetensors")
    shell("fit denoiser x.npy --noise noise.safetensors --shrinkage 0 -o m")
    signal = np.cov(pairs[0].T, bias=True)
    wiener = signal @ np.linalg.inv(signal + np.cov(noise.T, bias=True))
    assert_allclose(rankmap.load("m").coef, wiener, atol=1e-10)


def test_info_describes_models_and_statistics(shell, pairs):
    printed = shell("fit autoencoder x.npy --rank 2 -o m")
    assert printed.startswith(shell("info m"))
    facts = json.loads(shell("info m --json"))
    assert (facts["content"], facts["kind"], facts["rank"]) == ("model", "autoencoder", 2)
    assert facts["risk"] == pytest.approx(np.linalg.eigvalsh(np.cov(pairs[0].T, bias=1))[:4].sum())
    shell("stats x.npy y.npy -o s")
    assert "pairs, 6 → 4" in shell("info s")


def test_noise_meant_for_scaled_images_is_pointed_out(shell, rng):
    np.save("bytes.npy", rng.integers(0, 256, (50, 4, 4), np.uint8))
    assert "--noise 12.75" in shell.warning("fit denoiser bytes.npy --noise 0.05 -o m")
    shell("fit denoiser bytes.npy --noise 12.75 -o m")


def test_images_stacked_along_the_last_axis_are_pointed_out(shell, rng):
    io.savemat("stack.mat", {"images": rng.normal(size=(4, 4, 30))})
    assert "30 images, add --samples-last" in shell.warning("fit autoencoder stack.mat -o m")
    shell("fit autoencoder stack.mat --samples-last -o m")


def test_xrays_are_deblurred_in_their_own_units(shell, xray_file, xrays, rng):
    truth = xrays[1]
    blurred = rankmap.operators.GaussianBlur((28, 28), 1.0, 5).apply(truth)
    np.save("observed.npy", 255 * (blurred + 0.05 * rng.normal(size=truth.shape)))
    options = "--operator blur:sigma=1,size=5 --noise 12.75"
    shell(f"fit inverse {xray_file}:train_images {options} -o m")
    shell("apply m observed.npy -o restored.npy")
    assert np.mean((np.load("restored.npy") / 255 - truth) ** 2) == pytest.approx(1.40e-3, rel=0.01)


@pytest.mark.parametrize("shape", [(5, 4, 30), (12, 12, 7), (12, 12, 3, 7)])
def test_oblong_short_and_colour_stacks_are_pointed_out(shell, rng, shape):
    io.savemat("stack.mat", {"images": rng.normal(size=shape)})
    assert f"holds {shape[-1]} images" in shell.warning("fit autoencoder stack.mat -o m")


def test_one_table_may_hold_both_inputs_and_targets(shell, pairs):
    x, y = pairs
    table = pd.DataFrame(np.hstack([y[:, :1], x, y[:, 1:]]), columns=list("wabcdefxyz"))
    table.to_csv("all.csv", index=False)
    shell("fit regression x.npy y.npy -o apart")
    shell("fit regression all.csv w,x,y,z -o m")
    assert_allclose(rankmap.load("m").coef, rankmap.load("apart").coef)
    assert shell("report m all.csv") == shell("report apart x.npy y.npy")
    assert "named 'q'" in shell.error("fit regression all.csv w,q -o m")
    assert "no file y.csv" in shell.error("fit regression all.csv y.csv -o m")
