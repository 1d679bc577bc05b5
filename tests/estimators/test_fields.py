"""Labelled fields are aligned by dimension and coordinate, and masked entries are missing."""

import pickle

import dask.array as da
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close
from sklearn.decomposition import PCA

import rankmap
from rankmap import Autoencoder, Moments

pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")


def temperatures():
    coords = {
        "time": pd.date_range("2020-01-01", periods=50),
        "lat": ("lat", [-0.1, 0.1, 0.3, 0.7], {"units": "degrees_north"}),
        "lon": np.arange(0, 40, 10),
    }
    values = np.random.default_rng(0).normal(size=(50, 4, 4)).cumsum(axis=1) + np.arange(4)
    attrs = {"units": "K", "history": "ncks /home/me/private.nc"}
    return xr.DataArray(values, coords, ("time", "lat", "lon"), "sst", attrs)


def reconstruction(field):
    rows = field.values.reshape(len(field), -1)
    pca = PCA(3).fit(rows)
    return field.copy(data=pca.inverse_transform(pca.transform(rows)).reshape(field.shape))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("fields") / "model"
    Autoencoder(rank=3).fit(temperatures()).save(path)
    assert b"private" not in path.read_bytes()
    return rankmap.load(path)


@given(
    dims=st.permutations(["time", "lat", "lon"]),
    lat=st.permutations(range(4)),
    lon=st.sampled_from([slice(None), slice(None, None, -1)]),
    dtype=st.sampled_from(["float32", "float64"]),
)
def test_a_field_is_aligned_however_it_is_laid_out(model, dims, lat, lon, dtype):
    field = temperatures()
    other = field.assign_coords(lat=field.lat.astype(dtype)).isel(lat=list(lat), lon=lon)
    result = model.predict(other.transpose(*dims))
    xr.testing.assert_allclose(result, reconstruction(field))
    assert (result.name, result.units, result.lat.units) == ("sst", "K", "degrees_north")


def test_a_larger_field_is_cut_to_the_grid_and_another_is_refused(model):
    field = temperatures()
    larger = field.reindex(lon=np.arange(-10, 60, 5)).expand_dims(depth=[5.0], axis=1)
    assert_close(model.predict(larger.to_dataset()), reconstruction(field))
    for other, message in [
        (field.assign_coords(lon=field.lon + 10), "no lon = '0'"),
        (field.assign_coords(lat=field.lat + 1e-3), "no lat = '-0.1'"),
        (field.rename(lat="y"), r"dimensions \('y', 'lon'\)"),
        (field[0], "one sample"),
        (xr.Dataset({"a": field, "b": field}), "Pick one variable"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(other)


def test_codes_modes_bars_and_scores_have_coordinates(model):
    field = temperatures().assign_coords(year=lambda field: field.time.dt.year)
    codes, modes = model.transform(field), model.modes
    assert (codes.dims, modes.dims) == (("time", "mode"), ("mode", "lat", "lon"))
    xr.testing.assert_allclose(codes.dot(modes) + field.mean("time"), reconstruction(field))
    xr.testing.assert_allclose(model.inverse_transform(codes[:, ::-1]), reconstruction(field))
    assert model.predict(field, return_std=True)[1].coords.equals(field.coords)
    assert model.novelty(field).coords.equals(field.time.coords)
    assert type(model.predict(field.values)) is np.ndarray


def test_a_map_of_plain_arrays_gives_a_field_its_own_labels():
    field = temperatures()
    result = Autoencoder(rank=3).fit(field.values).predict(field)
    xr.testing.assert_allclose(result, reconstruction(field))


def test_a_blur_keeps_the_grid():
    field, blur = temperatures(), rankmap.operators.GaussianBlur((4, 4), sigma=1.0, size=3)
    result = rankmap.ForwardMap(operator=blur).fit(field).predict(field[:, ::-1])
    xr.testing.assert_allclose(result, field.copy(data=blur.apply(field.values)))


def test_a_coordinate_and_column_names_stand_for_each_other():
    field = temperatures().isel(lon=0, drop=True)
    table, expected = field.to_pandas(), PCA(2).fit(field.values).transform(field.values)
    for fitted, given_ in (field, table.iloc[:, ::-1]), (table, field[:, ::-1]):
        assert_close(abs(Autoencoder(rank=2).fit(fitted).transform(given_)), abs(expected))


def test_fields_stay_lazy(model, tmp_path, monkeypatch):
    field = temperatures()
    lazy = field[:, ::-1].chunk(time=20, lat=2)
    result = Autoencoder(rank=3).fit(lazy).predict(field.chunk(time=7))
    assert result.chunks
    xr.testing.assert_allclose(result[:, ::-1], reconstruction(field))

    monkeypatch.setattr("rankmap._data.fields.ALWAYS_FITS", 0)
    field[:, ::-1].T.to_netcdf(tmp_path / "field.nc")
    with xr.open_dataarray(tmp_path / "field.nc") as stored:
        xr.testing.assert_allclose(model.predict(stored), reconstruction(field))


@pytest.mark.parametrize("form", ["stacked", "stations", "dates"])
def test_other_kinds_of_coordinate_survive_the_file(form, tmp_path):
    field = temperatures().stack(place=("lat", "lon"))
    if form != "stacked":
        marks = [f"buoy {n}" for n in range(16)]
        marks = pd.date_range("2000", periods=16, freq="h") if form == "dates" else marks
        field = field.drop_vars(["place", "lat", "lon"]).assign_coords(mark=("place", marks))
    Autoencoder(rank=3).fit(field).save(tmp_path / "model")
    result = rankmap.load(tmp_path / "model").predict(field.roll(place=5, roll_coords=True))
    xr.testing.assert_allclose(result, reconstruction(field))


def test_a_curved_grid_must_be_the_same():
    field = temperatures()
    curved = field.assign_coords(north=field.lat * field.lon).drop_vars(["lat", "lon"])
    model = pickle.loads(pickle.dumps(Autoencoder(rank=3).fit(curved)))
    xr.testing.assert_allclose(model.predict(curved.T), reconstruction(curved))
    with pytest.raises(ValueError, match="coordinate 'north'"):
        model.predict(curved[:, ::-1])


def test_streams_and_merges_are_aligned(tmp_path):
    field = temperatures()
    first, second = field[:20], field[20:, ::-1].transpose("time", "lon", "lat")
    Moments.from_samples(second).save(tmp_path / "second")
    merged = Moments.from_samples(first) + Moments.load(tmp_path / "second")
    stream = Autoencoder(rank=3).partial_fit(first).partial_fit(second.T)
    for model in stream, Autoencoder(rank=3).fit(merged):
        xr.testing.assert_allclose(model.predict(field), reconstruction(field))
    with pytest.raises(ValueError, match="lon"):
        merged + Moments.from_samples(first.assign_coords(lon=field.lon + 1))


def test_targets_and_weights_are_paired_by_time():
    field = temperatures()
    index, weights = field.mean(("lat", "lon")).rename("index"), field.time.dt.day
    model = rankmap.ReducedRankRegression(alpha=1.0)
    expected = model.fit(field.values, index.values, weights.values).predict(field.values)
    result = model.fit(field, index[::-1], weights.to_series()[::-1]).predict(field)
    xr.testing.assert_allclose(result, index.copy(data=expected))
    assert result.name == "index"


@pytest.mark.parametrize("step", [1, 2])
def test_observations_run_the_way_of_the_samples(step):
    field = temperatures()
    operator = rankmap.operators.Downsample((4, 4), step)
    observed = field.coarsen(lat=step, lon=step).mean().copy(data=operator.apply(field.values))
    model = rankmap.InverseMap(operator=operator, noise=0.1).fit(field)
    expected = field.copy(data=model.predict(observed.values))
    xr.testing.assert_allclose(model.predict(observed[:, ::-1].T), expected)


def test_noise_levels_in_a_field_are_aligned():
    field = temperatures()
    noise = field.std("time")
    expected = rankmap.Denoiser(noise=noise.values).fit(field.values)
    assert_close(rankmap.Denoiser(noise=noise[::-1].T).fit(field).coef_, expected.coef_)


@pytest.mark.parametrize("axis", [1, 3])
def test_an_axis_of_one_channel_is_taken(model, axis):
    images = temperatures().values
    assert_close(model.predict(np.expand_dims(images, axis)), model.predict(images))
    with_channel = Autoencoder(rank=3).fit(np.expand_dims(images, axis))
    assert_close(with_channel.predict(images).squeeze(axis), model.predict(images))
    with pytest.raises(ValueError, match="2×8"):
        model.predict(np.expand_dims(images.reshape(50, 2, 8), axis))


@pytest.fixture
def packed(tmp_path):
    """A variable of netCDF4 that stores hundredths in 16 bits."""
    with netCDF4.Dataset(tmp_path / "packed.nc", "w") as file:
        dims = [file.createDimension(*each) for each in temperatures().sizes.items()]
        variable = file.createVariable("sst", "i2", dims, fill_value=-999)
        variable.scale_factor, variable.add_offset = 0.01, 1.0
        variable[:] = temperatures().values
        yield variable


MASKED = {
    "netCDF4": lambda variable: variable,
    "masked array": lambda variable: variable[:],
    "masked integers": lambda variable: variable[:].astype(np.int8),
    "list": lambda variable: list(variable[:]),
    "Dask": lambda variable: da.from_array(variable[:].astype(np.int8), (20, 2, 4)),
    "Dask on netCDF4": lambda variable: da.from_array(variable, 20, lock=True, asarray=False),
}


@pytest.mark.parametrize("form", MASKED)
def test_masked_entries_are_missing(packed, form, model):
    values = MASKED[form](packed)
    plain = np.asarray(values[:], float)
    assert_close(Autoencoder(rank=3).fit(values).coef_, Autoencoder(rank=3).fit(plain).coef_)
    packed[33, 2, 1] = np.ma.masked
    for call in Autoencoder().fit, model.predict, model.evaluate:
        with pytest.raises(ValueError, match=r"NaN at sample 33, entry \(2, 1\)"):
            np.asarray(call(MASKED[form](packed)))


def test_operators_do_not_take_what_is_masked_for_numbers():
    kernel = np.ma.masked_equal([1, -999, 1], -999)
    with pytest.raises(ValueError, match="nan"):
        rankmap.operators.Convolution((5,), kernel)
    assert np.isnan(rankmap.operators.Downsample((3,), 1).apply(kernel)[1])


def test_a_local_map_pairs_fields_and_labels_its_results(rng):
    coords = {"time": np.arange(6), "y": np.arange(24), "x": np.arange(24)}
    clean = xr.DataArray(rng.normal(size=(6, 24, 24)).cumsum(axis=2), coords, name="height")
    noisy, turned = clean + rng.normal(size=clean.shape), clean[::-1, ::-1].T
    model = rankmap.LocalMap(patch=4, experts=1, stages=1).fit(noisy.values, clean.values)
    expected = noisy.copy(data=model.predict(noisy.values))
    xr.testing.assert_identical(model.predict(noisy), expected)
    assert model.score(noisy, turned) == model.score(noisy.values, clean.values)
