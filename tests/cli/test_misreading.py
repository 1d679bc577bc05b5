"""Input that has two readings, and advice that must work when it is followed."""

import functools
import re
from pathlib import Path

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose
from PIL import Image
from scipy import io, ndimage, sparse

import rankmap
from rankmap._cli import main
from rankmap._cli.wording import for_the_shell
from rankmap.operators import Convolution, GaussianBlur, Mask, as_operator


@pytest.fixture
def images(shell, rng):
    images = ndimage.gaussian_filter(rng.normal(size=(60, 4, 6)), (0, 1, 1))
    np.save("images.npy", images)
    return images


def columns_of(images):
    """MATLAB's ``x(:)`` of each image, side by side."""
    return np.stack([image.flatten("F") for image in images], axis=1)


def assert_map(expected):
    assert_allclose(rankmap.load("m").coef, expected.coef_, atol=1e-9)


def test_flat_matlab_noise_and_weights(shell, images, rng):
    levels = rng.uniform(0.1, 1, (4, 6))
    io.savemat("a.mat", {"flat": columns_of([levels]), "rows": levels.ravel(), "image": levels})
    denoiser = rankmap.Denoiser(noise=levels).fit(images)
    assert "--flat-order columns" in shell.error("fit denoiser images.npy --noise a.mat:flat -o m")
    for noise in "flat --flat-order columns", "rows --flat-order rows", "image":
        shell(f"fit denoiser images.npy --noise a.mat:{noise} -o m")
        assert_map(denoiser)
    np.save("data.npy", data := rng.normal(size=(60, 5)))
    command = "fit operator images.npy data.npy --rank 2 --image-weights a.mat:flat -o m"
    assert "--flat-order" in shell.error(command)
    shell(f"{command} --flat-order columns")
    assert_map(rankmap.OperatorSVD(rank=2, image_weights=levels).fit(images, data))


def test_flat_matlab_samples_with_an_image_of_noise(shell, images, rng):
    np.save("levels.npy", levels := rng.uniform(0.1, 1, (4, 6)))
    io.savemat("a.mat", {"X": columns_of(images)})
    command = "fit denoiser a.mat --samples-last --noise levels.npy -o m"
    assert "--flat-order" in shell.error(command)
    shell(f"{command} --flat-order columns")
    assert_map(rankmap.Denoiser(noise=levels.flatten("F")).fit(columns_of(images).T))


@pytest.mark.parametrize("form", [np.array, sparse.csc_array])
@pytest.mark.parametrize("outputs", [24, 7])
def test_a_matlab_operator_acts_on_columns(shell, images, rng, form, outputs):
    matrix = rng.normal(size=(outputs, 24))
    io.savemat("a.mat", {"A": form(matrix)})
    command = "fit forward images.npy --operator a.mat --shrinkage 0 -o m"
    assert "--flat-order" in shell.error(command)
    shell(f"{command} --flat-order columns")
    results = rankmap.load("m").predict(images)
    assert_allclose(columns_of(results), matrix @ columns_of(images), atol=1e-8)


def test_flat_matlab_samples_for_a_model_of_images(shell, images):
    io.savemat("a.mat", {"X": columns_of(images), "A": np.eye(5, 24)})
    shell("fit denoiser images.npy --noise 0.1 -o m")
    for command in "apply m a.mat:X --samples-last -o out.npy", "report m a.mat:X --samples-last":
        assert "--flat-order" in shell.error(command)
        shell(f"{command} --flat-order columns")
    assert_allclose(np.moveaxis(np.load("out.npy"), -1, 0), rankmap.load("m").predict(images))
    assert "add --samples-last" in shell.error("fit forward a.mat:X --operator a.mat:A -o m")
    shell("fit forward a.mat:X --samples-last --operator a.mat:A -o m")


def test_images_for_a_model_of_flat_matlab_samples(shell, images):
    io.savemat("a.mat", {"X": columns_of(images)})
    shell("fit denoiser a.mat --samples-last --noise 0.1 -o m")
    assert "--flat-order" in shell.error("apply m images.npy -o out.npy")
    shell("apply m images.npy --flat-order columns -o out.npy")
    assert_allclose(np.load("out.npy"), rankmap.load("m").predict(columns_of(images).T))


def test_a_large_image_is_not_taken_for_flat_samples(shell, images, rng):
    shell("fit denoiser images.npy --noise 0.1 -o m")
    np.save("square.npy", square := rng.normal(0, 0.2, (24, 24)))
    np.savetxt("oblong.csv", ndimage.gaussian_filter(rng.normal(size=(40, 24)), 2), delimiter=",")
    np.save("other.npy", rng.normal(size=(30, 30)))
    Image.new("L", (24, 24)).save("picture.png")
    for name in "square.npy", "oblong.csv", "other.npy", "picture.png":
        assert "'rankmap fit local'" in shell.error(f"apply m {name} -o out.npy")
    shell("apply m square.npy --flat-order rows -o out.npy")
    assert_allclose(np.load("out.npy").ravel(), rankmap.load("m").predict(square).ravel())
    np.save("flat.npy", images.reshape(60, 24))
    shell("apply m flat.npy -o out.npy")


def test_a_point_spread_function_in_counts_and_a_mask_from_pictures(shell, rng):
    np.save("colour.npy", colour := rng.random((50, 5, 6, 3)))
    counts, keep = rng.integers(0, 256, (3, 3), np.uint8), rng.random((5, 6)) > 0.3
    Image.fromarray(counts).save("PSF.tif")
    Image.fromarray(keep).save("mask.png")
    operator = "mask:keep=mask.png@convolution:kernel=PSF.tif"
    shell(f"fit inverse colour.npy --operator {operator} --noise 0.1 -o m")
    expected = Mask((5, 6, 3), keep) @ Convolution(kernel=counts / counts.sum())
    assert_map(rankmap.InverseMap(operator=expected, noise=0.1).fit(colour))
    assert "cannot write" in shell.error(
        f"fit forward colour.npy --operator {operator} -o mask.png"
    )


@pytest.mark.parametrize(
    "command",
    [
        "fit regression x.npy y.npy --time-series",
        "fit inverse x.npy --operator blur --noise auto",
        "fit forward images.npy --operator radon:angles=0/60/120",
    ],
)
def test_advice_works_when_followed(shell, pairs, images, command):
    advice = re.findall(r"--(?:cv|noise) [\d.]*\d|degrees=yes", shell.error(f"{command} -o m"))[0]
    joint = " " if advice.startswith("--") else ","
    shell(f"{command.removesuffix(' --noise auto')}{joint}{advice} -o m")


def test_names_of_files_are_not_taken_for_python():
    message = "cannot read runs/rank=5/noise=0.1.npy, sample_weight.npy or blur:noise=3"
    assert for_the_shell(message) == message


def test_no_file_holds_a_local_path_or_a_private_argument(shell, images, tmp_path):
    Image.new("L", (3, 3), 9).save("psf.png")
    np.save("levels.npy", np.ones((4, 6)))
    here = tmp_path.as_posix()
    options = f"--operator convolution:kernel={here}/psf.png --noise {here}/levels.npy"
    shell(f"stats {here}/images.npy -o {here}/out.stats")
    shell(f"fit inverse {here}/images.npy {options} -o {here}/out.model")
    shell(f"report {here}/out.model {here}/images.npy --compare {here}/images.npy -o out.html")
    for suffix in "nc", "h5", "mat", "tif", "parquet":
        shell(f"apply {here}/out.model {here}/images.npy -o {here}/out.{suffix}")

    def flip(image, config):
        return image[::-1]

    class Flip:
        def __call__(self, image):
            return image[::-1]

        def __repr__(self):
            return here

    private = functools.partial(flip, config=here)
    for row, operator in enumerate(
        [private, Flip(), GaussianBlur() @ as_operator(private, (4, 6))]
    ):
        rankmap.ForwardMap(operator=operator).fit(images).save(f"out.{row}")
    assert not [
        path for path in Path().glob("out.*") if tmp_path.name.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize("shape", [(60, 4, 6, 1), (60, 1, 4, 6), (4, 6, 1)])
def test_an_axis_of_one_channel_is_taken(shell, images, shape):
    shell("fit denoiser images.npy --noise 0.1 -o m")
    np.save("new.npy", given := np.resize(images, shape))
    shell("apply m new.npy -o out.npy")
    expected = rankmap.load("m").predict(given.reshape(-1, 4, 6))
    assert_allclose(np.load("out.npy").reshape(-1, 4, 6), expected)


def test_latitudes_are_not_taken_for_the_samples_of_a_series_of_maps(rng, tmp_path, capsys):
    field = xarray.DataArray(rng.random((6, 8, 30)), dims=("lat", "lon", "time"), name="sst")
    with pytest.raises(ValueError, match="transpose"):
        rankmap.Autoencoder().fit(field)
    assert rankmap.Autoencoder().fit(field.transpose("time", ...)).map_.input_shape == (6, 8)

    field.to_netcdf(tmp_path / "sea.nc", engine="h5netcdf")
    model = tmp_path / "model.safetensors"
    command = ["fit", "autoencoder", str(tmp_path / "sea.nc"), "-o", str(model)]
    assert main(command) == 1
    assert "--samples-last" in capsys.readouterr().err
    assert main([*command, "--samples-last"]) == 0
    assert rankmap.load(model).input_shape == (6, 8)
