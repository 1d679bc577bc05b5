"""Scientific, sparse and linked files, through the commands."""

import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xarray as xr
from numpy.testing import assert_allclose
from PIL import Image

import rankmap


@pytest.fixture
def ocean(shell, rng):
    """A file of temperatures of rank 2 about their mean, with all that such files carry."""
    values = 280 + np.tensordot(rng.normal(size=(30, 2)), rng.normal(size=(2, 4, 5)), 1)
    latitudes = np.array([30.0, 10, -10, -30])
    about = {"units": "K", "cell_methods": "time: mean", "grid_mapping": "crs"}
    variables = {
        "sst": (("time", "lat", "lon"), values, about),
        "lat_bnds": (("lat", "side"), np.add.outer(latitudes, [10, -10])),
        "crs": ((), 0, {"grid_mapping_name": "latitude_longitude"}),
    }
    coordinates = {
        "time": pd.date_range("2001-01-01", periods=30),
        "lat": ("lat", latitudes, {"units": "degrees_north", "bounds": "lat_bnds"}),
        "lon": np.arange(5.0),
    }
    (file := xr.Dataset(variables, coordinates, {"title": "Ocean"})).to_netcdf("ocean.nc")
    return file


def test_netcdf_in_gives_netcdf_out(shell, ocean):
    shell("fit autoencoder ocean.nc --rank 2 -o m")
    shell("apply m ocean.nc -o out.nc")
    out = xr.load_dataset("out.nc")
    assert_allclose(out.sst, ocean.sst)
    xr.testing.assert_identical(out, ocean.assign(sst=ocean.sst.copy(data=out.sst.values)))

    ocean.isel(lat=slice(None, None, -1)).to_netcdf("turned.nc")
    shell("apply m turned.nc -o out.nc")
    out = xr.load_dataset("out.nc")
    xr.testing.assert_allclose(out, ocean)
    assert (out.title, out.sst.units) == ("Ocean", "K")


def test_another_quantity_has_its_own_name_and_units(shell, ocean):
    (rain := (2 * ocean.sst).drop_attrs().assign_attrs(units="mm").rename("rain")).to_netcdf("y.nc")
    shell("fit regression ocean.nc y.nc --alpha 0 -o m")
    shell("apply m ocean.nc -o out.nc")
    out = xr.load_dataset("out.nc").rain
    xr.testing.assert_allclose(out, rain)
    assert out.attrs == {"units": "mm", "grid_mapping": "crs"}


def test_a_sparse_file_stays_sparse(shell, rng):
    x = scipy.sparse.random_array((100_000, 300), density=0.003, rng=rng, format="csr")
    scipy.sparse.save_npz("x.npz", x, compressed=False)
    np.save("y.npy", y := x @ rng.normal(size=(300, 2)))
    tracemalloc.start()
    shell("fit regression x.npz y.npy --alpha 0 -o m")
    shell("apply m x.npz -o out.npy")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(rankmap.read("out.npy"), y, atol=1e-9)
    assert peak < 8 * 100_000 * 300 / 2


def test_no_output_lands_on_an_input_behind_a_link(shell, pairs):
    with h5py.File("real.h5", "w") as real, h5py.File("link.h5", "w") as link:
        real["x"], link["x"] = pairs[0], h5py.ExternalLink("real.h5", "x")
    shell("fit regression link.h5:x y.npy -o m")
    assert "also an input" in shell.error("apply m link.h5:x -o out.npy --std real.h5")
    Path("model").symlink_to("y.npy")
    assert "also an input" in shell.error("fit regression x.npy y.npy -o model")


def test_a_fit_of_whole_images_names_the_cure_for_mixed_sizes(shell):
    Path("photos").mkdir()
    for size in (6, 7, 8):
        Image.new("L", (size, size), size).save(f"photos/{size}.png")
    assert "rankmap fit local" in shell.error("fit denoiser photos --noise 5 -o m")
