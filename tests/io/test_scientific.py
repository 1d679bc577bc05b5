"""Scientific files mean what their own libraries say, and incomplete ones are refused."""

import gzip
import pickle
import subprocess
import sys

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

import rankmap
from rankmap._io.read import open_data
from rankmap._io.write import write_data


@pytest.fixture
def sea(rng):
    """Monthly temperatures, with land."""
    values = np.round(280 + 5 * rng.normal(size=(6, 3, 4)), 3)
    values[:, 0, 1] = np.nan
    coordinates = {
        "time": pd.date_range("2001-01-01", periods=6, freq="MS"),
        "lat": ("lat", [10.0, 0.0, -10.0], {"units": "degrees_north"}),
        "lon": [0.0, 90.0, 180.0, 270.0],
        "area": (("lat", "lon"), rng.uniform(size=(3, 4))),
        "depth": 5.0,
    }
    return xr.DataArray(values, coordinates, ("time", "lat", "lon"), "sst", {"units": "K"})


PACKED = {"dtype": "i2", "scale_factor": 0.001, "add_offset": 280.0, "_FillValue": -32768}
SAVERS = {
    "4.nc": lambda x, path, **how: x.to_netcdf(path, engine="netcdf4", **how),
    "3.nc": lambda x, path, **how: x.to_netcdf(path, format="NETCDF3_64BIT", **how),
    "5.nc": lambda x, path, **how: x.to_netcdf(
        path, format="NETCDF3_64BIT_DATA", engine="netcdf4", **how
    ),
    "x.h5": lambda x, path, **how: x.drop_vars("area").to_netcdf(path, engine="h5netcdf", **how),
    "2.zarr": lambda x, path, **how: x.to_zarr(path, zarr_format=2, **how),
    "3.zarr": lambda x, path, **how: x.to_zarr(path, zarr_format=3, consolidated=False, **how),
}


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize(
    "coding", [PACKED, {"_FillValue": -999.0}, {}], ids=["packed", "fill", "nan"]
)
def test_packing_is_undone_and_land_is_nan(tmp_path, sea, name, coding):
    SAVERS[name](sea, path := tmp_path / name, encoding={"sst": coding})
    read = rankmap.read(path)
    assert_allclose(read, sea, rtol=1e-12)
    if name != "x.h5":
        xr.testing.assert_identical(read, sea.copy(data=read.values))
    values = pickle.loads(pickle.dumps(open_data(path, samples_last=True).values))
    assert_allclose(values[1:3], sea.values.transpose(2, 0, 1)[1:3], rtol=1e-12)
    if name.endswith("zarr"):
        assert_allclose(rankmap.read(path / "sst"), sea, rtol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("f4", {}),
        ("i2", {"scale_factor": 0.5}),
        ("i2", {"scale_factor": np.int16(1000)}),
        ("f4", {"missing_value": np.float32([7, 9])}),
        ("i4", {"_FillValue": 7, "missing_value": np.int32(9)}),
        ("i2", {"add_offset": 100.0, "valid_range": np.int16([0, 8])}),
        ("f8", {"valid_min": 0.0}),
        ("i1", {"_Unsigned": "true", "_FillValue": -127, "valid_max": np.int8(-20)}),
    ],
)
def test_what_netcdf_masks_is_missing(tmp_path, dtype, attributes):
    attributes = dict(attributes)
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        file.createDimension("t", 3), file.createDimension("x", 5)
        x = file.createVariable(
            "x_", dtype, ("t", "x"), fill_value=attributes.pop("_FillValue", None)
        )
        x[:2] = [[-100, -3, 7, 9, 120], [1, 2, 3, 4, 5]]  # The last step is never written.
        x.setncatts(attributes)
    with netCDF4.Dataset(tmp_path / "x.nc") as file:
        expected = file["x_"][:].astype(float).filled(np.nan)
    if attributes.get("scale_factor") == 1000:  # netCDF4 overflows.
        expected[0] = [-100e3, -3e3, 7e3, 9e3, 120e3]
    assert np.isnan(expected[2]).all()
    assert_array_equal(rankmap.read(tmp_path / "x.nc"), expected)


@pytest.mark.parametrize("name", ["x.h5", "x.zarr"])
def test_attributes_that_were_set_by_hand(tmp_path, name):
    stored, path = np.int16([[126, 0], [-1, -2]]), tmp_path / name
    about = {"scale_factor": 0.001, "add_offset": 280, "_FillValue": -1, "missing_value": "-2"}
    if name == "x.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=stored).attrs.update(about)
    else:
        zarr.create_array(path, data=stored, attributes=about, zarr_format=2)
    assert_allclose(rankmap.read(path), [[280.126, 280], [np.nan, np.nan]], rtol=1e-14)


def test_variables_are_chosen_by_key_and_bounds_are_not_among_them(tmp_path, sea):
    path = tmp_path / "x.nc"
    sea.to_dataset().assign(anomaly=sea - 280).to_netcdf(path)
    (2 * sea).to_netcdf(path, mode="a", group="run")
    with pytest.raises(
        ValueError, match=r"KEY: sst \(6×3×4\), anomaly \(6×3×4\), run/sst \(6×3×4\)\."
    ):
        rankmap.read(path)
    assert_array_equal(rankmap.read(f"{path}:run/sst"), 2 * sea)
    assert_array_equal(rankmap.read(f"{path}:area"), sea.area)


@pytest.mark.parametrize("name", ["3.nc", "4.nc", "5.nc"])
def test_truncated_netcdf_is_refused(tmp_path, rng, name):
    SAVERS[name](xr.DataArray(rng.normal(size=(200, 20)), name="x"), path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ValueError, match=f"{name}.*copy it again"):
        open_data(path)


@pytest.mark.parametrize(
    "times",
    [
        {"units": "hours since 1900-01-01"},
        {"units": "days since 0001-01-01", "calendar": "360_day"},
        {"units": "months since 1960-01-01"},
    ],
)
@pytest.mark.parametrize("samples_last", [False, True])
def test_netcdf_in_gives_netcdf_out(tmp_path, sea, times, samples_last):
    file = sea.assign_coords(time=("time", 30.5 + np.arange(6.0), times)).to_dataset()
    file["lat_bnds"] = ("lat", "side"), np.add.outer(sea.lat.values, [5, -5])
    file["crs"] = (), np.int32(0), {"grid_mapping_name": "latitude_longitude"}
    file.lat.attrs["bounds"], file.sst.attrs["grid_mapping"] = "lat_bnds", "crs"
    file = file.assign_attrs(title="Sea").transpose(*(..., "time")[:: 1 if samples_last else -1])
    file.to_netcdf(tmp_path / "in.nc", encoding={"sst": PACKED})
    data = open_data(tmp_path / "in.nc", samples_last=samples_last)
    blocks = (data.values[row : row + 4] + 100 for row in (0, 4))
    how = {"shape": sea.shape, "dtype": float, "like": data, "samples_last": samples_last}
    write_data(tmp_path / "out.nc", blocks, **how)
    opening = {"decode_times": "months" not in times["units"], "engine": "netcdf4"}
    before, after = (xr.load_dataset(tmp_path / name, **opening) for name in ("in.nc", "out.nc"))
    before.sst.values += 100
    xr.testing.assert_identical(after, before)


def test_results_on_another_grid_keep_the_times(tmp_path, sea):
    sea.to_netcdf(tmp_path / "in.nc")
    how = {"dtype": float, "like": open_data(tmp_path / "in.nc")}
    rain = xr.DataArray([0, 0], {"town": ["Ayr", "Ely"]}, "town", "rain", {"units": "mm"})
    write_data(tmp_path / "rain.nc", [np.ones((6, 2))], shape=(6, 2), field=rain, **how)
    expected = (rain + 1.0).expand_dims(time=sea.time.values).assign_attrs(units="mm")
    xr.testing.assert_identical(xr.load_dataarray(tmp_path / "rain.nc"), expected)
    write_data(tmp_path / "one.nc", [np.ones(6)], shape=(6,), columns=["novelty"], **how)
    expected = xr.DataArray(np.ones(6), {"time": sea.time.values}, "time", "novelty")
    xr.testing.assert_identical(xr.load_dataarray(tmp_path / "one.nc"), expected)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
@pytest.mark.parametrize("version", [2, 3])
def test_rows_appended_after_consolidation_are_read(tmp_path, version):
    path = tmp_path / "x.zarr"
    array = zarr.open_group(path, zarr_format=version).create_array("run/x", data=np.ones((6, 2)))
    for group in ("run", None):
        zarr.consolidate_metadata(path, group)
    array.append(np.ones((6, 2)))
    assert rankmap.read(path).shape == (12, 2)


def test_rows_appended_past_their_coordinates_are_read(tmp_path, sea):
    sea.reset_coords(drop=True).to_zarr(path := tmp_path / "x.zarr", zarr_format=2)
    zarr.open_array(path / "sst").append(sea.values)
    assert_array_equal(rankmap.read(path), np.concatenate([sea, sea]))


def test_a_value_at_its_limit_is_valid_and_a_remark_is_no_fill_value(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = np.float32([[0.1, 0.11]])
        file["x"].attrs.update(valid_max=0.1, missing_value="none")
    assert_array_equal(rankmap.read(tmp_path / "x.h5"), np.float32([[0.1, np.nan]]))


def save_part(path, rows, name="x"):
    with h5py.File(path, "w") as file:
        file[name] = np.ones((rows, 3))


def save_virtual(path, parts, rows=8, fill=None):
    layout = h5py.VirtualLayout((rows, 3), float)
    for number, part in enumerate(parts):
        layout[4 * number : 4 * number + 4] = h5py.VirtualSource(part, "x", (4, 3))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("x", layout, fill)
    return path


@pytest.mark.parametrize("fault", ["file", "dataset", "rows", "nested"])
def test_a_virtual_dataset_with_a_missing_part_is_refused(tmp_path, fault):
    save_part(tmp_path / "a.h5", 4), save_part(part := tmp_path / "b.h5", 4)
    path = save_virtual(tmp_path / "all.h5", ["a.h5", "b.h5"])
    assert_array_equal(rankmap.read(path), np.ones((8, 3)))
    part.unlink()
    if fault == "nested":
        save_virtual(part, ["gone.h5"], 4)
    elif fault != "file":
        save_part(part, *{"dataset": (4, "y"), "rows": (2,)}[fault])
    with pytest.raises(ValueError, match=r"incomplete: its part (b|gone)\.h5:x"):
        open_data(path)


def test_gaps_in_a_virtual_dataset_are_missing_or_refused(tmp_path):
    save_part(tmp_path / "a.h5", 4)
    with pytest.raises(ValueError, match="leave gaps"):
        open_data(save_virtual(tmp_path / "zero.h5", ["a.h5"]))
    read = rankmap.read(save_virtual(tmp_path / "fill.h5", ["a.h5"], fill=-1))
    assert_array_equal(read[:, 0], [1] * 4 + [np.nan] * 4)


def test_a_link_to_nothing_is_named(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = h5py.ExternalLink("gone.h5", "x")
    with pytest.raises(ValueError, match=r"link to gone\.h5"):
        open_data(f"{tmp_path}/x.h5:x")


def test_a_locked_file_is_called_locked(tmp_path, monkeypatch):
    monkeypatch.delenv("HDF5_USE_FILE_LOCKING", raising=False)
    save_part(path := tmp_path / "x.h5", 4)
    code = (
        "import h5py, sys; file = h5py.File(sys.argv[1], 'a'); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(ValueError, match=r"x\.h5: it is locked"):
            open_data(path)


def test_a_missing_plugin_is_named(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        how = {"chunks": (4, 3), "compression": 40123, "allow_unknown_filter": True}
        file.create_dataset("x", (4, 3), "f8", **how).id.write_direct_chunk((0, 0), b"packed")
    with pytest.raises(ValueError, match=r"x\.h5: .*plugin 40123.*pip install hdf5plugin"):
        open_data(tmp_path / "x.h5")


def matrix_market(path, layout, field, entry):
    sizes, place = ("1 1", "") if layout == "array" else ("1 1 1", "1 1 ")
    banner = f"%%MatrixMarket matrix {layout} {field} general\n% D-17, 2 runs\n"
    text = f"{banner}\n{sizes}\n{place}{entry}\n"
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


@pytest.mark.parametrize(("name", "layout"), [("x.mtx", "array"), ("x.mtx.gz", "coordinate")])
def test_matrix_market_numbers_are_read_whole_or_refused(tmp_path, name, layout):
    for entry in ("1.5D+02", "1.5d2", "15000E-2"):
        assert rankmap.read(matrix_market(tmp_path / name, layout, "real", entry))[0, 0] == 150
    faults = [
        ("real", "1,5"),
        ("real", "1.5+02"),
        ("real", "1.5Q2"),
        ("real", "1 5"),
        ("integer", "1.5"),
    ]
    for field, entry in faults:
        with pytest.raises(ValueError, match="numbers"):
            rankmap.read(matrix_market(tmp_path / name, layout, field, entry))
