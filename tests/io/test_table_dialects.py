"""Random tables in every dialect read back as the same numbers or a refusal, never as others."""

import csv
import io
import re
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from rankmap._io.read import open_data

SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar", " ": "space"}
NUMBERS = {
    "normal": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 6, shape[1]),
    "rounded": lambda rng, shape: rng.normal(20, 30, shape).round(2),
    "three places": lambda rng, shape: rng.uniform(1, 99, shape).round(3),
    "counts": lambda rng, shape: rng.integers(100, 4000, shape) * 1.0,
    "digits": lambda rng, shape: rng.integers(0, 10, shape) * 1.0,
    "spectra": lambda rng, shape: (rng.random(shape).cumsum(axis=1) / 9).round(5),
}
HEADERS = {
    "words": lambda k: f"v{k}",
    "phrases": lambda k: f"mass {k}, dry [kg]",
    "wavelengths": lambda k: str(400 + 10 * k),
    "comment": lambda k: f"v{k}",
    "none": None,
}
LABELS = {
    "none": None,
    "codes": lambda k: f"s{k}",
    "names": lambda k: ["Ann", "Bo Li", "O'Neil, P."][k % 3],
    "dates": lambda k: f"2024-03-{k % 28 + 1:02} 10:30",
    "padded": lambda k: f"{k:04}",
}
ABOVE = ["", "Results\n\n", "# made on 3 May, 10:30\n# by hand\n", "Run 7 of 12\nGain: 2.5\n\n"]
BELOW = ["", "\n\n", ">>>>>End Data<<<<<\n", "# 2 rows left out\n", "\nExported on 2024-03-05\n"]


@dataclass
class Dialect:
    seed: int
    shape: tuple
    numbers: str
    sep: str
    mark: str
    header: str
    labels: str
    above: str
    below: str
    gaps: bool
    comments: bool
    end: str

    def write(self, path):
        """Write a table, and return its numbers."""
        rng = np.random.default_rng(self.seed)
        values = NUMBERS[self.numbers](rng, self.shape)
        if self.gaps:
            values[1:, 1:][rng.random(values[1:, 1:].shape) < 0.2] = np.nan
        gap = "NA" if self.sep == " " else ""
        rows = [
            [gap if x != x else repr(x).removesuffix(".0").replace(".", self.mark) for x in row]
            for row in values.tolist()
        ]
        if label := LABELS[self.labels]:
            rows = [[label(k), *row] for k, row in enumerate(rows)]
        if name := HEADERS[self.header]:
            rows.insert(0, ["id"] * bool(label) + [*map(name, range(self.shape[1]))])
        csv.writer(text := io.StringIO(), delimiter=self.sep, lineterminator="\n").writerows(rows)
        lines = text.getvalue().splitlines(keepends=True)
        lines[0] = "# " * (self.header == "comment") + lines[0]
        if self.comments:
            lines.insert(rng.integers(2, len(lines) + 2), "# lamp changed, 2 of 3\n")
        path.write_text(self.above + "".join(lines) + self.below, newline=self.end)
        return values


def dialects(**narrower):
    choices = {
        "shape": [(n, p) for n in (1, 2, 3, 8, 40, 330) for p in (1, 2, 3, 4, 12)],
        "numbers": NUMBERS,
        "sep": SEPARATORS,
        "mark": ".,",
        "header": HEADERS,
        "labels": LABELS,
        "above": ABOVE,
        "below": BELOW,
        "gaps": [False, True],
        "comments": [False, True],
        "end": ["\n", "\r\n"],
    }
    drawn = {name: st.sampled_from([*among]) for name, among in (choices | narrower).items()}
    return st.builds(Dialect, seed=st.integers(0, 10**6), **drawn)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("dialects") / "t.csv"


def is_written_as_another_table(dialect):
    """Return whether the same text is also an ordinary table of other numbers."""
    few = dialect.shape[1] < 3 or dialect.shape[0] < 3
    is_one_column = dialect.shape[1] == 1 and dialect.labels == "none" and dialect.sep != ","
    is_split = is_one_column and dialect.mark == "," and dialect.header in ("none", "comment")
    is_bare = dialect.header == "wavelengths" and dialect.labels == "none" and few
    return is_split or is_bare


@settings(max_examples=300)
@given(dialects())
def test_the_same_numbers_or_a_refusal(path, dialect):
    values = dialect.write(path)
    try:
        data = open_data(path)
    except ValueError as refusal:
        assert re.search(r":\w+", str(refusal).partition("t.csv:")[2])  # noqa: PT017
    else:
        if not is_written_as_another_table(dialect):
            assert_array_equal(data.values, values)


@settings(max_examples=150)
@given(
    dialects(
        shape=[(n, p) for n in (8, 40, 330) for p in (2, 3, 4, 12)],
        numbers=["normal", "rounded", "counts", "spectra"],
        header=["words", "phrases", "comment", "none"],
    )
)
def test_ordinary_tables_are_not_refused(path, dialect):
    assume(dialect.sep != " " or "Gain" not in dialect.above)  # Such notes can look like rows.
    values = dialect.write(path)
    assert_array_equal(open_data(path).values, values)


@settings(max_examples=100)
@given(dialects(above=[""], header=["words", "wavelengths", "none"]))
def test_the_options_settle_every_dialect(path, dialect):
    values = dialect.write(path)
    options = [
        f"sep={SEPARATORS[dialect.sep]}",
        f"decimal={'point' if dialect.mark == '.' else 'comma'}",
        "noheader" if dialect.header == "none" else "header",
    ]
    assert_array_equal(open_data(":".join([str(path), *options])).values, values)
