"""From the options of ``rankmap fit`` to the library's parameters: files, short forms, folds."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._cli.files import is_saved, load_statistics
from rankmap._cli.options import Order
from rankmap._cli.order import by_columns, is_matlab, matrix_by_rows, reshaped_by_columns
from rankmap._cli.sources import one_per_sample
from rankmap._data.arrays import Array
from rankmap._data.shapes import some
from rankmap._data.space import Space
from rankmap._io.dataset import Dataset
from rankmap._io.read import exists, locate, open_data, open_matrix, read
from rankmap._maps.noise import PoissonNoise

_PER_ENTRY = ("noise", "image_weights", "data_weights")
_POISSON = re.compile(r"\s*poisson\s*(?::(.*))?", re.IGNORECASE)


@dataclass(frozen=True)
class Side:
    """The space of a fit's inputs or targets, and the file that gave it its shape."""

    space: Space
    path: Path | None = None


def files_in(given: dict[str, Any]) -> list[str]:
    """Return the names of the files that the options name, or refuse one that is not there."""
    return [value for name, value in given.items() if _names_a_file(name, value)]


def _names_a_file(name: str, value: Any) -> bool:
    if not isinstance(value, str):
        return False
    if name == "operator":
        from rankmap.operators import is_short_form

        if not is_short_form(value) and not exists(value):
            raise ValueError(
                f"--operator {value} is neither a file nor a short form such as blur:sigma=1."
            )
        return not is_short_form(value)
    if name not in _PER_ENTRY or value == "auto" or (name == "noise" and _POISSON.fullmatch(value)):
        return False
    if not exists(value):
        option = name.replace("_", "-")
        raise ValueError(f"--{option} {value} is neither a number, such as 0.5, nor a file.")
    return True


def parameters_of(given: dict[str, Any], sides: list[Side], order: Order) -> dict[str, Any]:
    """Return the settings with the names of files and operators replaced by what they name."""
    parameters, observed = dict(given), sides[0]
    if "operator" in given:
        parameters["operator"], observed = operator_of(given["operator"], sides[0], order)
    if "noise" in given:
        parameters["noise"] = noise_of(given["noise"], observed, order)
    for name, side in ("image_weights", sides[0]), ("data_weights", sides[-1]):
        if _names_a_file(name, given.get(name)):
            parameters[name] = _per_entry(given[name], side, order)
    return parameters


def uses_matlab(given: dict[str, Any], sides: list[Side]) -> bool:
    """Say whether the samples or the operator's matrix come from a MATLAB file."""
    operator = given.get("operator")
    paths = locate(str(operator))[0] if _names_a_file("operator", operator) else []
    return any(map(is_matlab, [*paths, *(side.path for side in sides)]))


def noise_of(value: Any, observed: Side, order: Order) -> Any:
    """Return the noise that ``--noise`` names."""
    if _names_a_file("noise", value):
        return load_statistics(value) if is_saved(value) else _per_entry(value, observed, order)
    if not (found := _POISSON.fullmatch(str(value))):
        return value
    settings = [part.partition("=") for part in (found[1] or "").split(",") if part.strip()]
    try:
        numbers = {key.strip().lower(): float(number) for key, _, number in settings}
        return PoissonNoise(**{"gain": 1.0} | numbers)
    except (TypeError, ValueError):
        raise ValueError(
            f"cannot use --noise {value}. Write poisson:gain=2,sigma=3, with numbers of zero or "
            "more: what one count adds to a value, and the deviation of the read noise."
        ) from None


def operator_of(text: str, samples: Side, order: Order, **options: Any) -> tuple[Any, Side]:
    """Return the operator that ``--operator`` names, and the side of its observations."""
    from rankmap.operators import parse_operator

    shape = samples.space.shape
    if not _names_a_file("operator", text):
        operator = parse_operator(text, shape, read=read, **options)
        built = operator.for_shape(shape, options.get("channels"))
        return operator, Side(Space(built.output_shape), samples.path)
    matrix, path = open_matrix(text), locate(text)[0][0]
    outputs, inputs = matrix.shape
    if by_columns(order, (inputs,), shape, from_matlab=is_matlab(path)):
        matrix = matrix_by_rows(matrix, shape)
    return matrix, Side(Space(shape if outputs == inputs else (outputs,)), path)


def _per_entry(source: str, side: Side, order: Order) -> Array:
    """Read an array that is shaped like one sample. A one-row table is matched by name."""
    data, shape = open_data(source), side.space.shape
    values = np.asarray((data.with_columns(side.space.names) if len(data) == 1 else data).values)
    from_matlab = is_matlab(data.path) or is_matlab(side.path)
    if by_columns(order, values.shape, shape, from_matlab=from_matlab):
        return reshaped_by_columns(values[None], shape)[0]
    return values.squeeze() if values.size in (1, math.prod(shape)) else values


def folds_of(cv: Any, groups: str | None, time_series: bool, inputs: Dataset) -> dict[str, Any]:
    """Return the splitter, and the groups, that the options ask for."""
    if groups is None and not time_series:
        return {}
    if groups is not None and time_series:
        raise ValueError("--groups and --time-series are two ways to make folds. Give only one.")
    if not isinstance(cv, int) or cv < 2:
        option = "--time-series" if time_series else "--groups"
        raise ValueError(f"{option} needs folds. Add --cv 5, or --cv N for any N ≥ 2.")

    from sklearn.model_selection import GroupKFold, TimeSeriesSplit

    if groups is None:
        return {"cv": TimeSeriesSplit(cv)}
    if groups in inputs.labels:
        return {"cv": GroupKFold(cv), "groups": inputs.labels[groups]}
    if not exists(groups):
        raise ValueError(
            f"--groups {groups} is neither a file nor a label column of {inputs.source}, which has "
            f"{some(list(inputs.labels)) or 'none'}. A column of whole numbers is a label if its "
            "name ends with ' id'."
        )
    return {"cv": GroupKFold(cv), "groups": one_per_sample(groups, inputs)}
