"""Keeping outputs off the inputs, by whatever names and links either is reached."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rankmap._io import formats
from rankmap._io.atomic import files_under


def first_input(outputs: Iterable[Path], inputs: Iterable[Path]) -> Path | None:
    """Return the first of ``outputs`` that is, or is a store that holds, a file of ``inputs``."""
    at_risk = {
        identity: output
        for output in outputs
        for file in _parts(output)
        if (identity := _identity(file)) is not None
    }
    sources = (file for path in inputs for file in _sources(path)) if at_risk else ()
    return next((at_risk[key] for key in map(_identity, sources) if key in at_risk), None)


def _identity(path: Path) -> object:
    try:
        status = path.stat()
    except OSError:
        return None
    # Some network file systems number no files.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _parts(path: Path) -> Iterator[Path]:
    """Yield a path, and the files in it if it is a Zarr store."""
    yield path
    if formats.is_zarr(path):
        yield from (path / name for name in files_under(path))


def _sources(path: Path) -> Iterator[Path]:
    """Yield everything that reading ``path`` may open."""
    yield from _parts(path)
    kind = formats.kind_of(path)
    if kind == "folder":
        yield from (path / name for name in formats.images_in(path))
    elif kind == "parquet":
        yield from formats.parquet_in(path)
    elif kind in ("hdf5", "netcdf", "tiff"):
        with suppress(Exception):  # A file that cannot be opened is reported when it is read.
            yield from formats.module_named(kind).linked_files(path)
