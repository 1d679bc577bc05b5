"""The file of a local map, against its specification. Never write the version 2 file again."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from scipy import ndimage
from scipy.sparse.linalg import aslinearoperator

import rankmap
from rankmap._io import container

RELEASED = Path(__file__).parents[1] / "models" / "version_2" / "local.safetensors"


def enlarge(image, axis, factor):
    count = image.shape[axis]
    places = (np.arange(count * factor) - (factor - 1) / 2) / factor
    t = abs(places[:, None] - np.arange(-3, count + 3))
    pieces = (
        (4 * t**3 - 7 * t**2 + 3) / 3,
        (t - 1) * (t - 2) * (15 - 7 * t) / 12,
        (t - 2) * (t - 3) ** 2 / 12,
    )
    matrix = (
        np.select([t < 1, t < 2, t < 3], pieces)
        @ np.eye(count)[np.pad(range(count), 3, "symmetric")]
    )
    return np.moveaxis(np.tensordot(matrix, image, (1, axis)), 0, axis)


def stage_by_the_manual(views, settings, tensors, deviations):
    """Return a stage's change and its spread, one patch at a time, for a grey image."""
    shape, (size, _), (stride, _), zoom = (
        views[0].shape,
        *(settings[k] for k in ("patch", "stride", "zoom")),
    )
    views = np.stack(views, axis=-1)
    for axis in np.flatnonzero(np.array(zoom) == 2):
        starts = np.arange(0, shape[axis], 2)
        views = (views.take(starts, axis) + views.take(starts + 1, axis, mode="clip")) / 2
    margin = 2 * size
    padded = np.pad(views, [(margin, margin)] * 2 + [(0, 0)], "symmetric")
    bell = np.exp(-(((np.arange(size) - (size - 1) / 2) / (0.4 * size)) ** 2) / 2)
    sums = np.zeros((3, *padded.shape[:2]))
    rows, columns = (
        range(margin - lead, margin + n + (size - 1) // 4 - size + stride, stride)
        for lead, n in zip(settings["lead"], views.shape, strict=False)
    )
    for row in rows:
        for column in columns:
            where = slice(row, row + size), slice(column, column + size)
            patch = padded[where][..., 0].ravel()
            features, edges = patch @ tensors["basis"], tensors["energy_edges"]
            node = sum(tensors["brightness_edges"] < patch.mean()) * (len(edges) + 1)
            node += sum(edges < features @ features)
            for level in range(settings["levels"]):
                filters, mixes, offsets = (
                    tensors[f"level{level}.{name}"][node]
                    for name in ("filters", "mixes", "offsets")
                )
                node = node * len(offsets) + ((features @ filters) ** 2 @ mixes + offsets).argmin()
            output = padded[where].ravel() @ tensors["weights"][node] + tensors["biases"][node]
            values = np.array([output, deviations[node % len(deviations)], np.ones(size**2)])
            sums[:, *where] += values.reshape(3, size, size) * np.outer(bell, bell)
    inner = sums[:, margin:-margin, margin:-margin]
    change, spread = inner[:2] / inner[2]
    for axis, factor in enumerate(zoom):
        change, spread = enlarge(change, axis, factor), spread.repeat(factor, axis)
    return change[: shape[0], : shape[1]], spread[: shape[0], : shape[1]]


def predict_by_the_manual(path, image):
    with safe_open(path, framework="numpy") as file:
        assert file.metadata()["format_version"] == "2"
        header = json.loads(file.metadata()["header"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    y, mode = (
        (image - tensors["input.offset"]) / tensors["input.scale"],
        header["start"].get("mode"),
    )
    x = first = ndimage.convolve(y, tensors["start.wiener"], mode=mode) if mode else y
    for turn, settings in enumerate(header["stages"]):
        views = [x, first - x][: 1 + bool(turn)]
        if mode:
            residual = y - ndimage.convolve(x, tensors["start.kernel"], mode=mode)
            views.append(ndimage.convolve(residual, tensors["start.step"], mode="constant"))
        own = container.under(f"stage{turn}", tensors)
        change, spread = stage_by_the_manual(views, settings, own, tensors["deviations"])
        x = x + change
    spread *= np.interp(x, *tensors["calibration.by_brightness"])
    spread *= np.interp(spread, *tensors["calibration.by_spread"])
    return x * tensors["output.scale"] + tensors["output.offset"], spread * tensors["output.scale"]


def assert_follows_the_manual(path, clean):
    model = rankmap.load(path)
    (observed,), _ = model.simulate([clean], seed=0)
    (restored,), (bars,) = model.predict([observed], return_std=True)
    np.testing.assert_allclose([restored, bars], predict_by_the_manual(path, observed), atol=1e-4)
    return model


def test_a_saved_map_is_what_the_manual_says(denoiser, phantoms, tmp_path):
    denoiser.save(tmp_path / "map")
    assert (
        assert_follows_the_manual(tmp_path / "map", phantoms[35, :29, :22]).summary()
        == denoiser.summary()
    )


def test_the_released_file_opens_whole(phantoms):
    model = assert_follows_the_manual(RELEASED, phantoms[35, :29, :22])
    assert model.summary()["experts"] == [40, 40, 40]
    evaluation = model.evaluate(phantoms[30:])  # It needs the operator and the noise.
    assert evaluation.error < 0.5 * evaluation.unchanged_error


def test_a_denoiser_opens_and_runs_without_scikit_learn_or_scipy(denoiser, tmp_path):
    denoiser.save(tmp_path / "map")
    code = "import sys, numpy, rankmap; rankmap.load('map').predict(numpy.ones((1, 9, 9)));"
    code += "assert not {'sklearn', 'scipy.sparse'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


@pytest.mark.parametrize("name", ["stage1.weights", "stage0.level0.mixes", "deviations"])
def test_a_file_whose_parts_disagree_is_refused(tmp_path, name):
    header, tensors = container.read(RELEASED)
    container.write(tmp_path / "map", header, tensors | {name: tensors[name][:, 1:]}, 2)
    with pytest.raises(ValueError, match=f"inconsistent: {name}"):
        rankmap.load(tmp_path / "map")


def test_an_operator_that_is_code_is_not_saved(phantoms, tmp_path):
    operator = aslinearoperator(np.eye(64)[::2])
    model = rankmap.LocalMap(operator, 0.1, stages=0).fit(phantoms[:4, :8, :8])
    with pytest.raises(ValueError, match="cannot hold code"):
        model.save(tmp_path / "map")
    assert not list(tmp_path.iterdir())
