"""One module per format, imported only when it is used.

Each has ``read(path, key, samples_last) -> Dataset`` and ``write(path, output)``.
"""

from __future__ import annotations

from importlib import import_module
from pathlib import Path
from types import ModuleType

from rankmap._io.errors import Refusal

_FORMATS = {
    "npy": ".npy",
    "npz": ".npz",
    "matlab": ".mat",
    "hdf5": ".h5 .hdf5 .hdf",
    "zarr": ".zarr",
    "market": ".mtx",
    "delimited": ".csv .tsv .txt .dat",
    "parquet": ".parquet .pq",
    "excel": ".xlsx .xlsm .xlsb .xls .ods",
    "picture": ".png .jpg .jpeg .bmp",
    "tiff": ".tif .tiff",
}
SUFFIXES = {suffix: kind for kind, suffixes in _FORMATS.items() for suffix in suffixes.split()}
READ_ONLY = {".mtx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PICKLES = {".pkl", ".pickle", ".joblib", ".pt", ".pth"}


def kind_of(path: Path) -> str | None:
    """Return the name of the module that reads ``path``, if there is one."""
    if path.is_dir():
        is_zarr = any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
        return "zarr" if is_zarr else "folder"
    return SUFFIXES.get(_suffix(path))


def _suffix(path: Path) -> str:
    return ".mtx" if path.name.lower().endswith(".mtx.gz") else path.suffix.lower()


def module_for(kind: str | None, path: Path) -> ModuleType:
    """Import the module of a format."""
    if kind is not None:
        return import_module(f"{__name__}.{kind}")
    if _suffix(path) in _PICKLES:
        raise Refusal("pickles are never opened, as they can run code. Save it with numpy.save.")
    raise Refusal(f"its name gives no known format. These are: {', '.join(SUFFIXES)}.")


def is_image(path: Path) -> bool:
    return SUFFIXES.get(_suffix(path)) in ("picture", "tiff") and not path.is_dir()


def is_visible(relative: Path) -> bool:
    return not any(part.startswith(".") and part != ".." for part in relative.parts)
