"""From a NetCDF field with land to its leading modes, and back: sea_modes.py FIELD.nc MODES.nc."""

import sys

import xarray as xr

import rankmap

field = xr.load_dataarray(sys.argv[1])  # Time comes first, and land is NaN.
model = rankmap.Autoencoder(rank=3).fit(field)
result = xr.Dataset({"modes": model.modes_, "amplitudes": model.transform(field)})
result["reconstruction"] = model.predict(field)
result.to_netcdf(sys.argv[2])
print(f"Three modes hold {model.score(field):.1%} of the variance.")
