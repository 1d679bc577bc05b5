import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import rankmap


def printed_rms(printed, label):
    return float(re.search(rf"{label}[^:\n]*: RMS (\S+),", printed)[1])


def rms(errors):
    return pytest.approx(np.sqrt(np.mean(np.square(errors))), rel=1e-3)


def test_tables_and_a_rival_are_matched_by_name(shell, rng):
    x = rng.normal(size=(80, 3))
    y = np.column_stack([x[:, 0] + x[:, 1] ** 2, x[:, 2]])
    rival = y + 0.01 * rng.normal(size=y.shape)
    ids = pd.Index([f"<i>lot {row}" for row in range(80)], name="id")
    np.save("x.npy", x)
    pd.DataFrame(y, ids, ["u", "v"]).to_csv("y.csv")
    pd.DataFrame(rival, ids, ["u", "v"]).iloc[::-1, ::-1].to_csv("rival.csv")
    shell("fit regression x.npy y.csv -o m")
    printed = shell("report m x.npy y.csv --compare rival.csv")
    assert printed_rms(printed, "Test error") == rms(rankmap.load("m").predict(x) - y)
    assert printed_rms(printed, "training mean") == rms(y - y.mean(axis=0))
    assert printed_rms(printed, "other method") == rms(rival - y)
    assert "beats the linear optimum" in printed
    page = Path("report.html").read_text("utf-8")
    assert "&lt;i&gt;lot 79" in page
    assert "<i>lot" not in page


def test_observations_are_simulated_from_clean_samples(shell, rng):
    np.save("train.npy", rng.normal(size=(4000, 6)))
    np.save("last.npy", rng.normal(size=(6, 4000)))
    shell("fit denoiser train.npy --noise 1 -o m")
    printed = shell("report m last.npy --samples-last -o page.html")
    # With signal and noise of equal variance, the best map halves the squared error.
    assert printed_rms(printed, "unchanged") == pytest.approx(1, rel=0.03)
    assert printed_rms(printed, "Test error") == pytest.approx(0.5**0.5, rel=0.03)
    assert "last.npy" in Path("page.html").read_text("utf-8")


def test_the_page_names_files_without_their_folders(shell, pairs, tmp_path):
    (folder := tmp_path / "private").mkdir()
    np.savez(folder / "test.npz", x=pairs[0], y=pairs[1])
    shell(f"fit regression x.npy y.npy -o {folder}/m")
    shell(f"report {folder}/m {folder}/test.npz:x private/../private/test.npz:y")
    page = Path("report.html").read_text("utf-8")
    assert "<td>test.npz:x</td>" in page
    assert "private" not in page
    assert tmp_path.name not in page


@pytest.mark.parametrize("side", [0, 1], ids=["images", "data"])
def test_an_operators_rival_may_give_images_or_data(shell, pairs, side):
    np.save("rival.npy", pairs[side] + 50)
    shell("fit operator x.npy y.npy -o m")
    section = shell("report m x.npy y.npy --compare rival.npy").split("Predicting data")[side]
    assert printed_rms(section, "other method") == 50
    assert "does not beat" in section


def test_a_local_map_is_judged_on_folders_of_mixed_sizes(shell, rng):
    errors = []
    for folder in ("clean", "noisy", "other"):
        Path(folder).mkdir()
    for name, shape in {"<b>.png": (40, 50), "owl.png": (60, 36)}.items():
        clean = (128 + 3 * rng.standard_normal(shape).cumsum(axis=0)).astype(np.uint8)
        noisy = rng.normal(clean, 9).round().astype(np.uint8)
        errors += list((noisy - clean.astype(float)).ravel())
        for folder, image in {"clean": clean, "noisy": noisy, "other": clean + 1}.items():
            Image.fromarray(image).save(Path(folder, name))
    shell("fit local clean --noise 9 --stages 1 --experts 1 --patch 4 -o m")
    printed = shell("report m noisy clean --compare other")
    assert printed_rms(printed, "unchanged") == rms(errors)
    assert printed_rms(printed, "other method") == 1
    assert "SSIM" in printed
    assert "&lt;b&gt;" in Path("report.html").read_text("utf-8")
    assert printed_rms(shell("report m clean/owl.png"), "unchanged") == pytest.approx(9, rel=0.05)
    Path("noisy/owl.png").rename("grainy.png")
    assert printed_rms(shell("report m grainy.png clean/owl.png"), "unchanged") == rms(
        errors[2000:]
    )


def test_a_table_with_gaps_and_categories(shell, rng):
    table = pd.DataFrame({"length": rng.normal(size=90), "sex": rng.choice(["f", "m"], 90)})
    table["mass"] = table.length + 2 * (table.sex == "m") + rng.normal(0, 0.1, 90)
    table = table.mask(rng.random(table.shape) < 0.08)
    table.to_csv("birds.csv", index=False)
    inputs = table[["length", "sex"]].astype({"sex": "category"})
    model = rankmap.ReducedRankRegression(missing="fill").fit(inputs, table[["mass"]])
    model.save("m")
    made = model.predict(inputs).mass
    printed = shell("report m birds.csv")
    assert printed_rms(printed, "Test error") == rms((made - table.mass).dropna())
    assert "sex=m" in Path("report.html").read_text("utf-8")


def test_a_netcdf_field_with_land(shell, rng):
    values = rng.normal(size=(30, 6, 8)).cumsum(axis=1)
    values[:, :2, :3] = np.nan
    coords = {"time": pd.date_range("2001-01-01", periods=30), "lat": np.arange(6.0)}
    xr.DataArray(values, coords, ["time", "lat", "lon"], name="sst").to_netcdf("sea.nc")
    shell("fit autoencoder sea.nc --rank 3 -o m")
    errors = rankmap.load("m").predict(values) - values
    assert printed_rms(shell("report m sea.nc"), "Test error") == rms(errors[np.isfinite(errors)])
    assert "2001-01-30" in Path("report.html").read_text("utf-8")
