"""The manual's examples run as written."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

import rankmap
from rankmap._cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def pages_with(language, having=""):
    pages = [page for page in PAGES if any(having in f"\n{x}" for x in blocks(page, language))]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)


def test_the_reference_lists_every_public_name():
    listed = re.findall(
        r"^::: rankmap\.(\w+)$", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M
    )
    assert sorted(listed) == sorted(rankmap.__all__)


def write_the_files_that_commands_name(rng):
    images = (100 * rankmap.tomography.random_phantoms(60, (12, 12), seed=0)).clip(0, 255)
    for folder in ("photos", "train", "test", "blurred", "held-out", "noisy", "clean"):
        Path(folder).mkdir()
        blur = rankmap.operators.GaussianBlur(sigma=float(folder == "blurred"))
        for index, image in enumerate(blur.apply(images)):
            Image.fromarray(image.astype(np.uint8)).save(f"{folder}/{index}.png")
    for name in ("test", "observed", "truth", "network"):
        np.save(name, images + rng.normal(size=images.shape))
    Path("stacks").mkdir()
    tifffile.imwrite("stacks/0.tif", images[:12], photometric="minisblack")
    tifffile.imwrite("psf.tif", np.ones((3, 3), np.uint8))
    tifffile.imwrite("slide.tif", images[0].astype(np.uint8))
    Path("survey.csv").write_text("species,bill,mass\n" + "a,1.5,3\nb,2.5,\nb,2,5\na,1,2\n" * 5)
    for day in ("monday", "tuesday"):
        with h5py.File(f"{day}.h5", "w") as file:
            file["images"] = images
    rankmap.Denoiser(noise=1.0).fit(images).save("deblur.safetensors")
    tables = rng.normal(size=(2, 60, 3))
    for name, table in zip(("inputs", "targets"), tables, strict=True):
        np.savetxt(f"{name}.csv", table, delimiter=",")
    rankmap.ReducedRankRegression().fit(*tables).save("model.safetensors")


@pages_with("sh", having="\nrankmap ")
def test_commands_run(page, tmp_path, monkeypatch, rng):
    monkeypatch.chdir(tmp_path)
    write_the_files_that_commands_name(rng)
    lines = "".join(blocks(page, "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("rankmap ")]
    assert [main(command[1:]) for command in commands] == [0] * len(commands)
