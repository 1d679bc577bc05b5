"""``rankmap fit local``."""

from __future__ import annotations

import re
import time
from pathlib import Path
from typing import Any

from rankmap._cli.cautions import warn_of_tiny_noise
from rankmap._cli.files import is_saved, require_savable
from rankmap._cli.info import print_reading, print_summary
from rankmap._cli.naming import naming
from rankmap._cli.options import Reading
from rankmap._cli.parameters import Side, files_in, noise_of, operator_of
from rankmap._data.shapes import describe
from rankmap._data.space import Space
from rankmap._io.dataset import Dataset, pair
from rankmap._io.images import open_images
from rankmap._models.local_fit import fit_local
from rankmap.operators import spatial_axes


def fit_and_save(
    first: str, second: str | None, output: Path, reading: Reading, axes: int | None, **given: Any
) -> None:
    start = time.perf_counter()
    if given["noise"] == "auto":
        raise ValueError(
            "--noise auto cannot work here, since clean samples do not show the noise. Give its "
            "standard deviation in their units, as in --noise 12, or fit from pairs."
        )
    require_savable(output, [first, second, *files_in(given)])
    if second is not None and given["noise"] is not None:
        raise ValueError("a fit from pairs learns the noise from them. Leave out --noise.")
    if second is None and given["noise"] is None and given["operator"] is None:
        raise ValueError(
            f"say what spoils samples like those in {first}, with --noise or --operator. "
            "Or give pairs: rankmap fit local OBSERVED CLEAN."
        )

    clean = _open(second or first, reading, axes)
    _require_one_reading(clean, axes)
    sides: tuple[Dataset, ...] = (clean,)
    if second is not None:
        # An operator's observations may have other axes, so only a lone sample says how many.
        sides = pair(_open(first, reading, axes if len(clean) == 1 else None), clean)
    warn_of_tiny_noise(given["noise"], clean)
    side = Side(Space(clean.values.shapes[0]), clean.path)
    if given["operator"] is not None:
        options = {"channels": given["channels"], "any_size": True}
        given["operator"], _ = operator_of(given["operator"], side, reading.flat_order, **options)
    given["noise"] = noise_of(given["noise"], Side(Space(side.space.shape[-1:])), None)

    if re.fullmatch(r"\d+(/\d+)+", str(given["patch"])):
        given["patch"] = tuple(map(int, given["patch"].split("/")))

    with naming(sides[0], sides[-1]):
        model = fit_local(*(data.values for data in sides), **given)
    model.save(output)
    print_summary(model)
    print_reading(sides)
    print(f"Wrote {output} in {time.perf_counter() - start:.2f} s.")


def _open(source: str, reading: Reading, axes: int | None) -> Dataset:
    if is_saved(source):
        raise ValueError(f"{source} is not data. A local map needs the samples themselves.")
    return open_images(source, axes=axes, samples_last=reading.samples_last)


def _require_one_reading(data: Dataset, axes: int | None) -> None:
    """Refuse an array that could be one image or many signals, and ``--axes`` that cannot hold."""
    shape = data.values.shapes[0]
    if axes not in (None, len(shape)):
        raise ValueError(
            f"--axes is {axes}, but {data.source} holds samples of {describe(shape)}. Leave it out."
        )
    if axes is not None or data.sample_names or data.columns:
        return
    stored = (len(data), *shape)
    if spatial_axes(stored) == 2 and (len(stored) == 3 or 1 / 2 <= stored[0] / stored[1] <= 2):
        raise ValueError(
            f"{data.source} holds {describe(stored)} values. If that is one image, add --axes "
            f"{len(stored)}. If it is {len(data)} signals, add --axes {len(shape)}."
        )
