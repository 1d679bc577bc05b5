"""The same numbers in every array format, written without rankmap."""

import json
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import h5py
import hdf5storage
import numpy as np
import pytest
import scipy.io
import scipy.sparse
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from numpy.testing import assert_array_equal

import rankmap
from rankmap._io.read import open_data, open_matrix


def save_hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def save_zarr(path, **arrays):
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(
            name, data=array, chunks=(2,) * array.ndim if array.size < 20 else "auto"
        )


def save_v73(path, **arrays):
    hdf5storage.savemat(str(path), arrays, store_python_metadata=False)


SAVERS = {
    "c.npy": lambda path, x: np.save(path, x),
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "swapped.npy": lambda path, x: np.save(path, x.astype(x.dtype.newbyteorder())),
    "plain.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "v5.mat": lambda path, **arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "v73.mat": save_v73,
    "data.h5": save_hdf5,
    "group.zarr": save_zarr,
    "v2.zarr": lambda path, x: zarr.save_array(path, x, zarr_format=2),
}
KEYED = ["plain.npz", "v5.mat", "v73.mat", "data.h5", "group.zarr"]
LAZY = ["c.npy", "fortran.npy", "v73.mat", "data.h5", "group.zarr"]


def saved(folder, name, x):
    SAVERS[name](folder / name, x=x)
    return folder / name


def npy_header(file, shape):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("dtype", ["float32", "uint16", "complex128", "bool"])
def test_every_format_gives_the_stored_array(tmp_path, rng, name, dtype):
    x = rng.integers(0, 2 if dtype == "bool" else 999, (7, 3, 4)).astype(dtype)
    x = x + 0.5j if dtype == "complex128" else x
    path = saved(tmp_path, name, x)
    path = path.rename(path.with_name(name.upper()))
    assert_array_equal(rankmap.read(path), x, strict=True)
    assert_array_equal(rankmap.read(path, samples_last=True), x.transpose(2, 0, 1), strict=True)


@pytest.mark.parametrize("name", LAZY)
@pytest.mark.parametrize("samples_last", [False, True])
def test_lazy_values_survive_pickling_threads_and_a_change_of_folder(
    tmp_path, monkeypatch, rng, name, samples_last
):
    x = rng.normal(size=(9, 3, 8))
    saved(tmp_path, name, x)
    monkeypatch.chdir(tmp_path)
    values = pickle.loads(pickle.dumps(open_data(name, samples_last=samples_last).values))
    monkeypatch.chdir(tmp_path.parent)
    x = x.transpose(2, 0, 1) if samples_last else x
    assert not isinstance(values, np.ndarray)
    assert (values.shape, values.dtype, values.ndim, len(values)) == (x.shape, x.dtype, 3, len(x))
    indices = [*(np.s_[i : i + 3] for i in range(11)), -1, [5, 0], np.s_[::-2], np.s_[1:4, :2, 1]]
    with ThreadPoolExecutor(4) as pool:
        for index, block in zip(indices, pool.map(values.__getitem__, indices), strict=True):
            assert_array_equal(block, x[index], strict=True)


@given(
    x=hnp.arrays(
        hnp.integer_dtypes() | hnp.floating_dtypes(), hnp.array_shapes(max_dims=4, max_side=4)
    ),
    fortran=st.booleans(),
    samples_last=st.booleans(),
    span=st.slices(4),
)
def test_slices_of_npy_match_numpy(tmp_path_factory, x, fortran, samples_last, span):
    path = saved(tmp_path_factory.mktemp("npy"), "fortran.npy" if fortran else "c.npy", x)
    expected = np.moveaxis(x, -1, 0) if samples_last else x
    assert_array_equal(open_data(path, samples_last=samples_last).values[span], expected[span])


@pytest.mark.parametrize("samples_last", [False, True])
def test_a_slice_of_a_large_file_reads_little(tmp_path, samples_last):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (3000, 3000))
    x[[5, 2999], [2999, 5]] = 7
    x.flush()
    tracemalloc.start()
    block = open_data(tmp_path / "x.npy", samples_last=samples_last).values[4:8]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(block, x[4:8])
    assert peak < x.nbytes / 20


@pytest.mark.parametrize("name", KEYED)
def test_several_arrays_need_a_key(tmp_path, name):
    path = tmp_path / name
    SAVERS[name](path, train=np.zeros((5, 3)), test=np.ones((2, 3)))
    assert_array_equal(rankmap.read(f"{path}:test"), np.ones((2, 3)))
    for source in (path, f"{path}:other"):
        with pytest.raises(ValueError, match=r"(?=.*train \(5×3\))(?=.*test \(2×3\)).*FILE:KEY"):
            rankmap.read(source)


@pytest.mark.parametrize("name", ["v5.mat", "v73.mat"])
def test_matlab_structures_are_searched_and_text_is_passed_over(tmp_path, name):
    x = np.arange(6.0).reshape(2, 3)
    SAVERS[name](tmp_path / name, note="June", run={"by": "lab", "scan": {"x": x}})
    assert_array_equal(rankmap.read(tmp_path / name), x)
    assert_array_equal(rankmap.read(f"{tmp_path / name}:run.scan.x"), x)


def test_doubles_that_matlab_packed_as_integers_are_doubles(tablet_file):
    assert scipy.io.loadmat(tablet_file)["wv"].dtype == np.uint16
    assert rankmap.read(f"{tablet_file}:wv").dtype == np.float64


def save_sparse_v73(path, matrix):
    save_v73(path, note="sparse")
    matrix = matrix.tocsc()
    with h5py.File(path, "r+") as file:
        group = file.create_group("F")
        group.attrs.update(MATLAB_class=np.bytes_("double"), MATLAB_sparse=matrix.shape[0])
        group.update(
            data=matrix.data, ir=matrix.indices.astype("u8"), jc=matrix.indptr.astype("u8")
        )


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("f.npz", scipy.sparse.save_npz),
        ("f.mtx", scipy.io.mmwrite),
        ("f.mat", lambda path, matrix: scipy.io.savemat(path, {"F": matrix})),
        ("f.mat", save_sparse_v73),
    ],
)
def test_sparse_matrices_stay_sparse(tmp_path, rng, name, save):
    dense = rng.normal(size=(5, 7)) * (rng.random((5, 7)) < 0.3)
    save(tmp_path / name, scipy.sparse.coo_array(dense))
    for matrix in (rankmap.read(tmp_path / name), open_matrix(tmp_path / name)):
        assert isinstance(matrix, scipy.sparse.csr_array)
        assert_array_equal(matrix.toarray(), dense)
    assert_array_equal(open_data(tmp_path / name, samples_last=True).values, dense.T)


def test_sparse_indices_out_of_range_are_refused(tmp_path):
    parts = {"data": [1.0], "indices": [10**8], "indptr": [0, 1]}
    np.savez(tmp_path / "f.npz", format="csr", shape=[1, 2], **parts)
    with pytest.raises(ValueError, match="damaged"):
        open_matrix(tmp_path / "f.npz")


def test_an_operator_has_two_axes(tmp_path):
    assert_array_equal(open_matrix(saved(tmp_path, "data.h5", np.eye(3))), np.eye(3), strict=True)
    with pytest.raises(ValueError, match=r"2×3×4 values.*matrix"):
        open_matrix(saved(tmp_path, "c.npy", np.ones((2, 3, 4))))


def test_pickles_are_never_opened(tmp_path):
    objects = np.array([{}, []], object)
    (tmp_path / "x.pkl").write_bytes(pickle.dumps(np.ones(3)))
    (tmp_path / "x.zarr").mkdir()
    about = {"zarr_format": 2, "shape": [3], "chunks": [3], "dtype": "<f8", "order": "C"}
    about |= {"fill_value": 0, "filters": None, "compressor": {"id": "pickle"}}
    (tmp_path / "x.zarr" / ".zarray").write_text(json.dumps(about))
    paths = [saved(tmp_path, name, objects) for name in ("c.npy", "plain.npz")]
    for path in (*paths, tmp_path / "x.pkl", tmp_path / "x.zarr"):
        with pytest.raises(ValueError, match=r"can run code|.pickle.\}"):
            rankmap.read(path)


@pytest.mark.parametrize("name", ["c.npy", "plain.npz", "v5.mat", "v73.mat", "data.h5"])
def test_truncated_files_are_refused_on_opening(tmp_path, rng, name):
    path = saved(tmp_path, name, rng.normal(size=(50, 20)))
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(ValueError, match=f"{name}.*damaged"):
        open_data(path)


def test_absurd_sizes_are_refused_on_opening(tmp_path):
    shape = (10**10, 1000)
    with (tmp_path / "x.npy").open("wb") as file:
        npy_header(file, shape)
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive, archive.open("x.npy", "w") as file:
        npy_header(file, shape)
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", shape, "f8", chunks=(10, 1000))
    zarr.create_array(tmp_path / "x.zarr", shape=shape, dtype="f8", chunks=(10, 1000))
    for name in ("x.npy", "x.npz", "x.h5", "x.zarr"):
        with pytest.raises(ValueError, match=r"declares 10000000000×1000 values \(80 TB\)"):
            open_data(tmp_path / name)
    banner = "%%MatrixMarket matrix coordinate real general\n"
    for sizes in (f"{10**14} 3 1", f"3 3 {10**14}"):
        (tmp_path / "x.mtx").write_text(f"{banner}{sizes}\n1 1 1\n")
        with pytest.raises(MemoryError, match="needs about"):
            open_matrix(tmp_path / "x.mtx")


@pytest.mark.parametrize(
    ("x", "message"),
    [(np.ones((0, 3)), "no samples"), (np.array(1.0), "no samples"), (np.array(["a"]), "not numb")],
)
def test_arrays_that_are_not_samples(tmp_path, x, message):
    with pytest.raises(ValueError, match=message):
        rankmap.read(saved(tmp_path, "c.npy", x))


def test_names_that_look_like_keys_or_globs(tmp_path):
    folder = tmp_path / "run [2] 12:30"
    folder.mkdir()
    np.savez(folder / "x.npz", **{"a:b": np.ones(2), "c": np.zeros(2)})
    assert_array_equal(rankmap.read(f"{folder}/x.npz:a:b"), np.ones(2))
    for name in ("y.npz", "y.npz:a", "*.png"):
        with pytest.raises(FileNotFoundError, match="Check the"):
            rankmap.read(folder / name)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    path = saved(tmp_path, "data.h5", np.ones(3))
    monkeypatch.delitem(sys.modules, "rankmap._io.formats.hdf5", raising=False)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match="pip install h5py"):
        rankmap.read(path)


def test_reading_npy_loads_no_heavy_library(tmp_path):
    path = saved(tmp_path, "c.npy", np.ones(3))
    code = "import sys, rankmap; rankmap.read(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"pandas", "scipy", "pyarrow", "PIL", "h5py"} & set(loaded)


@pytest.mark.parametrize("samples_last", [False, True])
@pytest.mark.parametrize("name", ["hdf5", "zarr"])
def test_small_blocks_unpack_each_chunk_once(tmp_path, rng, monkeypatch, name, samples_last):
    x, path = rng.normal(size=(50, 4)), tmp_path / f"x.{name}"
    stored, chunks = (x.T, (2, 20)) if samples_last else (x, (20, 2))
    if name == "zarr":
        zarr.create_array(path, shape=stored.shape, dtype=float, chunks=chunks)[:] = stored
    else:
        with h5py.File(path, "w") as file:
            file.create_dataset("x", data=stored, chunks=chunks, compression="gzip")
    assert_array_equal(pickle.loads(pickle.dumps(open_data(path).values))[1:3], stored[1:3])

    stored_array, spans = zarr.Array if name == "zarr" else h5py.Dataset, []
    get = stored_array.__getitem__
    monkeypatch.setattr(
        stored_array, "__getitem__", lambda x, at: spans.append(at[samples_last]) or get(x, at)
    )
    values = open_data(path, samples_last=samples_last).values
    values[:3][:] = 0  # A block is the caller's own.
    assert_array_equal(np.concatenate([values[row : row + 7] for row in range(0, 50, 7)]), x)
    assert spans == [slice(0, 20), slice(20, 40), slice(40, 50)]
