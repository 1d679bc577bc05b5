"""``rankmap stats`` and ``rankmap merge``."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from pathlib import Path

from rankmap._cli.files import is_saved, load_statistics, require_savable
from rankmap._cli.info import print_reading, print_summary
from rankmap._cli.options import Gathering
from rankmap._cli.training import Training
from rankmap._io.dataset import Dataset
from rankmap._models.moments import Moments


def save_statistics(inputs: str, targets: str | None, output: Path, reading: Gathering) -> None:
    require_savable(output, [inputs, targets, reading.sample_weight])
    if is_saved(inputs):
        raise ValueError(f"{inputs} is not data. To add up statistics, use 'rankmap merge'.")
    # These two kinds gather all that any other needs, and solve nothing until they are asked to.
    training = Training.open(inputs, targets, reading)
    _save(training.fit("operator" if targets else "autoencoder").moments, output, training.read)


def merge_statistics(files: list[Path], output: Path) -> None:
    require_savable(output, files)
    for first, second in combinations(files, 2):
        if first.exists() and second.exists() and first.samefile(second):
            raise ValueError(f"{second} is named twice, so it would count twice. Name it once.")
    total = load_statistics(files[0])
    for file in files[1:]:
        part = load_statistics(file)
        try:
            total += part
        except ValueError as error:
            raise ValueError(f"{file} does not go with {files[0]}: {error}") from None
    _save(total, output)


def _save(moments: Moments, output: Path, read: Iterable[Dataset] = ()) -> None:
    moments.save(output)
    print_summary(moments)
    print_reading(read)
    print(f"Wrote {output}.")
