"""``rankmap stats`` and ``rankmap merge``."""

from __future__ import annotations

from itertools import combinations
from pathlib import Path

from rankmap._cli.files import is_saved, load_statistics, require_savable
from rankmap._cli.info import print_summary
from rankmap._cli.options import Gathering
from rankmap._cli.training import Training


def save_statistics(inputs: str, targets: str | None, output: Path, reading: Gathering) -> None:
    require_savable(output, [inputs, targets, reading.sample_weight])
    if is_saved(inputs):
        raise ValueError(f"{inputs} is not data. To add up statistics, use 'rankmap merge'.")
    training = Training.open(inputs, targets, reading)
    moments = training.moments()
    moments.save(output)
    print_summary(moments)
    training.print_reading()
    print(f"Wrote {output}.")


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
    total.save(output)
    print_summary(total)
    print(f"Wrote {output}.")
