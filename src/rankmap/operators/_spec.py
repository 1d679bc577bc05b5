"""Operators as plain data, for the model file."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from rankmap.operators._base import Adjoint, Composed, Operator, Reshaped
from rankmap.operators._blur import GaussianBlur
from rankmap.operators._convolution import Convolution
from rankmap.operators._downsample import Downsample
from rankmap.operators._fourier import Fourier
from rankmap.operators._mask import Mask
from rankmap.operators._matrix import Matrix
from rankmap.operators._radon import Radon

_CLASSES: dict[str, type[Operator]] = {
    "adjoint": Adjoint,
    "composed": Composed,
    "convolution": Convolution,
    "downsample": Downsample,
    "fourier": Fourier,
    "gaussian_blur": GaussianBlur,
    "mask": Mask,
    "matrix": Matrix,
    "radon": Radon,
    "reshaped": Reshaped,
}
_KINDS = {cls: kind for kind, cls in _CLASSES.items()}
_CSR_PARTS = ("data", "indices", "indptr")


def describe(operator: Operator) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """Return a JSON-able spec and the real, C-contiguous arrays that it names.

    The result is None for an operator that holds code: a function, another library's operator
    or a subclass of your own.

    Examples
    --------
    >>> describe(Downsample((4, 4), 2))
    ({'kind': 'downsample', 'shape': [4, 4], 'factor': 2, 'method': 'mean'}, {})
    """
    if not is_plain(operator):
        return None
    arrays: dict[str, np.ndarray] = {}
    return _encode(operator, "operator", arrays), arrays


def restore(spec: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Operator:
    """Return the operator that `describe` recorded. Other entries of ``arrays`` are ignored."""
    try:
        operator = _decode(spec, arrays)
        if not isinstance(operator, Operator):
            raise TypeError("it names no kind of operator")
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise ValueError(
            "the operator's record is damaged, or comes from a newer version of rankmap "
            f"({type(error).__name__}: {error})."
        ) from error
    return operator


def is_plain(operator: Operator) -> bool:
    return type(operator) in _KINDS and all(
        is_plain(part) for part in operator._parameters().values() if isinstance(part, Operator)
    )


def _encode(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    def each(parts: Mapping[str, Any]) -> dict[str, Any]:
        return {key: _encode(part, f"{name}.{key}", arrays) for key, part in parts.items()}

    if isinstance(value, Operator):
        return {"kind": _KINDS[type(value)], **each(value._parameters())}
    if isinstance(value, sparse.csr_array):
        parts = {part: getattr(value, part) for part in _CSR_PARTS}
        return {"kind": "csr", **each({"shape": tuple(map(int, value.shape)), **parts})}
    if isinstance(value, np.ndarray):
        if value.dtype.kind == "c":
            return {"kind": "complex", **each({"real": value.real, "imag": value.imag})}
        arrays[name] = np.ascontiguousarray(value, np.uint8 if value.dtype == bool else None)
        return {"kind": "array", "name": name}
    return list(value) if isinstance(value, tuple) else value


def _decode(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if not isinstance(value, Mapping):
        return tuple(value) if isinstance(value, list) else value
    parts = {key: _decode(part, arrays) for key, part in value.items()}
    match parts.pop("kind"):
        case "array":
            return arrays[parts["name"]]
        case "complex":
            return parts["real"] + 1j * parts["imag"]
        case "csr":
            matrix = sparse.csr_array(tuple(parts[part] for part in _CSR_PARTS), parts["shape"])
            matrix.check_format(full_check=True)  # Products do not check their indices.
            return matrix
        case "radon":
            return Radon(**parts, degrees=False)
        case kind:
            # In a file, one setting for four or more axes goes to them all.
            for name in parts.keys() & {"sigma", "factor"}:
                if len(parts.get("shape", ())) > 3 and not isinstance(parts[name], tuple):
                    parts[name] = (parts[name],) * len(parts["shape"])
            return _CLASSES[kind](**parts)
