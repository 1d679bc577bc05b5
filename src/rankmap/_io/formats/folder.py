"""Folders and globs of images or z-stacks, one sample per file."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._data.shapes import describe
from rankmap._io import formats
from rankmap._io.atomic import filling
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal, reading
from rankmap._io.formats import pixels
from rankmap._io.lazy import LazyArray, LazySamples, Region, extent, in_colour, require_room
from rankmap._io.output import Output

_THREADED_BYTES = 2**15  # Smaller images spend their time in Python, not in the decoder.


@dataclass(frozen=True)
class Listing:
    """Image files in natural order, named relative to the folder that holds them all."""

    root: Path
    names: tuple[str, ...]

    @classmethod
    def of(cls, paths: list[Path], source: str) -> Listing:
        """List the images in ``paths``, or those in the one folder that it names."""
        if paths[0].is_dir():
            root, names = paths[0], formats.images_in(paths[0])
        else:
            root = Path(os.path.commonpath({path.parent for path in paths}))
            names = ["/".join(path.parts[len(root.parts) :]) for path in paths]
        if not names:
            raise ValueError(
                f"the folder {source} holds no PNG, JPEG, BMP or TIFF images. Name a file in it, "
                f"or reach into its subfolders with a glob such as '{Path(source, '**', '*.png')}'."
            )
        return cls(root, tuple(sorted(names, key=natural)))

    def of_one_shape(self) -> Dataset:
        """Open the images as one array, on trust that all are like the first."""
        shape, dtype = self._survey(0)
        values = LazyArray((len(self.names), *shape), dtype, partial(self._fetch, shape, dtype))
        return Dataset(values, files=self.names, path=self.root)

    def of_any_shapes(self) -> Dataset:
        """Open the images as a sequence, having read every header."""
        places = range(len(self.names))
        shapes, dtypes = zip(*map(self._survey, places), strict=True)
        grey = self._grey_among_colour(shapes, dtypes)
        shapes = tuple((*shape, 3) if row in grey else shape for row, shape in enumerate(shapes))
        values = LazySamples(shapes, dtypes[0], self._open, places, grey=grey)
        return Dataset(values, files=self.names, path=self.root)

    def loaded(self) -> np.ndarray | list[np.ndarray]:
        """Read every image: as one array if they agree in shape, and otherwise as a list."""
        first = self._open(0)[:]
        if first.nbytes < _THREADED_BYTES:
            images = [first, *(self._open(row)[:] for row in range(1, len(self.names)))]
            grey = self._grey_among_colour([x.shape for x in images], [x.dtype for x in images])
            images = [in_colour(x) if row in grey else x for row, x in enumerate(images)]
            return np.stack(images) if len({x.shape for x in images}) == 1 else images
        return _on_threads(self.of_any_shapes().values)

    def _open(self, row: int) -> Any:
        with reading(path := self.root / self.names[row]):
            return _module_for(path).load(path)

    def _survey(self, row: int) -> tuple[Shape, np.dtype[Any]]:
        with reading(path := self.root / self.names[row]):
            return _module_for(path).survey(path)

    def _fetch(self, shape: Shape, dtype: np.dtype[Any], region: Region) -> np.ndarray:
        block = np.empty(extent(region), dtype)
        for place, row in enumerate(range(region[0].start, region[0].stop)):
            image = self._open(row)
            if (image.shape, image.dtype) != (shape, dtype):
                cure = "Give all images the same size, colours and bit depth"
                cure += ", or use 'rankmap fit local', which takes any sizes" * (
                    image.dtype == dtype
                )
                raise self._unlike(row, [shape, image.shape], [dtype, image.dtype], cure)
            block[place] = image[region[1:]]
        return block

    def _grey_among_colour(self, shapes: Sequence[Shape], dtypes: Sequence[Any]) -> frozenset[int]:
        """Return which images need three channels to match the rest. Refuse other differences."""
        channels = list(map(pixels.channels, shapes))
        has_colour = 3 in channels
        grey = frozenset(row for row, count in enumerate(channels) if has_colour and count == 1)
        kinds = [
            (len(shape) + 1, 3, dtype) if row in grey else (len(shape), count, dtype)
            for row, (shape, count, dtype) in enumerate(zip(shapes, channels, dtypes, strict=True))
        ]
        if row := next((row for row, kind in enumerate(kinds) if kind != kinds[0]), 0):
            cure = "Sizes may differ, but give all the same bit depth, channels and number of axes"
            raise self._unlike(row, [shapes[0], shapes[row]], [dtypes[0], dtypes[row]], cure)
        return grey

    def _unlike(self, row: int, shapes: list[Shape], dtypes: list[Any], cure: str) -> ValueError:
        return ValueError(
            f"{self.root / self.names[row]} is {describe(shapes[1])} {dtypes[1]}, but "
            f"{self.names[0]} is {describe(shapes[0])} {dtypes[0]}. {cure}."
        )


def _on_threads(samples: LazySamples) -> Any:
    from rankmap._data.threads import Advance, over_ranges

    count, shapes = len(samples), samples.shapes
    require_room((sum(map(np.prod, shapes)),), samples.dtype)
    is_array = len(set(shapes)) == 1
    images: Any = np.empty((count, *shapes[0]), samples.dtype) if is_array else [None] * count

    def load(rows: range, advance: Advance) -> None:
        for row in rows:
            images[row] = samples[row][:]
            advance(1)

    over_ranges(load, count, grain=1, task="Read")
    return images


def natural(name: str) -> tuple[list[Any], str]:
    """Return a key that sorts the numbers in names by value.

    >>> sorted(["img10.png", "IMG3.png", "img2.png"], key=natural)
    ['img2.png', 'IMG3.png', 'img10.png']
    """
    parts: list[Any] = re.split(r"(\d+)", name.rpartition(".")[0].casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def _module_for(path: Path) -> Any:
    return formats.module_named(formats.SUFFIXES[path.suffix.lower()])


def file_names(output: Output) -> tuple[str, ...]:
    """Return the names of the input's files, or else numbers."""
    if output.like is not None and output.like.files is not None:
        return output.like.files
    shapes, dtype = output.shapes or [output.shape[1:]], pixels.bit_depth(output)
    fits_png = dtype in (np.uint8, np.uint16) and all(map(pixels.is_picture, shapes))
    digits, suffix = len(str(output.shape[0] - 1)), ".png" if fits_png else ".tif"
    return tuple(f"{row:0{digits}}{suffix}" for row in range(output.shape[0]))


def write(path: Path, output: Output) -> None:
    if path.is_file():
        raise Refusal("a file has that name. Choose another for the folder.")
    rounding = pixels.Rounding(pixels.bit_depth(output))
    with filling(path) as scratch:
        for name, (shape, strips) in zip(file_names(output), output.images(rounding), strict=True):
            file = scratch / name
            if "/" in name:
                file.parent.mkdir(parents=True, exist_ok=True)
            shape = pixels.image_shape(shape)
            _module_for(file).save(file, shape, rounding.dtype, strips)
        rounding.require_faithful()
