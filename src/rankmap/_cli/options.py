"""The arguments and options that several commands share, each with its help."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter, Token


def _number_or_text(_type: Any, tokens: Sequence[Token]) -> int | float | str:
    """Keep 2 and 2.0 apart, and leave it to the library to say which values are allowed."""
    for number in (int, float):
        with suppress(ValueError):
            return number(tokens[0].value)
    return tokens[0].value


def setting(help_: str, metavar: str) -> Parameter:
    """Return an option that takes a number, or else a word or the name of a file."""
    return Parameter(help=help_, metavar=metavar, converter=_number_or_text, n_tokens=1)


def data(help_: str) -> Parameter:
    """Return an argument or option that names data: FILE, FILE:KEY, a folder or a glob."""
    return Parameter(help=help_, metavar="DATA")


def output(help_: str) -> Parameter:
    return Parameter(name=["--output", "-o"], help=help_, metavar="PATH")


Setting = int | float | str
Switch = Literal["auto", "yes", "no"]
ANSWERS: dict[str, Any] = {"auto": "auto", "yes": True, "no": False}

Clean = Annotated[str, data("Clean samples, or a statistics file.")]
Inputs = Annotated[str, data("The inputs, or a statistics file of pairs.")]
Targets = Annotated[
    str | None, data("The target of each input: data, or columns of that table, as in fat,protein.")
]
Model = Annotated[Path, Parameter(help="A model file.")]
ModelOutput = Annotated[Path, output("The model file to write, such as model.safetensors.")]
StatisticsOutput = Annotated[Path, output("The file to write, such as monday.safetensors.")]
DataOutput = Annotated[
    str, output("Where to write. The suffix picks the format; none means a folder of images.")
]

_RANKS = "A rank, or a share of the attainable drop in risk such as 0.99"
Rank = Annotated[Setting | None, setting(f"{_RANKS}. By default there is no limit.", "R")]
RankOrAuto = Annotated[
    Setting | None, setting(f"{_RANKS}, or auto. By default there is no limit.", "R")
]
LowerRank = Annotated[Setting | None, setting(f"{_RANKS}, up to the model's own.", "R")]
Affine = Annotated[
    bool, Parameter(negative="--no-affine", help="Fit an offset, or a purely linear map.")
]
Missing = Annotated[
    Literal["refuse", "fill"],
    Parameter(help="What to do with empty cells and NaN, now and in apply."),
]
Alpha = Annotated[Setting, setting("The ridge penalty: 0 for plain least squares.", "A")]
Shrinkage = Annotated[Setting, setting("The weight of the smooth prior, from 0 to 1.", "W")]
OPERATOR = Parameter(
    metavar="OP",
    help="A file that holds a matrix, or one of blur:sigma=1,size=5  downsample:factor=2  "
    "convolution:kernel=psf.tif  mask:keep=mask.png  fourier:keep=0.25  radon:angles=36",
)
Operator = Annotated[str, OPERATOR]
LOCAL_NOISE = (
    "The standard deviation of the noise, in the data's units (0 to 255 for 8-bit images), "
    "or poisson:gain=2,sigma=3 for photon counts."
)
NOISE = (
    "The standard deviation of the noise, in the data's units (0 to 255 for 8-bit images); "
    "poisson:gain=2,sigma=3 for photon counts; a file with a deviation for each entry; "
    "or a statistics file of noise alone."
)

Order = Literal["rows", "columns"] | None
Device = Annotated[
    str | None, Parameter(metavar="NAME", help="Compute with torch on a device, such as cuda.")
]


_READING = Parameter(name="*", group=Group("Reading the samples", sort_key=1))


@_READING
@dataclass(frozen=True, kw_only=True)
class Reading:
    """The options of every command that reads data."""

    samples_last: Annotated[
        bool, Parameter(help="Files have one sample per column, as is usual in MATLAB.")
    ] = False
    flat_order: Annotated[
        Order, Parameter(help="How a flat list runs through an image. MATLAB's x(:) is columns.")
    ] = None


@_READING
@dataclass(frozen=True, kw_only=True)
class Gathering(Reading):
    """The options of the commands that gather moments."""

    categories: Annotated[
        str | None,
        Parameter(
            metavar="A,B", help="Columns of text or codes to use, as a 0 or 1 for each level."
        ),
    ] = None
    sample_weight: Annotated[str | None, data("How many times each sample counts.")] = None
    scheduler: Annotated[
        str | None, Parameter(metavar="ADDRESS", help="Compute on this Dask scheduler's workers.")
    ] = None
    device: Device = None


PLAIN_READING, PLAIN_GATHERING = Reading(), Gathering()
