"""``rankmap fit``."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from rankmap._cli.cautions import warn_of_column_order, warn_of_tiny_noise
from rankmap._cli.files import is_saved, load_statistics, require_savable
from rankmap._cli.info import print_summary
from rankmap._cli.options import PLAIN_READING, Reading
from rankmap._cli.sources import one_per_entry, one_per_sample, width_of
from rankmap._cli.training import Training
from rankmap._data.samples import Space
from rankmap._io.dataset import Dataset
from rankmap._io.errors import describe, some
from rankmap._io.read import exists, locate, open_matrix
from rankmap._models import fitting
from rankmap._models.metadata import PAIRED, Kind
from rankmap._models.moments import Moments

_PER_ENTRY = {"noise": 0, "image_weights": 0, "data_weights": -1}  # And the side that names them.


def fit_and_save(
    kind: Kind, inputs: str, targets: str | None, output: Path, reading: Reading, **given: Any
) -> None:
    start = time.perf_counter()
    groups, time_series = given.pop("groups", None), given.pop("time_series", False)
    files = {name: value for name, value in given.items() if _names_a_file(name, value)}
    require_savable(output, [inputs, targets, reading.sample_weight, groups, *files.values()])

    if is_saved(inputs):
        if targets or groups or time_series or given.get("cv") or reading != PLAIN_READING:
            raise ValueError(
                f"{inputs} holds statistics, so there are no samples to read, pair or split. "
                "Give TARGETS and the options on reading to 'rankmap stats', and leave out --cv."
            )
        moments = _statistics_for(kind, inputs)
        spaces = moments._directions[0].spaces
        fit = fitting.fit(kind, moments, **_parameters(kind, given, files, spaces))
    else:
        if kind in PAIRED and targets is None:
            raise ValueError(
                f"this fit learns from pairs. Name the targets after {inputs}: a file, or columns."
            )
        training = Training.open(inputs, targets, reading)
        spaces = tuple(Space(side.values.shape[1:], side.columns) for side in training.sides)
        warn_of_tiny_noise(given.get("noise"), training.sides[0])
        folds = _folds(given.get("cv"), groups, time_series, training.sides[0])
        parameters = _parameters(kind, given, files, spaces)
        if "operator" in files:
            _require_axis(parameters["operator"].shape[1], training.sides[0])
        fit = training.fit(kind, **parameters | folds)

    fit.map.save(output)
    print_summary(fit.map)
    print(f"Wrote {output} in {time.perf_counter() - start:.2f} s.")


def _names_a_file(name: str, value: Any) -> bool:
    if name == "operator":
        from rankmap.operators import is_short_form

        if not is_short_form(value) and not exists(value):
            raise ValueError(
                f"--operator {value} is neither a file nor a short form such as blur:sigma=1."
            )
        return not is_short_form(value)
    if name not in _PER_ENTRY or not isinstance(value, str) or value == "auto":
        return False
    if not exists(value):
        option = name.replace("_", "-")
        raise ValueError(f"--{option} {value} is neither a number, such as 0.5, nor a file.")
    return True


def _statistics_for(kind: Kind, source: str) -> Moments:
    moments = load_statistics(source)
    if (kind in PAIRED) != (moments.target_shape is not None):
        held, usage = ("single samples", "INPUTS TARGETS") if kind in PAIRED else ("pairs", "DATA")
        raise ValueError(
            f"{source} holds statistics of {held}, which this fit cannot use. "
            f"Gather them with 'rankmap stats {usage}'."
        )
    return moments


def _parameters(
    kind: Kind, given: dict[str, Any], files: dict[str, str], spaces: tuple[Space, ...]
) -> dict[str, Any]:
    """Return the settings with the names of files and operators replaced by what they name."""
    parameters = dict(given)
    for name, source in files.items():
        if name == "operator":
            parameters[name] = open_matrix(source)
            warn_of_column_order(locate(source)[0][0], spaces[0].shape)
        elif name == "noise" and is_saved(source):
            parameters[name] = load_statistics(source)
        else:
            # An inverse map's noise is on the observations, which have no names.
            names = None if kind == "inverse" else spaces[_PER_ENTRY[name]].names
            parameters[name] = one_per_entry(source, names)
    if "operator" in given and "operator" not in files:
        from rankmap.operators import parse_operator

        parameters["operator"] = parse_operator(given["operator"], spaces[0].shape)
    return parameters


def _require_axis(width: int, data: Dataset) -> None:
    """Refuse samples that would fit an operator of ``width`` inputs only along the other axis."""
    if data.files is None and width_of(data) != width == len(data):
        raise ValueError(
            f"the operator takes {width} values per sample, but {data.source} has {width} samples "
            f"of {describe(data.values.shape[1:])}. "
            f"{'Leave out' if data.samples_last else 'If each column is a sample, add'} "
            "--samples-last."
        )


def _folds(cv: Any, groups: str | None, time_series: bool, inputs: Dataset) -> dict[str, Any]:
    """Return the splitter, and the groups, that the options ask for."""
    if groups is None and not time_series:
        return {}
    if not isinstance(cv, int) or cv < 2 or (groups is not None and time_series):
        raise ValueError("give one of --groups and --time-series, with --cv N for N ≥ 2 folds.")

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
