"""The safetensors container of models and statistics: versioned, checksummed and atomic."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from rankmap._data.arrays import Array
from rankmap._data.memory import require_memory
from rankmap._io.atomic import replacing

FORMAT_VERSION = 3
"""The newest. A file gets the lowest version whose readers use it rightly."""
_BLOCK_BYTES = 2**20
_CODES = {
    np.dtype(f"<{kind}{size}"): f"{kind.upper()}{8 * size}" for kind in "iuf" for size in (2, 4, 8)
}
_CODES |= {np.dtype("i1"): "I8", np.dtype("u1"): "U8", np.dtype(bool): "BOOL"}
_DTYPES = {code: dtype for dtype, code in _CODES.items()}


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    start = f"{prefix}."
    return {k.removeprefix(start): array for k, array in arrays.items() if k.startswith(start)}


def _digest(version: str, header: str) -> Any:
    return hashlib.sha256(f"{version}\n{header}\n".encode())


def _caption(name: str, tensor: Array) -> bytes:
    return f"{name} {tensor.dtype.name} {','.join(map(str, tensor.shape))}\n".encode()


def _bytes_of(tensor: Array) -> Iterator[memoryview]:
    """Yield a tensor's bytes as they are stored, in blocks that stay in the processor's cache."""
    rows, stored = np.atleast_1d(tensor), tensor.dtype.newbyteorder("<")
    height = max(1, _BLOCK_BYTES * len(rows) // max(1, rows.nbytes))
    for start in range(0, len(rows), height):
        yield np.ascontiguousarray(rows[start : start + height], stored).ravel().view(np.uint8).data


def _checksum(version: str, header: str, tensors: Mapping[str, Array]) -> str:
    digest = _digest(version, header)
    for name in sorted(tensors):
        digest.update(_caption(name, tensors[name]))
        for block in _bytes_of(tensors[name]):
            digest.update(block)
    return digest.hexdigest()


def write(
    path: str | os.PathLike[str],
    header: Mapping[str, Any],
    arrays: Mapping[str, Array | None],
    format_version: int = 1,
) -> None:
    """Write the arrays that are not None, and a header that JSON can hold.

    The safetensors library would need a second copy of every transposed or complex array, so
    its layout is written here, a block at a time.
    """
    tensors = {name: np.asarray(array) for name, array in arrays.items() if array is not None}
    complex_names = [name for name, tensor in tensors.items() if tensor.dtype.kind == "c"]
    for name in complex_names:  # safetensors has no complex128.
        tensors[name] = tensors[name][..., None].view(tensors[name].real.dtype)
    version = str(format_version)
    text = json.dumps({**header, "complex": complex_names}, allow_nan=False)
    metadata = {"format": "rankmap", "format_version": version, "header": text}
    layout, digest = _layout(tensors), _digest(version, text)

    def preamble() -> bytes:
        about = {"__metadata__": {**metadata, "sha256": digest.hexdigest()}, **layout}
        encoded = json.dumps(about, separators=(",", ":")).encode()
        encoded += b" " * (-len(encoded) % 8)
        return len(encoded).to_bytes(8, "little") + encoded

    start = len(preamble())
    with replacing(path) as scratch, scratch.open("wb") as file:
        for name in sorted(tensors):
            file.seek(start + layout[name]["data_offsets"][0])
            digest.update(_caption(name, tensors[name]))
            for block in _bytes_of(tensors[name]):
                digest.update(block)
                file.write(block)
        file.seek(0)
        file.write(preamble())


def _layout(tensors: Mapping[str, Array]) -> dict[str, Any]:
    """Place the tensors one after another, the widest types first so that all are aligned."""
    layout, end = {}, 0
    for name in sorted(tensors, key=lambda name: (-tensors[name].itemsize, name)):
        tensor, dtype = tensors[name], _CODES[tensors[name].dtype.newbyteorder("<")]
        offsets = [end, end := end + tensor.nbytes]
        layout[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": offsets}
    return layout


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return a file's header and arrays, after checking that it is whole."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no file {path}.")
    require_memory(Path(path).stat().st_size, f"reading {path}", "Use a lower rank.")
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != "rankmap":
                raise ValueError(f"{path} is a safetensors file, but rankmap did not write it.")
            version, text = metadata.get("format_version", ""), metadata.get("header", "")
            if version.isdigit() and int(version) > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format version {version}, and this rankmap reads up to "
                    f"{FORMAT_VERSION}. Upgrade rankmap."
                )
        tensors = _tensors(path)
    except (SafetensorError, KeyError) as error:
        raise ValueError(
            f"{path} is truncated or damaged, or is not a rankmap file ({error}). "
            "Copy it again, or fit again."
        ) from None
    if metadata.get("sha256") != _checksum(version, text, tensors):
        raise ValueError(
            f"{path} is damaged or has been altered: its checksum does not match. "
            "Copy it again, or fit again."
        )
    with parsing(path):
        header = json.loads(text)
        for name in header.pop("complex"):
            tensors[name] = tensors[name].view(complex)[..., 0]
    return header, tensors


def _tensors(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Return the tensors of a file whose layout safetensors has checked, as views of one block.

    NumPy gets a large block in huge pages, which makes this three times as fast as the library.
    """
    with Path(path).open("rb") as file:
        layout = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        block = np.fromfile(file, np.uint8)
    del layout["__metadata__"]
    return {
        name: block[slice(*about["data_offsets"])]
        .view(_DTYPES[about["dtype"]])
        .reshape(about["shape"])
        for name, about in layout.items()
    }


def require_sound(
    path: str | os.PathLike[str], arrays: dict[str, Array], shapes: Mapping[str, tuple[Any, ...]]
) -> None:
    """Refuse arrays that are not finite, or not of their shapes, in which None is any length."""
    for name in shapes.keys() & arrays.keys():
        array, shape = arrays[name], shapes[name]
        lengths = zip(array.shape, shape, strict=False)
        fits = array.ndim == len(shape) and all(wanted in (None, n) for n, wanted in lengths)
        if not fits or not np.isfinite(array).all():
            fault = "is not finite" if fits else f"has shape {array.shape}, not {shape}"
            raise ValueError(f"{path} is inconsistent: {name} {fault}. Fit again.")


@contextmanager
def parsing(path: str | os.PathLike[str]) -> Iterator[None]:
    """Name the file if another program wrote it with parts missing or malformed."""
    try:
        yield
    except (KeyError, IndexError, TypeError, json.JSONDecodeError) as error:
        raise ValueError(f"{path} does not follow rankmap's file format: {error!r}.") from None
