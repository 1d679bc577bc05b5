"""Writing samples in the format that the output's name asks for."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._io import formats
from rankmap._io.atomic import replacing
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal, needing_libraries
from rankmap._io.formats.pixels import image_shape
from rankmap._io.output import Output


def write_data(
    path: str | os.PathLike[str],
    blocks: Iterable[Any],
    *,
    shape: Sequence[int],
    dtype: Any,
    columns: Sequence[str] | None = None,
    like: Dataset | None = None,
    samples_last: bool = False,
) -> None:
    """Write blocks of samples to ``path``, completely or not at all.

    Parameters
    ----------
    path : str or path
        Its suffix picks the format. With no suffix, or a final slash, it is a folder of images.
    blocks : iterable of arrays
        Runs of consecutive samples, flat or shaped. None is asked for until the output is known
        to be possible.
    shape, dtype
        Those of the whole, samples first. PNG, JPEG and folders keep the bit depth of ``like``.
    columns : sequence of str, optional
        The names of a sample's entries, for tables.
    like : Dataset, optional
        The input, whose row labels and file names go to the output. It is never overwritten.
    samples_last : bool, default False
        Whether to store samples along the last axis. Images are not affected.
    """
    target = Path(path).expanduser()
    names = None if columns is None else tuple(map(str, columns))
    output = Output(blocks, tuple(map(int, shape)), np.dtype(dtype), names, like, samples_last)
    kind = require_format(path, output.shape)
    with _naming(target):
        _check(target, output)
        writer = formats.module_for(kind, target)
        if kind in ("folder", "zarr"):
            writer.write(target, output)  # Folders have their own rules for what to replace.
        else:
            with replacing(target) as scratch:
                writer.write(scratch, output)


def require_format(path: str | os.PathLike[str], shape: tuple[int, ...]) -> str:
    """Return the format that an output's name asks for, or refuse it for data of ``shape``."""
    target = Path(path).expanduser()
    kind = formats.SUFFIXES.get(target.suffix.lower())
    if kind is None and (not target.suffix or target.is_dir() or os.fspath(path)[-1] in "/\\"):
        kind = "folder"
    if kind is None or target.suffix.lower() in formats.READ_ONLY:
        writable = ", ".join(sorted(formats.SUFFIXES.keys() - formats.READ_ONLY))
        raise ValueError(
            f"cannot write {target}: end its name with one of {writable}, or with / for a folder "
            "of images."
        )
    if target.is_dir() and kind not in ("folder", "zarr"):
        raise ValueError(f"cannot write {target}: a folder has that name. Choose another.")
    if kind in ("folder", "picture", "tiff"):
        with _naming(target):
            image_shape(shape)
    return kind


@contextmanager
def _naming(target: Path) -> Iterator[None]:
    try:
        with needing_libraries(f"writing {target}"):
            yield
    except Refusal as error:
        raise ValueError(f"cannot write {target}: {error}") from None


def _check(target: Path, output: Output) -> None:
    if output.columns is not None and len(output.columns) != math.prod(output.shape[1:]):
        raise Refusal(f"{len(output.columns)} column names do not fit the shape {output.shape}.")
    if (like := output.like) is None:
        return
    if len(like) != output.shape[0]:
        raise Refusal(f"it has {output.shape[0]} samples, but {like.source} has {len(like)}.")
    if like.path is not None and target.exists():
        inputs = [like.path, *(like.path / name for name in like.files or ())]
        if any(path.exists() and target.samefile(path) for path in inputs):
            raise Refusal("that would overwrite the input. Choose another name.")
