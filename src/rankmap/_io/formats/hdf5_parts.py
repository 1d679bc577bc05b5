"""What an HDF5 dataset needs beside its own file: other files, and compression plugins.

HDF5 gives the fill value, and no error, for any part of a virtual dataset that it cannot find.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import h5py

from rankmap._io.errors import Refusal


def open_file(path: Path | str) -> Any:
    try:
        return h5py.File(path, "r")
    except OSError as error:
        if any(sign in str(error) for sign in ("unable to lock", "already open for write")):
            raise Refusal(
                "it is locked, as by a program that is writing it. Close it there, or read a copy. "
                "On a file system without locks, set HDF5_USE_FILE_LOCKING=FALSE."
            ) from None
        raise


def require_plugins(array: Any) -> None:
    settings = array.id.get_create_plist()
    for code, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            with suppress(ImportError):
                import_module("hdf5plugin")  # Importing it registers the usual ones.
        if not h5py.h5z.filter_avail(code):
            raise Refusal(
                f"it is compressed by the HDF5 plugin {name.decode().partition(';')[0] or code}. "
                "Run: pip install hdf5plugin, or name the plugin's folder in HDF5_PLUGIN_PATH."
            )


def require_parts(array: Any) -> None:
    """Refuse a virtual dataset if any that it is made of is absent, short or unreadable."""
    require_plugins(array)
    for part in _fixed_parts(array):
        absent = Refusal(
            f"it is incomplete: its part {part.file_name}:{part.dset_name} is missing or short. "
            "Put that file back beside it."
        )
        if (path := _find(part.file_name, array.file)) is None:
            raise absent
        with open_file(path) as file:
            source = file.get(part.dset_name)
            if not isinstance(source, h5py.Dataset) or not _fills(source, part):
                raise absent
            require_parts(source)


def has_gaps(array: Any) -> bool:
    """Say whether a dataset is virtual, and its parts leave some of it uncovered."""
    parts = _fixed_parts(array)
    if not array.is_virtual or len(parts) < len(array.virtual_sources()):
        return False
    return sum(part.vspace.get_select_npoints() for part in parts) < array.size


def _fixed_parts(array: Any) -> list[Any]:
    """Return the parts of a virtual dataset, but for those that reach as far as their files do."""
    parts = array.virtual_sources() if array.is_virtual else []
    return [part for part in parts if not _is_endless(part.vspace)]


def _is_endless(space: Any) -> bool:
    is_regular = space.get_select_type() == h5py.h5s.SEL_HYPERSLABS and space.is_regular_hyperslab()
    return is_regular and any(h5py.h5s.UNLIMITED in each for each in space.get_regular_hyperslab())


def _fills(source: Any, part: Any) -> bool:
    if part.src_space.get_select_type() == h5py.h5s.SEL_ALL:
        return source.size >= part.vspace.get_select_npoints()
    _, last = part.src_space.get_select_bounds()
    return all(index < length for index, length in zip(last, source.shape, strict=False))


def _find(name: str, file: Any) -> Path | None:
    """Return the file that ``file`` names, looking where HDF5 does."""
    own = Path(file.filename)
    if name == ".":
        return own
    prefixes = (os.environ.get(f"HDF5_{kind}_PREFIX", "") for kind in ("VDS", "EXT"))
    listed = [folder for prefix in prefixes for folder in prefix.split(os.pathsep) if folder]
    folders = [*map(Path, listed), own.parent, Path(), own.resolve().parent]
    given = Path(name)
    relative = given.name if given.is_absolute() else given
    places = [given] * given.is_absolute() + [folder / relative for folder in folders]
    return next(filter(Path.is_file, places), None)


def linked_files(path: Path) -> Iterator[Path]:
    """Yield the files that links, virtual datasets and external storage lead to, at any remove."""
    seen, coming = {path.resolve()}, [path]
    while coming:
        with suppress(OSError), h5py.File(coming.pop(), "r") as file:  # Some are not HDF5.
            for found in filter(None, (_find(name, file) for name in _names_in(file))):
                if found.resolve() not in seen:
                    seen.add(found.resolve())
                    coming.append(found)
                    yield found


def _names_in(file: Any) -> set[str]:
    links: dict[str, Any] = {}
    file.visititems_links(links.__setitem__)
    names = {link.filename for link in links.values() if isinstance(link, h5py.ExternalLink)}
    nodes = (file[name] for name, link in links.items() if isinstance(link, h5py.HardLink))
    for array in (node for node in nodes if isinstance(node, h5py.Dataset)):
        names.update(name for name, _, _ in array.external or ())
        if array.is_virtual:
            names.update(part.file_name for part in array.virtual_sources())
    return names
