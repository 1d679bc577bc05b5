"""One module per format, imported only when it is used.

Each has ``read(path, key, samples_last) -> Dataset`` and ``write(path, output)``.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

from rankmap._io.errors import Refusal

_FORMATS = {
    "npy": ".npy",
    "npz": ".npz",
    "matlab": ".mat",
    "hdf5": ".h5 .hdf5 .hdf",
    "netcdf": ".nc .nc4 .cdf",
    "zarr": ".zarr",
    "market": ".mtx .mtx.gz",
    "delimited": ".csv .tsv .txt .dat .dpt .csv.gz .tsv.gz .txt.gz .dat.gz",
    "parquet": ".parquet .pq",
    "excel": ".xlsx .xlsm .xlsb .xls .ods",
    "picture": ".png .jpg .jpeg .bmp",
    "tiff": ".tif .tiff",
}
SUFFIXES = {suffix: kind for kind, suffixes in _FORMATS.items() for suffix in suffixes.split()}
READ_ONLY = {".mtx", ".dpt", ".xlsm", ".xlsb", ".xls", ".ods"}
READ_ONLY |= {suffix for suffix in SUFFIXES if suffix.endswith(".gz")}
_IMAGES = tuple(suffix for suffix, kind in SUFFIXES.items() if kind in ("picture", "tiff"))
_PICKLES = {".pkl", ".pickle", ".joblib", ".pt", ".pth"}


def kind_of(path: Path) -> str | None:
    """Return the name of the module that reads ``path``, if there is one."""
    if not path.is_dir():
        return SUFFIXES.get(_suffix(path))
    if is_zarr(path):
        return "zarr"
    return "folder" if images_in(path) or not any(parquet_in(path)) else "parquet"


def is_zarr(path: Path) -> bool:
    marks = (path / name for name in ("zarr.json", ".zarray", ".zgroup"))
    return path.is_dir() and any(map(Path.exists, marks))


def parquet_in(folder: Path) -> Iterator[Path]:
    return (file for file in folder.rglob("*") if SUFFIXES.get(_suffix(file)) == "parquet")


def kind_to_write(path: str | os.PathLike[str]) -> str:
    """Return the name of the module that writes what an output's name asks for."""
    target = Path(path).expanduser()
    kind = SUFFIXES.get(suffix := _suffix(target))
    if kind is None and (not suffix or target.is_dir() or os.fspath(path)[-1] in "/\\"):
        kind = "folder"
    if kind is None or suffix in READ_ONLY:
        raise ValueError(
            f"cannot write {target}: end its name with one of "
            f"{', '.join(sorted(SUFFIXES.keys() - READ_ONLY))}, or with / for a folder of images."
        )
    if target.is_dir() and kind not in ("folder", "zarr"):
        raise ValueError(f"cannot write {target}: a folder has that name. Choose another.")
    return kind


def _suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    return Path(path.stem).suffix.lower() + suffix if suffix == ".gz" else suffix


def module_named(kind: str) -> ModuleType:
    return import_module(f"{__name__}.{kind}")


def module_for(kind: str | None, path: Path) -> ModuleType:
    """Import the module of a format."""
    if kind is not None:
        return module_named(kind)
    if _suffix(path) in _PICKLES:
        raise Refusal("pickles are never opened, as they can run code. Save it with numpy.save.")
    raise Refusal(f"its name gives no known format. These are: {', '.join(SUFFIXES)}.")


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(_IMAGES) and not path.is_dir()


def images_in(folder: Path) -> list[str]:
    """Return the names of a folder's visible images."""
    with os.scandir(folder) as entries:
        files = [entry.name for entry in entries if not entry.is_dir()]
    return [name for name in files if name.lower().endswith(_IMAGES) and name[0] != "."]


def is_visible(relative: Path) -> bool:
    return not any(part.startswith(".") and part != ".." for part in relative.parts)
