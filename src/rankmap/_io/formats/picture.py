"""PNG, JPEG and BMP images."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import pixels
from rankmap._io.formats.arrays import forbid_key
from rankmap._io.lazy import require_room
from rankmap._io.output import Output


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    return Dataset(load(path), files=(path.name,), path=path.parent)


def load(path: Path) -> np.ndarray:
    """Return the image in a file, as a stack of one."""
    with path.open("rb") as file:
        header = file.read(26)
        try:
            image = Image.open(file, formats=["PNG", "JPEG", "BMP"])
        except Image.DecompressionBombError as error:
            raise Refusal(f"it declares an absurd size. {error}") from None
        if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
            raise Refusal("it is an animation. Save its frames as files, or as a TIFF stack.")
        require_room((*image.size, len(image.getbands())), np.uint16)
        # Pillow keeps only the high byte of 16-bit PNGs that have more than one channel.
        is_deep = image.format == "PNG" and header[24] == 16 and header[25] != 0
        array = _deep_png(path) if is_deep else _decode(image)
        return pixels.upright(array, image.getexif().get(ExifTags.Base.Orientation, 1))[None]


def _deep_png(path: Path) -> np.ndarray:
    import imagecodecs

    array = imagecodecs.png_decode(path.read_bytes())
    return array if array.shape[-1] == 3 else pixels.without_alpha(array)


def _decode(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        return np.array(image, np.uint16)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        array = pixels.without_alpha(np.array(image.convert(mode + "A")))
    else:
        array = np.array(image if image.mode == mode else image.convert(mode))
    return pixels.grey_if_colourless(array) if image.mode == "P" else array


def check(path: Path, dtype: np.dtype[Any]) -> None:
    """Refuse values that the format named by ``path`` cannot hold."""
    if dtype != np.uint8 and (dtype != np.uint16 or path.suffix.lower() != ".png"):
        raise Refusal(f"a {path.suffix} image cannot hold {dtype} values. Write .tif, which can.")


def save(path: Path, image: np.ndarray) -> None:
    if image.dtype == np.uint16 and image.ndim == 3:
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(image)))
    elif path.suffix.lower() in (".jpg", ".jpeg"):
        Image.fromarray(image).save(path, quality=100, subsampling=0)
    else:
        Image.fromarray(image).save(path)


def write(path: Path, output: Output) -> None:
    shape, dtype = pixels.image_shape(output.shape), pixels.bit_depth(output)
    if output.shape[0] != 1:
        raise Refusal(f"it holds one image, not {output.shape[0]}. Name a folder or a .tif stack.")
    check(path, dtype)
    for _, block in pixels.at_bit_depth(output):
        save(path, block.reshape(shape))
