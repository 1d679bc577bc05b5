"""PNG, JPEG and BMP images."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from io import BytesIO
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from PIL import ExifTags, Image

from rankmap._data.arrays import Shape
from rankmap._data.shapes import describe
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import pixels
from rankmap._io.formats.arrays import forbid_key
from rankmap._io.lazy import require_room
from rankmap._io.output import Output

_GREY_MODES = ("1", "L", "LA")
_PNG_START, _PNG_END = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"\0\0\0\0IEND\xaeB`\x82"
_PLAIN_MODES = {bytes([8, 0, 0, 0, 0]): "L", bytes([8, 2, 0, 0, 0]): "RGB"}  # Not interlaced.
_SMALL_PIXELS = 2**16
_SIGNS_OF_EXIF = (b"eXIf", b"type exif", b"adobe.xmp")


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    return Dataset(load(path)[None], files=(path.name,), path=path.parent)


def load(path: Path) -> np.ndarray:
    encoded = path.read_bytes()
    if (thumbnail := _small_plain_png(encoded)) is not None:
        return thumbnail
    image, orientation = _open(encoded)
    require_room((*image.size, 4), np.uint16)
    array = _deep_png(encoded) if _is_deep_png(encoded) else _decode(image)
    return pixels.upright(array, orientation)


def survey(path: Path) -> tuple[Shape, np.dtype[Any]]:
    """Return the shape and dtype that `load` would give, from the header where that tells."""
    encoded = path.read_bytes()
    image, orientation = _open(encoded)
    if image.mode not in (*_GREY_MODES, "RGB", "RGBA") or _is_deep_png(encoded):
        return (array := load(path)).shape, array.dtype
    size = image.size if orientation in pixels.SIDEWAYS else image.size[::-1]
    return size if image.mode in _GREY_MODES else (*size, 3), np.dtype(np.uint8)


def _small_plain_png(encoded: bytes) -> np.ndarray | None:
    """Decode a PNG that holds pixels alone. Opening a small one takes longer than decoding it."""
    if not encoded.startswith(_PNG_START) or (mode := _PLAIN_MODES.get(encoded[24:29])) is None:
        return None
    width, height, checksum, length, chunk = struct.unpack_from(">II5xII4s", encoded, 16)
    is_plain = chunk == b"IDAT" and encoded[45 + length :] == _PNG_END
    if not is_plain or width * height > _SMALL_PIXELS or checksum != crc32(encoded[12:29]):
        return None
    return np.array(Image.frombytes(mode, (width, height), encoded[41 : 41 + length], "zip", mode))


def _open(encoded: bytes) -> tuple[Image.Image, int]:
    """Return an image that is yet to be decoded, and its EXIF orientation."""
    try:
        image = Image.open(BytesIO(encoded), formats=["PNG", "JPEG", "BMP"])
    except Image.DecompressionBombError as error:
        raise Refusal(f"it declares an absurd size. {error}") from None
    except Image.UnidentifiedImageError:
        raise ValueError("no PNG, JPEG or BMP image starts like it") from None
    if image.format == "PNG" and getattr(image, "n_frames", 1) > 1:
        raise Refusal("it is an animation. Save its frames as files, or as a TIFF stack.")
    # Pillow would decode every PNG, to look for EXIF data behind its pixels.
    if image.format == "PNG" and not any(sign in encoded for sign in _SIGNS_OF_EXIF):
        return image, 1
    return image, image.getexif().get(ExifTags.Base.Orientation, 1)


def _is_deep_png(encoded: bytes) -> bool:
    """Say whether this is a 16-bit PNG of several channels, whose low bytes Pillow drops."""
    return encoded[1:4] == b"PNG" and encoded[24] == 16 and encoded[25] != 0


def _deep_png(encoded: bytes) -> np.ndarray:
    import imagecodecs

    array = imagecodecs.png_decode(encoded)
    return array if array.shape[-1] == 3 else pixels.without_alpha(array)


def _decode(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        return np.array(image, np.uint16)
    mode = "L" if image.mode in _GREY_MODES else "RGB"
    if image.has_transparency_data:
        array = pixels.without_alpha(np.array(image.convert(mode + "A")))
    else:
        array = np.array(image if image.mode == mode else image.convert(mode))
    return pixels.grey_if_colourless(array) if image.mode == "P" else array


def save(path: Path, shape: Shape, dtype: np.dtype[Any], strips: Iterable[np.ndarray]) -> None:
    suffix = path.suffix.lower()
    if not pixels.is_picture(shape):
        raise Refusal(f"a {suffix} image is grey or RGB, not {describe(shape)}. Write .tif.")
    if dtype != np.uint8 and (dtype != np.uint16 or suffix != ".png"):
        raise Refusal(f"a {suffix} image cannot hold {dtype} values. Write .tif, which can.")
    image = np.concatenate(list(strips)).reshape(shape)
    if dtype == np.uint16 and image.ndim == 3:
        import imagecodecs

        path.write_bytes(imagecodecs.png_encode(image))
    elif suffix in (".jpg", ".jpeg"):
        Image.fromarray(image).save(path, quality=100, subsampling=0)
    else:
        Image.fromarray(image).save(path)


def write(path: Path, output: Output) -> None:
    if output.shape[0] != 1:
        raise Refusal(f"it holds one image, not {output.shape[0]}. Name a folder or a .tif stack.")
    rounding = pixels.Rounding(pixels.bit_depth(output))
    strips = (strip for _, image in output.images(rounding) for strip in image)
    save(path, pixels.image_shape(output.shape[1:]), rounding.dtype, strips)
    rounding.require_faithful()
