"""Every command's arguments and help. The work is imported on use, so that help is quick."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

from rankmap import __version__
from rankmap._cli import options as o
from rankmap._cli.options import PLAIN_GATHERING, PLAIN_READING, Gathering, Reading, Setting

app = App(
    name="rankmap",
    help="The best low-rank linear map, in closed form.\n\n"
    "Data is FILE, FILE:KEY, a folder of images, or a quoted glob of images.",
    version=__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=()),
)
fit = App(name="fit", help="Fit a map and save it.", sort_key=1)
app.command(fit)


def _fit(*arguments: Any, **parameters: Any) -> None:
    from rankmap._cli.fit import fit_and_save

    fit_and_save(*arguments, **parameters)


@fit.command(sort_key=-1)
def local(
    data: Annotated[str, o.data("Clean samples; or with CLEAN, what was observed.")],
    clean: Annotated[
        str | None, o.data("The target of each observation. It may be noisy too.")
    ] = None,
    /,
    *,
    output: o.ModelOutput,
    noise: Annotated[Setting | None, o.setting(o.LOCAL_NOISE, "S")] = None,
    operator: Annotated[str | None, o.OPERATOR] = None,
    patch: Annotated[
        Setting, o.setting("A patch's length, or one for each axis, as in 3/8/8.", "N")
    ] = "auto",
    experts: Annotated[
        Setting, o.setting("The kinds of patch, each with its own map.", "N")
    ] = "auto",
    stages: Annotated[Setting, o.setting("How many times the estimate is refined.", "N")] = "auto",
    rank: Annotated[Setting | None, o.setting("A limit on each expert's rank.", "R")] = None,
    channels: Annotated[
        o.Switch, Parameter(help="Whether a sample's last axis holds channels.")
    ] = "auto",
    random_state: Annotated[int, Parameter(metavar="N", help="The seed.")] = 0,
    axes: Annotated[
        int | None,
        Parameter(
            metavar="N",
            help="The axes of one sample, channels included. Give it if the file is one sample: "
            "2 for a grey image, or 3 for a z-stack.",
        ),
    ] = None,
    reading: Reading = PLAIN_READING,
) -> None:
    """Restore photographs, volumes or signals of any size, patch by patch."""
    from rankmap._cli.local_fit import fit_and_save

    known = {
        "noise": noise,
        "operator": operator,
        "channels": None if channels == "auto" else o.ANSWERS[channels],
    }
    design = {"patch": patch, "experts": experts, "stages": stages, "rank": rank}
    fit_and_save(data, clean, output, reading, axes, random_state=random_state, **known, **design)


@fit.command(sort_key=0)
def autoencoder(
    data: o.Clean,
    /,
    *,
    output: o.ModelOutput,
    rank: o.Rank = None,
    affine: o.Affine = True,
    missing: o.Missing = "refuse",
    reading: Gathering = PLAIN_GATHERING,
) -> None:
    """Compress: map x to its reconstruction."""
    _fit("autoencoder", data, None, output, reading, rank=rank, affine=affine, missing=missing)


@fit.command(sort_key=1)
def denoiser(
    data: o.Clean,
    /,
    *,
    output: o.ModelOutput,
    noise: Annotated[Setting, o.setting(f"{o.NOISE} Or auto, if DATA is noisy itself.", "S")],
    rank: o.Rank = None,
    affine: o.Affine = True,
    shrinkage: o.Shrinkage = "auto",
    missing: o.Missing = "refuse",
    reading: Gathering = PLAIN_GATHERING,
) -> None:
    """Denoise: map x + noise to x."""
    shared = {"rank": rank, "affine": affine, "shrinkage": shrinkage, "missing": missing}
    _fit("denoiser", data, None, output, reading, noise=noise, **shared)


@fit.command(sort_key=2)
def forward(
    data: o.Clean,
    /,
    *,
    output: o.ModelOutput,
    operator: o.Operator,
    rank: o.Rank = None,
    affine: o.Affine = True,
    shrinkage: o.Shrinkage = "auto",
    reading: Gathering = PLAIN_GATHERING,
) -> None:
    """Imitate a known operator F: map x to F x."""
    shared = {"rank": rank, "affine": affine, "shrinkage": shrinkage}
    _fit("forward", data, None, output, reading, operator=operator, **shared)


@fit.command(sort_key=3)
def inverse(
    data: o.Clean,
    /,
    *,
    output: o.ModelOutput,
    operator: o.Operator,
    noise: Annotated[Setting, o.setting(o.NOISE, "S")],
    rank: o.Rank = None,
    affine: o.Affine = True,
    shrinkage: o.Shrinkage = "auto",
    missing: o.Missing = "refuse",
    reading: Gathering = PLAIN_GATHERING,
) -> None:
    """Undo a known operator F: map F x + noise to x."""
    shared = {"rank": rank, "affine": affine, "shrinkage": shrinkage, "missing": missing}
    _fit("inverse", data, None, output, reading, operator=operator, noise=noise, **shared)


@fit.command(sort_key=4)
def regression(
    inputs: o.Inputs,
    targets: o.Targets = None,
    /,
    *,
    output: o.ModelOutput,
    rank: o.RankOrAuto = None,
    alpha: o.Alpha = "auto",
    scale: Annotated[
        o.Switch, Parameter(help="Whether the penalty takes each input in units of its own spread.")
    ] = "auto",
    affine: o.Affine = True,
    cv: Annotated[
        Setting | None,
        o.setting("Judge auto on N consecutive folds, not by generalised cross-validation.", "N"),
    ] = None,
    groups: Annotated[
        str | None, o.data("With --cv, keep groups whole: a label column of INPUTS, or a file.")
    ] = None,
    time_series: Annotated[
        bool, Parameter(help="With --cv, test only on samples later than the training ones.")
    ] = False,
    missing: o.Missing = "refuse",
    reading: Gathering = PLAIN_GATHERING,
) -> None:
    """Learn from pairs: map inputs to targets."""
    folds = {"cv": cv, "groups": groups, "time_series": time_series}
    shared = {"rank": rank, "alpha": alpha, "affine": affine, "missing": missing}
    _fit("regression", inputs, targets, output, reading, scale=o.ANSWERS[scale], **shared, **folds)


@fit.command(sort_key=5)
def operator(
    inputs: Annotated[str, o.data("The images, or a statistics file of pairs.")],
    targets: Annotated[str | None, o.data("The data measured from each image.")] = None,
    /,
    *,
    output: o.ModelOutput,
    rank: o.RankOrAuto = None,
    alpha: o.Alpha = "auto",
    image_weights: Annotated[
        Setting | None, o.setting("The images' inner product: a file of weights, or one.", "W")
    ] = None,
    data_weights: Annotated[
        Setting | None, o.setting("The data's inner product: a file of weights, or one.", "W")
    ] = None,
    reading: Gathering = PLAIN_GATHERING,
) -> None:
    """Learn an unknown operator and its SVD from pairs, for solve."""
    weights = {"image_weights": image_weights, "data_weights": data_weights}
    _fit("operator", inputs, targets, output, reading, rank=rank, alpha=alpha, **weights)


@app.command(sort_key=2)
def apply(
    model: o.Model,
    inputs: Annotated[str, o.data("The samples to map.")],
    /,
    *,
    output: o.DataOutput,
    rank: o.LowerRank = None,
    std: Annotated[
        str | None, Parameter(metavar="PATH", help="Also write each output's error bar.")
    ] = None,
    novelty: Annotated[
        str | None,
        Parameter(metavar="PATH", help="Also write each input's novelty: about 1 if typical."),
    ] = None,
    impute: Annotated[
        bool, Parameter(help="Write the inputs with their gaps filled, in place of the outputs.")
    ] = False,
    reading: Reading = PLAIN_READING,
    device: o.Device = None,
) -> None:
    """Run samples through a model."""
    from rankmap._cli.apply import apply_model

    apply_model(model, inputs, output, rank, std, novelty, reading, device, impute=impute)


@app.command(sort_key=3)
def solve(
    model: Annotated[Path, Parameter(help="A model file from fit operator.")],
    data: Annotated[str, o.data("The measurements to invert.")],
    /,
    *,
    output: o.DataOutput,
    noise: Annotated[
        Setting, o.setting("The standard deviation of the noise on the data.", "S")
    ] = "auto",
    rank: o.LowerRank = None,
    outside_span: Annotated[
        str | None,
        Parameter(
            metavar="PATH",
            help="Also write the fraction of each sample that the training pairs do not span.",
        ),
    ] = None,
    reading: Reading = PLAIN_READING,
) -> None:
    """Find the images that explain new data, with a learned operator."""
    from rankmap._cli.apply import solve_model

    solve_model(model, data, output, noise, rank, outside_span, reading)


@app.command(sort_key=4)
def report(
    model: o.Model,
    test: Annotated[str, o.data("Held-out clean samples; with TARGETS, held-out inputs.")],
    targets: Annotated[str | None, o.data("The target of each input, if not in TEST.")] = None,
    /,
    *,
    output: Annotated[Path, o.output("The page to write.")] = Path("report.html"),
    compare: Annotated[str | None, o.data("Another method's output for each test sample.")] = None,
    reading: Reading = PLAIN_READING,
) -> None:
    """Judge a model on held-out data, in one HTML page."""
    from rankmap._cli.report import report_on

    report_on(model, test, targets, output, compare, reading)


@app.command(sort_key=5)
def info(
    file: Annotated[Path, Parameter(help="A model or statistics file.")],
    /,
    *,
    json: Annotated[bool, Parameter(help="Print JSON, for programs.")] = False,
) -> None:
    """Describe a model or a statistics file."""
    from rankmap._cli.info import describe_file

    describe_file(file, as_json=json)


@app.command(sort_key=6)
def stats(
    data: Annotated[str, o.data("Clean samples, noise alone, or the inputs of pairs.")],
    targets: o.Targets = None,
    /,
    *,
    output: o.StatisticsOutput,
    reading: Gathering = PLAIN_GATHERING,
) -> None:
    """Save the statistics of data, which fit takes in its place."""
    from rankmap._cli.statistics import save_statistics

    save_statistics(data, targets, output, reading)


@app.command(sort_key=7)
def merge(
    files: Annotated[list[Path], Parameter(help="Statistics files.")],
    /,
    *,
    output: o.StatisticsOutput,
) -> None:
    """Add up statistics files, from several sites or days."""
    from rankmap._cli.statistics import merge_statistics

    merge_statistics(files, output)


@app.command(sort_key=0)
def demo(
    name: Annotated[Literal["deblur", "tomography"], Parameter(help="Which one.")] = "deblur",
    /,
    *,
    data: Annotated[
        str | None,
        Parameter(metavar="FILE", help="Use this file's train_images and test_images (MedMNIST)."),
    ] = None,
    output: Annotated[Path, o.output("The folder to write to.")] = Path("rankmap-demo"),
) -> None:
    """Restore sample images, and write a picture, the model and its report."""
    from rankmap._cli.demo import run_demo

    run_demo(name, data, output)
