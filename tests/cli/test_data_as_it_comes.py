"""Tables with labels, categories and gaps, and labelled fields."""

import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import rankmap


@pytest.fixture
def birds(shell, rng):
    table = pd.DataFrame(rng.normal(size=(60, 2)), columns=["bill", "wing"])
    table.insert(0, "ring", [f"r{row}" for row in range(60)])
    table["species"] = rng.choice(["Adelie", "Gentoo", "Chinstrap"], 60)
    table["home island"] = rng.choice(["Biscoe", "Dream"], 60)
    table["mass"] = table["bill"] + 3 * (table["species"] == "Gentoo") + rng.normal(0, 0.1, 60)
    table.to_csv("birds.csv", index=False)
    return table


@pytest.mark.parametrize("command", ["fit regression", "stats"])
def test_commands_say_what_they_read(shell, birds, command):
    printed = " ".join(shell(f"{command} birds.csv mass -o m").split())
    assert "birds.csv: 60 samples" in printed
    assert "Input columns 'bill', 'wing' Target columns 'mass'" in printed
    assert "Label columns 'ring', 'species', 'home island'" in printed


def test_the_hint_on_categories_works_when_followed(shell, birds):
    command = "fit regression birds.csv mass --alpha 0.1 -o m"
    (hint,) = (line for line in shell(command).splitlines() if "--categories" in line)
    assert shlex.split(hint.partition("add ")[2]) == ["--categories", "species,home island"]
    assert "--categories" not in shell(f"{command} {hint.partition('add ')[2]}")

    encoded = pd.get_dummies(birds.drop(columns=["ring", "mass"]))
    expected = Ridge(0.1).fit(encoded, birds["mass"]).predict(encoded)
    gentoo = birds["species"] == "Gentoo"
    birds[gentoo].iloc[:, ::-1].to_csv("new.csv", index=False)
    shell("apply m new.csv -o out.csv")
    assert_allclose(pd.read_csv("out.csv")["mass"], expected[gentoo])
    assert "%" in shell("report m birds.csv")
    birds.assign(species="Emperor").to_csv("new.csv", index=False)
    assert "'Emperor'" in shell.error("apply m new.csv -o out.csv")
    assert "'colour'" in shell.error(f"{command} --categories colour")


@pytest.fixture
def sea(shell, rng):
    coords = {"time": pd.date_range("2020", periods=40), "lat": [50, 40, 30], "lon": [0, 5, 10, 15]}
    values = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 12)) + 280
    return xr.DataArray(values.reshape(40, 3, 4), coords, name="sst", attrs={"units": "K"})


def test_netcdf_in_gives_netcdf_out(shell, sea):
    sea.to_netcdf("sea.nc", engine="h5netcdf")
    sea[:, ::-1].to_netcdf("flipped.nc", engine="h5netcdf")
    shell("fit autoencoder sea.nc --rank 2 -o m")
    shell("apply m flipped.nc -o out.nc --std bars.nc")
    out, bars = (xr.load_dataarray(name, engine="h5netcdf") for name in ("out.nc", "bars.nc"))
    xr.testing.assert_allclose(out, sea)
    assert (out.name, out.attrs["units"]) == ("sst", "K")
    assert bars.coords.equals(sea.coords)


def test_rows_that_were_passed_over_are_named(shell, pairs):
    table = pd.DataFrame(pairs[0], [f"s{row}" for row in range(90)], list("abcdef"))
    table.loc["Total"] = table.sum()
    Path("x.csv").write_text("# Run 7\n" + table.to_csv())
    (line,) = (line for line in shell("stats x.csv -o s").splitlines() if "Passed over" in line)
    assert "row 93" in line


def test_land_needs_no_option(shell, sea):
    (sea := sea.where((sea.lat > 30) | (sea.lon > 5))).to_netcdf("sea.nc", engine="h5netcdf")
    shell("fit autoencoder sea.nc --rank 2 -o m")
    shell("apply m sea.nc -o out.nc --std bars.nc --novelty novelty.csv")
    xr.testing.assert_allclose(xr.load_dataarray("out.nc", engine="h5netcdf"), sea)


@pytest.fixture
def holed(birds):
    holed = birds.copy()
    holed.loc[[3, 9], "bill"] = holed.loc[[5], "wing"] = float("nan")
    holed.to_csv("holed.csv", index=False)
    return holed


def test_the_advice_on_gaps_works_when_followed(shell, holed):
    command = "fit regression holed.csv mass -o m"
    assert "--missing fill" in shell.error(command)
    assert re.search(r"[Ff]illed\D+3\b", shell(f"{command} --missing fill"))
    shell("apply m holed.csv -o out.csv --std bars.csv")
    inputs = holed[["bill", "wing"]]
    model = rankmap.ReducedRankRegression(missing="fill").fit(inputs, holed[["mass"]])
    for name, expected in zip(("out", "bars"), model.predict(inputs, return_std=True), strict=True):
        assert_allclose(pd.read_csv(f"{name}.csv")["mass"], expected["mass"])

    shell("fit regression birds.csv mass -o whole")
    assert "--missing fill" in shell.error("apply whole holed.csv -o out.csv")
    assert "--missing fill" in shell.error("apply whole birds.csv --impute -o out.csv")
    assert "fit with --missing fill" in shell.error("stats holed.csv -o s")


def test_a_table_is_completed(shell, birds, holed):
    gentoo = birds.index[birds["species"] == "Gentoo"][-1]
    holed.loc[gentoo, "species"] = float("nan")
    holed.to_csv("holed.csv", index=False)
    holed.assign(year=2024).iloc[:, ::-1].to_csv("new.csv", index=False)
    shell("fit autoencoder holed.csv --missing fill --categories species -o m")
    shell("apply m new.csv --impute -o out.csv --std bars.csv")
    out = pd.read_csv("out.csv")
    assert set(out) == {*birds, "year"}
    pd.testing.assert_frame_equal(out[holed.columns].mask(holed.isna()), holed)
    assert out.loc[gentoo, "species"] == "Gentoo"
    assert_allclose(out["bill"], birds["bill"], atol=0.5)
    assert (pd.read_csv("bars.csv")["bill"] > 0).equals(holed["bill"].isna())
