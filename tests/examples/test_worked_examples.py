"""The scripts on tomography, calibration, a surrogate and the modes of a field."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from sklearn.decomposition import PCA

import rankmap


def table(text, title):
    """Return the rows of a Markdown table, by their first cell."""
    lines = text.split(f"## {title}")[1].split("\n\n")[1].splitlines()[2:]
    return {name: cells for name, *cells in (line.strip("| ").split(" | ") for line in lines)}


def test_tomography(example, tmp_path):
    example("tomography").main(["-o", str(tmp_path), "--pairs", "100"])
    text = (tmp_path / "tables.md").read_text("utf-8")
    spectra, tests = table(text, "Example 4.6"), table(text, "Tests 1 and 2")
    for count in (49, 91):
        name = f"{count} functions, quadrature"
        assert spectra[name][0] == f"{count} of {count}"
        assert float(spectra[name][-1]) < 1e-10
        assert float(tests[name][0]) < 1e-10
        assert float(tests[name][1]) < 0.02
    few, more = (tests[name] for name in tests if "phantoms" in name)
    assert float(more[0]) < 0.75 * float(few[0])
    assert len(list(tmp_path.glob("*.png"))) == 9


def test_calibration(example, tmp_path):
    results = example("calibration").main(["-o", str(tmp_path)])
    assert results["rank chosen"] == 4  # The number of pigments.
    # The spectrometer's own noise is 0.02, which no map can predict.
    assert 0.02 < results["RMS error"] < results["RMS error of plain least squares"]
    assert 0.92 < results["share within two error bars"] < 0.98
    assert results["novelty with an impurity"] > 5 * results["novelty of usual samples"]

    sensor, reference = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("sensor", "reference"))
    saved = rankmap.load(tmp_path / "model.safetensors").evaluate(sensor, reference)
    assert (saved.error / saved.size) ** 0.5 == pytest.approx(results["RMS error"])
    assert (tmp_path / "error-bars.png").exists()


def test_surrogate(example, tmp_path):
    results = example("surrogate").main(["-o", str(tmp_path)])
    assert results["relative error after one jump"] < 1e-3
    assert results["relative error after 12 jumps"] < 1e-4
    # Dye is conserved, so the true jump has an eigenvalue of one and none larger.
    assert results["largest growth per jump"] == pytest.approx(1, abs=1e-5)
    assert (tmp_path / "forecast.png").exists()


def test_sea_modes(example, tmp_path, monkeypatch, rng, capsys):
    coords = {"time": pd.date_range("2000", periods=30), "lat": [5.0, 0.0], "lon": np.arange(6)}
    is_sea = np.arange(12).reshape(2, 6) % 5 > 0
    field = xr.DataArray(rng.normal(290, 1, (30, 2, 6)), coords, name="sst").where(is_sea)
    field.to_netcdf(tmp_path / "sst.nc")
    monkeypatch.setattr("sys.argv", ["", str(tmp_path / "sst.nc"), str(tmp_path / "modes.nc")])
    example("sea_modes")

    result, pca = xr.load_dataset(tmp_path / "modes.nc"), PCA(3).fit(field.values[:, is_sea])
    assert result.reconstruction.coords.equals(field.coords)
    assert (result.modes.notnull() == is_sea).all()
    assert (result.reconstruction.notnull() == is_sea).all()
    assert np.allclose(abs(result.modes.values[:, is_sea]), abs(pca.components_))
    assert np.allclose(result.amplitudes.var("time", ddof=1), pca.explained_variance_)
    assert f"{pca.explained_variance_ratio_.sum():.1%}" in capsys.readouterr().out
