"""No input is replaced, and every output name holds its old or its new content at every moment."""

import errno
import os
import stat
import tempfile
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from PIL import Image
from safetensors.numpy import load_file

import rankmap
from rankmap._io import container
from rankmap._io.read import open_data
from rankmap._io.write import write_data

resource = pytest.importorskip("resource", reason="needs the links, pipes and limits of POSIX")

OLD, NEW = np.full((3, 5, 6), 1, np.uint8), np.full((3, 5, 6), 2, np.uint8)


def write(path, x=NEW, like=None):
    write_data(path, [x], shape=x.shape, dtype=x.dtype, like=like and open_data(like))
    return Path(path)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def a_glob_that_reaches_into_the_output():
    for name in ("scans/1.png", "scans/b/1.png", "scans/b/2.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(OLD[0]).save(name)
    return "scans/**/*.png", "scans/b"


def links_into_the_output():
    Path("links").mkdir()
    for file in write("out", OLD).iterdir():
        Path("links", file.name).symlink_to(file.absolute())
    return "links", "out"


def an_output_image_that_links_to_another_input():
    write("in", OLD), Path("out").mkdir()
    Path("out/0.png").symlink_to("../in/2.png")
    return "in", "out"


def a_hard_link():
    Path("out.npy").hardlink_to(write("in.npy", OLD))
    return "in.npy", "out.npy"


def external_links():
    write("out.h5", OLD)
    for name, to in {"in.h5": "between.h5", "between.h5": "out.h5"}.items():
        with h5py.File(name, "w") as file:
            file["data"] = h5py.ExternalLink(to, "data")
    return "in.h5:data", "out.h5"


def a_virtual_dataset():
    layout = h5py.VirtualLayout(OLD.shape, OLD.dtype)
    layout[:] = h5py.VirtualSource(write("out.h5", OLD).name, "data", OLD.shape)
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    return "in.h5", "out.h5"


def external_storage():
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("x", OLD.shape, "u1", external=[(write("out.npy", OLD), 128, OLD.size)])
    return "in.h5", "out.npy"


def a_store_in_the_input():
    zarr.open_group("in.zarr").create_array("x.zarr", data=OLD)
    return "in.zarr:x.zarr", "in.zarr/x.zarr"


def a_store_that_links_to_the_output():
    zarr.open_group("in.zarr")
    Path("in.zarr/x").symlink_to(write("out.zarr", OLD).absolute())
    return "in.zarr", "out.zarr"


@pytest.mark.parametrize(
    "arrange",
    [
        a_glob_that_reaches_into_the_output,
        links_into_the_output,
        an_output_image_that_links_to_another_input,
        a_hard_link,
        external_links,
        a_virtual_dataset,
        external_storage,
        a_store_in_the_input,
        a_store_that_links_to_the_output,
    ],
)
def test_no_input_is_replaced_however_it_is_reached(arrange):
    source, output = arrange()
    before = contents()
    with pytest.raises(ValueError, match="overwrite the input"):
        write(output, like=source)
    assert contents() == before


def test_an_output_may_lie_beside_or_below_its_input():
    write("in", OLD)
    for name in 2 * ["in/restored", "in/all.npy"]:
        assert_array_equal(rankmap.read(write(name, like="in")), NEW)


@pytest.mark.filterwarnings("ignore:Both zarr.json")
@pytest.mark.parametrize("name", ["o.npy", "o.nc", "images", "o.zarr", "2.zarr"])
def test_every_name_is_old_or_new_whenever_the_process_dies(monkeypatch, name):
    """A kill leaves the files as they are between two calls to the system, so look after each."""
    monkeypatch.setattr("rankmap._io.formats.zarr._CHUNK_BYTES", 30)
    zarr.save_array(name, OLD, zarr_format=2) if name == "2.zarr" else write(name, OLD)
    seen = []

    def watched(call):
        def and_look(*arguments, **options):
            call(*arguments, **options)
            if ".rankmap-" not in str(arguments[-1]):
                seen.append(np.asarray(rankmap.read(name)))

        return and_look

    for call in ("replace", "rename", "unlink", "rmdir"):
        monkeypatch.setattr(os, call, watched(getattr(os, call)))
    for value in (2, 3):
        seen.clear()
        write(name, value * OLD)
        assert_array_equal(seen[-1], value * OLD)
        for state in seen:
            assert state.shape == OLD.shape
            for part in state if name == "images" else [state]:
                assert set(part.flat) in ({value - 1}, {value})


def test_what_a_killed_process_left_does_not_hinder_the_next():
    for name in ("images", "o.zarr"):
        (left := write(name, OLD) / ".rankmap-0123").mkdir()
        (left / "0.png").write_text("half")
        assert_array_equal(rankmap.read(write(name)), NEW)


@pytest.mark.parametrize("name", ["o.npy", "o.zarr", "images"])
@pytest.mark.parametrize("dangling", [False, True])
def test_a_link_is_written_through(name, dangling):
    Path("far").mkdir()
    if not dangling:
        write(f"far/{name}", OLD)
    Path(name).symlink_to(f"far/{name}")
    assert write(name).is_symlink()
    assert_array_equal(rankmap.read(f"far/{name}"), NEW)


def test_a_link_in_a_folder_is_written_through_to_another_file_system(monkeypatch):
    (write("out", OLD) / "1.png").rename("far.png")
    Path("out/1.png").symlink_to("../far.png")
    rename = os.replace

    def within_a_system(origin, place):
        if ("out" in Path(origin).parts) != ("out" in Path(place).parts):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(origin, place)

    monkeypatch.setattr(os, "replace", within_a_system)
    assert (write("out") / "1.png").is_symlink()
    assert_array_equal(rankmap.read("far.png"), NEW[:1])


@pytest.mark.parametrize(("name", "file"), [("o.npy", "o.npy"), ("out", "out/2.png")])
def test_pipes_and_read_only_files_are_refused(name, file):
    write(name, OLD)
    Path(file).chmod(0o444)
    before = contents()
    with pytest.raises(PermissionError, match=f"{file}: it is read-only"):
        write(name)
    assert contents() == before
    Path(file).unlink()
    os.mkfifo(file)
    with pytest.raises(OSError, match=f"{file}: it is a pipe"):
        write(name)
    assert Path(file).is_fifo()


def test_an_unwritable_folder_is_an_error_where_access_cannot_tell(monkeypatch):
    """On Windows os.access allows every folder, and tempfile then tries name after name."""
    tries = []

    def denied(*arguments):
        tries.append(arguments)
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(os, "mkdir", denied)
    with pytest.raises(PermissionError, match=r"o\.npy: the folder is read-only"):
        write("o.npy")
    assert len(tries) == 1


def test_nothing_is_made_in_a_private_folder(monkeypatch):
    """On Windows a folder of mode 700 hands an owner-only access list on to its files."""
    modes, mkdir = [], os.mkdir
    monkeypatch.setattr(
        os, "mkdir", lambda path, mode=0o777: modes.append(mode) or mkdir(path, mode)
    )
    monkeypatch.setattr(tempfile, "mkstemp", None)
    files = [write("o.npy"), write("images") / "0.png", Path("m.safetensors")]
    container.write(files[-1], {}, {"x": NEW})
    assert set(modes) == {0o777}
    Path("usual").touch()
    assert {file.stat().st_mode for file in files} == {Path("usual").stat().st_mode}


def test_private_files_stay_private():
    for name, file in {"o.npy": Path("o.npy"), "out": Path("out/1.png")}.items():
        write(name, OLD)
        file.chmod(0o600)
        write(name)
        assert stat.S_IMODE(file.stat().st_mode) == 0o600


@contextmanager
def room_for(size):
    earlier = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, earlier[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, earlier)


@pytest.mark.parametrize(
    "name",
    ["o.npy", "o.npz", "o.mat", "o.h5", "o.nc", "o.zarr", "o.tif", "images", "o.csv", "o.parquet"],
)
def test_a_lack_of_room_is_named_and_spares_the_earlier_output(rng, name):
    write(name, OLD)
    before = contents()
    with pytest.raises(OSError, match=f"cannot write {name}: file too large"), room_for(20_000):
        write(name, rng.normal(size=(2, 60, 60)))
    assert contents() == before


def test_saving_copies_no_array(rng):
    real = rng.normal(size=(1000, 1200))
    arrays = {"turned": real.T, "complex": real.view(complex).T, "cut": real[:, :900], "one": 2.0}
    arrays |= {
        "flags": real[0] > 0,
        "none": np.ones((0, 3), "f4"),
        "swapped": np.arange(3, dtype=">i4"),
    }
    tracemalloc.start()
    container.write("m.safetensors", {"name": "é"}, arrays)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < real.nbytes / 4
    header, read = container.read("m.safetensors")
    assert header == {"name": "é"}
    for name, array in arrays.items():
        assert_array_equal(read[name], array)
    assert_array_equal(load_file("m.safetensors")["complex"][..., 1], real[:, 1::2].T)
