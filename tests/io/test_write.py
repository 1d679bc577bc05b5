"""What rankmap writes, read back by other means."""

import csv

import h5py
import hdf5storage
import numpy as np
import openpyxl
import pandas as pd
import png
import pytest
import scipy.io
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rankmap
from rankmap._io.dataset import Dataset
from rankmap._io.formats import matlab
from rankmap._io.read import open_data
from rankmap._io.write import write_data


def write(path, x, **options):
    blocks = (x[row : row + 2].reshape(-1, x[0].size) for row in range(0, len(x), 2))
    write_data(path, blocks, **{"shape": x.shape, "dtype": x.dtype} | options)
    return path


def load_hdf5(path):
    with h5py.File(path) as file:
        return file["data"][:]


def load_npz(path):
    with np.load(path) as file:
        return file["data"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


ARRAYS = {
    "o.NPY": np.load,
    "o.npz": load_npz,
    "o.mat": lambda path: scipy.io.loadmat(path)["data"],
    "o.h5": load_hdf5,
    "o.zarr": lambda path: zarr.open_array(path)[:],
}
TABLES = {
    "o.csv": pd.read_csv,
    "o.tsv": lambda path: pd.read_csv(path, sep="\t"),
    "o.parquet": pd.read_parquet,
    "o.xlsx": lambda path: pd.read_excel(path, engine="openpyxl"),
}


@pytest.mark.parametrize("name", ARRAYS)
@pytest.mark.parametrize("samples_last", [False, True])
def test_arrays(tmp_path, rng, name, samples_last):
    x = rng.normal(size=(5, 3, 4)).astype("f4") + np.complex64(1j)
    write(tmp_path / name, x * 0)
    path = write(tmp_path / name, x, samples_last=samples_last)
    assert_array_equal(ARRAYS[name](path), x.transpose(1, 2, 0) if samples_last else x, strict=True)
    assert_array_equal(rankmap.read(path, samples_last=samples_last), x)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("samples_last", "factor"), [(False, 1), (True, 1j)])
def test_large_matlab_files_are_v73(tmp_path, monkeypatch, rng, samples_last, factor):
    monkeypatch.setattr(matlab, "_LARGEST_V5", 0)
    x = rng.normal(size=(5, 3, 4)) * factor
    path = write(tmp_path / "o.mat", x, samples_last=samples_last)
    assert scipy.io.matlab.matfile_version(path) == (2, 0)
    stored = hdf5storage.loadmat(str(path))["data"]
    assert_array_equal(stored, x.transpose(1, 2, 0) if samples_last else x)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("samples_last", [False, True])
def test_tables_carry_names_and_labels(tmp_path, rng, name, samples_last):
    x = rng.normal(size=(3, 2))
    like = Dataset(x, labels={"sample": ("007", 'a, "b"', "é")})
    path = write(tmp_path / name, x, columns=["u", "v"], like=like, samples_last=samples_last)
    frame = TABLES[name](path)
    frame = frame.set_index(frame.columns[0])
    frame = frame.T if samples_last else frame
    assert (list(frame.columns), tuple(frame.index)) == (["u", "v"], like.labels["sample"])
    assert_allclose(frame, x, rtol=1e-14)
    back = open_data(path, samples_last=samples_last)
    assert (back.columns, back.labels) == (("u", "v"), like.labels)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("shape", [(5,), (5, 2, 3)])
def test_tables_without_names_read_back_flat(tmp_path, rng, name, shape):
    x = rng.normal(size=shape)
    assert_allclose(rankmap.read(write(tmp_path / name, x)), x.reshape(5, -1), rtol=1e-15)


def test_text_never_becomes_a_formula(tmp_path):
    texts = ("=1+1", "+A1", "-A1", "@SUM(A1)")
    options = {"columns": ["=B2"], "like": Dataset(np.ones(4), labels={"id": texts})}
    x = -np.arange(4.0) - 1
    sheet = openpyxl.load_workbook(write(tmp_path / "o.xlsx", x, **options)).active
    assert [(cell.value, cell.data_type) for cell in (*sheet["A"][1:], sheet["B1"])] == [
        (text, "s") for text in (*texts, "=B2")
    ]
    header, *rows = csv.reader(write(tmp_path / "o.csv", x, **options).read_text().splitlines())
    assert header == ["id", "'=B2"]
    assert rows == [[f"'{text}", f"{value:g}"] for text, value in zip(texts, x, strict=True)]
    back = open_data(tmp_path / "o.csv")
    assert (back.columns, back.labels) == (("=B2",), {"id": texts})


@pytest.mark.parametrize("shape", [(3, 5, 4), (4, 5, 6, 3), (1, 5, 6)])
def test_tiff_stacks(tmp_path, rng, shape):
    x = rng.normal(size=shape)
    assert_array_equal(tifffile.imread(write(tmp_path / "o.tif", x)), x)
    assert_array_equal(rankmap.read(tmp_path / "o.tif"), x)


@pytest.mark.parametrize(("dtype", "top"), [("u1", 255), ("u2", 65535)])
@pytest.mark.parametrize("channels", [1, 3])
def test_folders_keep_names_and_depth_and_spare_other_files(tmp_path, dtype, top, channels):
    in_range = [top - 1] * 17  # An image that is mostly out of range would be refused.
    x = np.broadcast_to(np.array([-3, 1.6, 1e6, *in_range])[:, None], (2, 1, 20, channels))
    like = Dataset(np.zeros((2, 1, 20), dtype), files=("a.png", "more/b.tif"))
    (out := tmp_path / "out").mkdir()
    for name in ("notes.txt", "a.png"):
        (out / name).write_text("earlier")
    with pytest.warns(UserWarning, match="changed the images by 22%"):
        write(out, x, like=like)
    expected = np.repeat([0, 2, top, *in_range], channels).tolist()
    _, _, rows, about = png.Reader(bytes=(out / "a.png").read_bytes()).read()
    assert (list(next(rows)), 2 ** about["bitdepth"] - 1) == (expected, top)
    assert_array_equal(
        tifffile.imread(out / "more/b.tif").ravel(), np.array(expected, dtype), strict=True
    )
    assert sorted(path.name for path in out.iterdir()) == ["a.png", "more", "notes.txt"]
    assert (out / "notes.txt").read_text() == "earlier"


@pytest.mark.parametrize(("dtype", "suffix"), [("u1", ".png"), ("f4", ".tif")])
def test_folders_without_names_lose_nothing(tmp_path, rng, dtype, suffix):
    x = rng.uniform(0, 9, (11, 2, 3)).astype(dtype)
    data = open_data(write(f"{tmp_path}/v1.5/", x))
    assert data.files[:2] == (f"00{suffix}", f"01{suffix}")
    assert_array_equal(data.values[:], x, strict=True)


@pytest.mark.parametrize("name", ["o.png", "o.JPG", "o.bmp"])
def test_one_image(tmp_path, name):
    like = Dataset(np.zeros((1, 8, 8), np.uint8))
    with Image.open(write(tmp_path / name, np.full((1, 8, 8), 99.7), like=like)) as image:
        assert_array_equal(image, np.full((8, 8), 100))


def test_integers_are_clipped_at_any_width(tmp_path):
    write(tmp_path / "o.npy", np.array([-1e30, 1e30]), dtype=np.int64)
    assert np.sign(np.load(tmp_path / "o.npy")).tolist() == [-1, 1]


@pytest.mark.parametrize("name", [*ARRAYS, *TABLES, "o.tif", "images"])
@pytest.mark.parametrize("fault", ["interrupted", "too few", "too many"])
def test_a_failure_leaves_the_earlier_output(tmp_path, name, fault):
    def blocks():
        yield np.ones((2, 5, 6))
        if fault == "interrupted":
            raise KeyboardInterrupt
        if fault == "too many":
            yield from np.ones((2, 1, 5, 6))

    write(tmp_path / name, np.zeros((3, 5, 6)))
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt if fault == "interrupted" else ValueError):
        write_data(tmp_path / name, blocks(), shape=(3, 5, 6), dtype=float)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "message"),
    [
        ("o.docx", (2, 3), "f8", "end its name with"),
        ("o.xls", (2, 3), "f8", "end its name with"),
        ("o.csv", (2, 3), "c16", "complex"),
        ("o.xlsx", (2, 200, 200), "f8", "16,384 columns"),
        ("o.png", (2, 3, 3), "u1", "one image, not 2"),
        ("o.png", (1, 3, 3), "f8", "Write .tif"),
        ("o.jpg", (1, 3, 3), "u2", "Write .tif"),
        ("images", (2, 3), "u1", "not grey or RGB"),
    ],
)
def test_impossible_outputs_are_refused_before_any_work(tmp_path, name, shape, dtype, message):
    with pytest.raises(ValueError, match=message):
        write_data(tmp_path / name, iter(pytest.fail, None), shape=shape, dtype=dtype)
    assert not contents(tmp_path)


def test_inputs_and_unrelated_folders_are_never_replaced(tmp_path):
    x = np.ones((2, 3, 3), np.uint8)
    inputs = [open_data(write(tmp_path / name, x)) for name in ("images", "x.h5", "x.zarr")]
    zarr.save_group(tmp_path / "group.zarr", a=x, b=x)
    (tmp_path / "x.zarr" / "notes.txt").write_text("mine")
    (tmp_path / "folder.npy").mkdir()
    before = contents(tmp_path)
    for like in inputs:
        with pytest.raises(ValueError, match="overwrite the input"):
            write(like.path, x * 2, like=like)
    for name in ("group.zarr", "x.zarr", "folder.npy"):
        with pytest.raises(ValueError, match="Choose another"):
            write(tmp_path / name, x)
    assert contents(tmp_path) == before
