"""Folders and globs of images, one sample per file."""

from __future__ import annotations

import os
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._io import formats
from rankmap._io.atomic import filling
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal, describe, reading
from rankmap._io.formats import pixels
from rankmap._io.lazy import LazyArray
from rankmap._io.output import Output


def read(paths: list[Path], source: str) -> Dataset:
    """Open the images that ``paths`` lists, or those in the one folder that it names."""
    if paths[0].is_dir():
        visible = (path for path in paths[0].iterdir() if not path.name.startswith("."))
        paths = [path for path in visible if formats.is_image(path)]
    if not paths:
        raise ValueError(
            f"the folder {source} holds no PNG, JPEG, BMP or TIFF images. Name a file in it, "
            f"or reach into its subfolders with a glob such as '{Path(source, '**', '*.png')}'."
        )
    root = Path(os.path.commonpath({path.parent for path in paths}))
    names = tuple(sorted((path.relative_to(root).as_posix() for path in paths), key=natural))
    first = _load(root / names[0])
    fetch = partial(_fetch, root, names, first.shape, first.dtype)
    values = LazyArray((len(names), *first.shape), first.dtype, fetch)
    return Dataset(values, files=names, path=root)


def natural(name: str) -> tuple[list[Any], str]:
    """Return a key that sorts the numbers in names by value.

    >>> sorted(["img10.png", "IMG3.png", "img2.png"], key=natural)
    ['img2.png', 'IMG3.png', 'img10.png']
    """
    parts = re.split(r"(\d+)", name.rpartition(".")[0].casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _module_for(path: Path) -> Any:
    return formats.module_for(formats.SUFFIXES[path.suffix.lower()], path)


def _load(path: Path) -> np.ndarray:
    with reading(path):
        stack = _module_for(path).load(path)
        if len(stack) > 1:
            raise Refusal("it is a stack, but each file of a folder is one sample. Name it alone.")
    return stack[0]


def _fetch(
    root: Path,
    names: tuple[str, ...],
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    start: int,
    stop: int,
) -> np.ndarray:
    block = np.empty((stop - start, *shape), dtype)
    for row, name in enumerate(names[start:stop]):
        image = _load(root / name)
        if (image.shape, image.dtype) != (shape, dtype):
            raise ValueError(
                f"{root / name} is {describe(image.shape)} {image.dtype}, but {names[0]} is "
                f"{describe(shape)} {dtype}. Give all images the same size, colours and bit depth."
            )
        block[row] = image
    return block


def write(path: Path, output: Output) -> None:
    shape, dtype = pixels.image_shape(output.shape), pixels.bit_depth(output)
    if path.is_file():
        raise Refusal("a file has that name. Choose another for the folder.")
    names = output.like.files if output.like else None
    if names is None:
        suffix = ".png" if dtype in (np.uint8, np.uint16) else ".tif"
        digits = len(str(output.shape[0] - 1))
        names = tuple(f"{row:0{digits}}{suffix}" for row in range(output.shape[0]))
    with filling(path) as scratch:
        for span, block in pixels.at_bit_depth(output):
            for name, image in zip(names[span], block, strict=True):
                file = scratch / name
                file.parent.mkdir(parents=True, exist_ok=True)
                _module_for(file).save(file, image.reshape(shape))
