"""Giving samples their files' names in a local map's messages, which only number them."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rankmap._io.dataset import Dataset

# What follows the number tells these from a file called "sample 7.png".
_SAMPLE = re.compile(r"^the input|\b(sample|pair) (\d+)(?: of ([Xy])\b|(?= has | does not ))")


@dataclass
class Names:
    inputs: Dataset
    targets: Dataset
    first: int = 0
    """The place in the data of the sample that the map calls 0, or "the input"."""

    def put_in(self, message: str) -> str:
        return _SAMPLE.sub(self._name, message)

    def _name(self, found: re.Match[str]) -> str:
        data = self.targets if found[3] == "y" else self.inputs
        index = self.first + int(found[2] or 0)
        if len(data) == 1:
            name = data.source
        elif data.files is None:
            name = f"sample {index} of {data.source}"
        else:
            folder = data.source if Path(data.source).is_dir() else ""
            name = str(Path(folder, data.files[index]))
        return f"the pair of {name}" if found[1] == "pair" else name


@contextmanager
def naming(inputs: Dataset, targets: Dataset) -> Iterator[Names]:
    """Rewrite errors and warnings in this block, and show one warning on samples at most."""
    names, show, has_warned = Names(inputs, targets), warnings.showwarning, False

    def show_named(message: Any, *rest: Any, **more: Any) -> None:
        nonlocal has_warned
        if not _SAMPLE.match(str(message)):
            show(message, *rest, **more)
        elif not has_warned:
            has_warned = True
            show(names.put_in(str(message)), *rest, **more)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_named
            yield names
    except ValueError as error:
        raise ValueError(names.put_in(str(error))) from error
