"""Telling rankmap's own files from data, and checking outputs before any work is done."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from rankmap._io import container, formats
from rankmap._io.atomic import require_writable
from rankmap._io.guard import first_input
from rankmap._io.read import exists, locate
from rankmap._models import LowRankMap, model_in
from rankmap._models.moments import Moments

if TYPE_CHECKING:
    from rankmap._models.local_model import LocalModel

Name = str | Path

# It logs the damage that our own error names, and Python would print that too.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_saved(name: Name) -> bool:
    """Return whether ``name`` is a model or statistics file, as opposed to data."""
    path = Path(name)
    if not path.is_file() or formats.kind_of(path) is not None:
        return False
    with path.open("rb") as file:  # safetensors starts with eight bytes of length, then JSON.
        return path.suffix == ".safetensors" or file.read(9)[8:] == b"{"


def load_saved(name: Name) -> LowRankMap | LocalModel | Moments:
    if Path(name).exists() and formats.kind_of(Path(name)) is not None:
        raise ValueError(
            f"{name} is data, where a model or statistics file belongs. Check the order of the "
            "arguments."
        )
    header, arrays = container.read(name)
    parse = Moments._in_file if header.get("content") == "moments" else model_in
    return parse(name, header, arrays)


def load_model(name: Name) -> LowRankMap | LocalModel:
    if isinstance(saved := load_saved(name), Moments):
        raise ValueError(f"{name} holds statistics, not a model. Make one with 'rankmap fit'.")
    return saved


def load_statistics(name: Name) -> Moments:
    if not isinstance(saved := load_saved(name), Moments):
        raise ValueError(f"{name} holds a model, not statistics. Make them with 'rankmap stats'.")
    return saved


def require_apart(outputs: Iterable[Name | None], inputs: Iterable[Name | None]) -> None:
    """Refuse outputs that would overwrite an input or one another, or cannot be written."""
    named = (str(name) for name in inputs if name is not None)
    # Some names are of columns, and a missing file is reported when it is opened.
    read = [path for name in named if exists(name) for path in locate(name)[0]]
    written: list[Path] = []
    for path in (Path(name).expanduser() for name in outputs if name is not None):
        require_writable(path)
        if first_input([path], read) is not None:
            raise ValueError(f"cannot write {path}: it is also an input. Choose another name.")
        if path.resolve() in written:
            raise ValueError(f"cannot write two results to {path}. Give each its own name.")
        written.append(path.resolve())


def require_savable(output: Path, inputs: Iterable[Name | None]) -> None:
    """Refuse a name for a model or statistics file that belongs to something else."""
    require_apart([output], inputs)
    if formats.kind_of(output) is not None:
        taken_for = "a folder" if output.is_dir() else f"a {output.suffix} data file"
        raise ValueError(
            f"cannot write {output}: that is the name of {taken_for}. Name a .safetensors file."
        )
