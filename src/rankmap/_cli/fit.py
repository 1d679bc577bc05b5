"""``rankmap fit``."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankmap._cli.cautions import local_map_advice, warn_of_tiny_noise
from rankmap._cli.files import is_saved, load_statistics, require_savable
from rankmap._cli.info import print_summary
from rankmap._cli.options import PLAIN_GATHERING, Gathering
from rankmap._cli.parameters import Side, files_in, folds_of, parameters_of, uses_matlab
from rankmap._cli.sources import width_of
from rankmap._cli.training import Training
from rankmap._data.shapes import describe
from rankmap._io.dataset import Dataset
from rankmap._models import fitting
from rankmap._models.metadata import PAIRED, Kind
from rankmap._models.moments import Moments


def fit_and_save(
    kind: Kind, inputs: str, targets: str | None, output: Path, reading: Gathering, **given: Any
) -> None:
    start = time.perf_counter()
    groups, time_series = given.pop("groups", None), given.pop("time_series", False)
    require_savable(output, [inputs, targets, reading.sample_weight, groups, *files_in(given)])
    if kind == "inverse" and given["noise"] == "auto":
        raise ValueError(
            "--noise auto cannot work here, since clean samples do not show the noise on their "
            "observations. Give its standard deviation in their units, as in --noise 0.1."
        )

    if not is_saved(inputs):
        if kind in PAIRED and targets is None:
            raise ValueError(
                f"this fit learns from pairs. Name the targets after {inputs}: a file, or columns."
            )
        training = Training.open(inputs, targets, reading)
        given |= folds_of(given.get("cv"), groups, time_series, training.sides[0])
        _fit_samples(kind, training, given, output)
        training.print_reading(groups)
        if advice := local_map_advice(kind, training.sides):
            print(advice)
    elif targets or groups or time_series or given.get("cv") or _reads_samples(reading):
        raise ValueError(
            f"{inputs} holds statistics, so there are no samples to read, pair or split. "
            "Give TARGETS and the options on reading to 'rankmap stats', and leave out --cv."
        )
    else:
        moments = _statistics_for(kind, inputs)
        sides = [Side(space) for space in moments._directions[0].spaces]
        _save(fitting.fit(kind, moments, **parameters_of(given, sides, reading.flat_order)), output)
    print(f"Wrote {output} in {time.perf_counter() - start:.2f} s.")


def _fit_samples(kind: Kind, training: Training, given: dict[str, Any], output: Path) -> None:
    warn_of_tiny_noise(given.get("noise"), training.sides[0])
    sides = [Side(data.space, data.path) for data in training.sides]
    parameters = parameters_of(given, sides, training.reading.flat_order)
    if "operator" in given:
        _require_axis(parameters["operator"].shape[1], training.sides[0])
    try:
        fit = training.fit(kind, **parameters)
        if uses_matlab(given, sides):  # Images for a flat model then need their order stated.
            fit = replace(fit, arguments=fit.arguments | {"matlab"})
        _save(fit, output)
    except MemoryError as error:
        advice = local_map_advice(kind, training.sides, least_pixels=0)
        if not advice or "LocalMap" in str(error):
            raise
        raise MemoryError(f"{error} {advice}") from error


def _save(fit: fitting.Fit, output: Path) -> None:
    fit.map.save(output)
    print_summary(fit.map)


def _reads_samples(reading: Gathering) -> bool:
    return replace(reading, flat_order=None) != PLAIN_GATHERING


def _statistics_for(kind: Kind, source: str) -> Moments:
    moments = load_statistics(source)
    if (kind in PAIRED) != (moments.target_shape is not None):
        held, usage = ("single samples", "INPUTS TARGETS") if kind in PAIRED else ("pairs", "DATA")
        raise ValueError(
            f"{source} holds statistics of {held}, which this fit cannot use. "
            f"Gather them with 'rankmap stats {usage}'."
        )
    return moments


def _require_axis(width: int, data: Dataset) -> None:
    """Refuse samples that would fit an operator of ``width`` inputs only along the other axis."""
    if data.files is None and width_of(data) != width == len(data):
        raise ValueError(
            f"the operator takes {width} values per sample, but {data.source} has {width} samples "
            f"of {describe(data.values.shape[1:])}. "
            f"{'Leave out' if data.samples_last else 'If each column is a sample, add'} "
            "--samples-last."
        )
