"""Turning whatever goes wrong with a data file into an error that names the file and the cure."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_OPTIONAL = {"h5py", "imagecodecs", "pandas", "pyarrow", "python_calamine", "tifffile"}
_OPTIONAL |= {"dask", "distributed", "torch", "xlsxwriter", "zarr"}
_OPTIONAL |= {"h5netcdf", "netCDF4", "xarray"}


class Refusal(ValueError):
    """What is wrong with a file's contents, and the cure. `reading` adds the file's name."""


@contextmanager
def needing_libraries(task: str) -> Iterator[None]:
    """Name the install command if ``task`` lacks an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in _OPTIONAL:
            raise
        package = "distributed" if library == "dask" else library.replace("_", "-")
        raise ImportError(f"{task} needs {package}. Run: pip install {package}") from error


@contextmanager
def reading(path: str | Path) -> Iterator[None]:
    """Report a failure to read ``path`` as a built-in error that names it."""
    try:
        with needing_libraries(f"reading {path}"):
            yield
    except Refusal as error:
        raise ValueError(f"cannot read {path}: {error}") from None
    except (ImportError, MemoryError, FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise ValueError(
            f"cannot read {path}: it is damaged, or not in the format that its name says "
            f"({error}). Save or copy it again."
        ) from error
