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
from safetensors.numpy import save_file

from rankmap._data.arrays import Array
from rankmap._data.memory import require_memory
from rankmap._io.atomic import replacing

FORMAT_VERSION = 2
"""The newest. A file gets the lowest version whose readers use it rightly."""


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Array]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    start = f"{prefix}."
    return {k.removeprefix(start): array for k, array in arrays.items() if k.startswith(start)}


def _checksum(version: str, header: str, tensors: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(f"{version}\n{header}\n".encode())
    for name in sorted(tensors):
        tensor = tensors[name]
        digest.update(f"{name} {tensor.dtype.name} {','.join(map(str, tensor.shape))}\n".encode())
        digest.update(tensor.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write(
    path: str | os.PathLike[str],
    header: Mapping[str, Any],
    arrays: Mapping[str, Array | None],
    format_version: int = 1,
) -> None:
    """Write the arrays that are not None, and a header that JSON can hold."""
    tensors, complex_names = {}, []
    for name, array in arrays.items():
        if array is None:
            continue
        if np.iscomplexobj(array):  # safetensors has no complex128.
            array = np.stack([array.real, array.imag], axis=-1)
            complex_names.append(name)
        tensors[name] = np.asarray(array, order="C")  # safetensors scrambles any other order.
    version = str(format_version)
    text = json.dumps({**header, "complex": complex_names}, allow_nan=False)
    metadata = {"format": "rankmap", "format_version": version, "header": text}
    metadata["sha256"] = _checksum(version, text, tensors)
    with replacing(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(tensors, scratch, metadata)
        except SafetensorError as error:
            raise OSError(f"cannot write {path}: {error}") from None
        scratch.chmod(mode)  # safetensors makes its files private, whatever the umask.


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
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, TypeError) as error:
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
