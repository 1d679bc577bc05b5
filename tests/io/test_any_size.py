"""Images and volumes of mixed sizes, and ones too large to hold."""

import pickle
import tracemalloc

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

import rankmap
from rankmap._io.dataset import pair
from rankmap._io.images import open_images, write_images
from rankmap._io.lazy import LazyArray
from rankmap._io.read import open_data


@pytest.fixture
def all_large(monkeypatch):
    monkeypatch.setattr("rankmap._io.lazy.LARGE_BYTES", 0)


def strips(image, height=7):
    return (image[top : top + height].astype("f4") for top in range(0, len(image), height))


def copy(data, path):
    results = map(strips, data.values)
    write_images(path, results, shapes=data.values.shapes, dtype="f4", like=data)
    return path


def photographs(folder, rng, scale=1):
    """Fill a folder as people do, and return what a viewer shows, by name."""
    folder.mkdir()
    sizes = {"1.JPG": (9, 12, 3), "2.png": (8, 5), "3.png": (6, 7, 4), "10.tif": (11, 6, 3)}
    shown = {}
    for name, (height, width, *channels) in sizes.items():
        array = rng.integers(0, 256, (scale * height, scale * width, *channels), np.uint8)
        if channels == [4]:
            array[..., 3] = 255
        image = Image.fromarray(array)
        image.getexif()[0x0112] = 1 if name == "10.tif" else 6
        image.save(folder / name, exif=image.getexif())
        with Image.open(folder / name) as saved:
            shown[name] = np.array(ImageOps.exif_transpose(saved).convert("RGB"))
    for name in ("Thumbs.db", "._1.JPG", "notes.txt"):
        (folder / name).write_text("not an image")
    return shown


@pytest.mark.parametrize("scale", [1, 12])
def test_ordinary_photographs_are_read_as_a_viewer_shows_them(tmp_path, rng, scale):
    shown = photographs(tmp_path / "in", rng, scale)
    data = pickle.loads(pickle.dumps(open_images(tmp_path / "in")))
    assert data.files == tuple(shown)
    assert data.values.shapes == tuple(image.shape for image in shown.values())
    for images in (data.values, rankmap.read(tmp_path / "in"), rankmap.read(tmp_path / "in/*")):
        for image, expected in zip(images, shown.values(), strict=True):
            assert_array_equal(image, expected, strict=True)


def test_photographs_go_back_under_their_names_with_their_own_colours(tmp_path, rng):
    shown = photographs(tmp_path / "in", rng)
    data = open_images(tmp_path / "in")
    copy(data, tmp_path / "out")
    for name, expected in shown.items():
        with Image.open(tmp_path / "out" / name) as image:
            assert image.mode == ("L" if name == "2.png" else "RGB")
            shown_now = np.array(ImageOps.exif_transpose(image).convert("RGB"), int)
            assert_allclose(shown_now, expected, atol=5 * name.endswith("JPG"))
    with pytest.raises(ValueError, match=r"differ in size.*Name a folder"):
        copy(data, tmp_path / "out.npy")


def test_folders_of_mixed_sizes_are_paired_by_name(tmp_path):
    for folder, names in {"x": ["a/1.png", "b/1.png"], "y": ["a/01.tif", "b/1.tif"]}.items():
        (tmp_path / folder).mkdir()
        for size, name in enumerate(names, 5):
            Image.new("L", (size, size), size).save(tmp_path / folder / name.replace("/", ""))
    with pytest.raises(ValueError, match="no partner"):
        pair(open_images(tmp_path / "x"), open_images(tmp_path / "y"))
    (tmp_path / "y/a01.tif").rename(tmp_path / "y/a1.tif")
    inputs, targets = open_images(tmp_path / "x"), open_images(tmp_path / "y")
    backwards = type(targets)(targets.values[::-1], files=targets.files[::-1])
    assert [image[0, 0] for image in pair(inputs, backwards)[1].values] == [5, 6]


def test_mixed_bit_depths_are_refused(tmp_path):
    Image.new("L", (5, 5)).save(tmp_path / "a.png")
    Image.new("I;16", (6, 6)).save(tmp_path / "b.png")
    for read in (rankmap.read, open_images):
        with pytest.raises(ValueError, match=r"b\.png is 6×6 uint16.*same bit depth"):
            read(tmp_path)


@pytest.mark.parametrize("depths", [(5, 5), (5, 8)])
@pytest.mark.parametrize("axes", ["ZYX", "ZCYX"])
def test_folders_of_z_stacks(tmp_path, rng, depths, axes):
    (tmp_path / "in").mkdir()
    volumes = [rng.integers(0, 60000, (z, 6, 7, 2)[: len(axes)], np.uint16) for z in depths]
    for number, volume in enumerate(volumes):
        stored = np.moveaxis(volume, -1, 1) if "C" in axes else volume
        tifffile.imwrite(
            tmp_path / f"in/{number}.tif", stored, imagej=True, metadata={"axes": axes}
        )
    copy(open_images(tmp_path / "in"), tmp_path / "out")
    images = rankmap.read(tmp_path / "in")
    assert isinstance(images, np.ndarray if depths[0] == depths[1] else list)
    for number, volume in enumerate(volumes):
        assert_array_equal(images[number], volume, strict=True)
        assert_array_equal(tifffile.imread(tmp_path / f"out/{number}.tif"), volume, strict=True)


def save_hdf5(path, x):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=x, chunks=(4, 16, 16, 3))


def save_tiff(**options):
    return lambda path, x: tifffile.imwrite(path, x, photometric="rgb", **options)


LAYOUTS = {
    "plain.tif": save_tiff(byteorder=">"),
    "strips.tif": save_tiff(compression="zlib", predictor=True, rowsperstrip=7),
    "tiles.tif": save_tiff(tile=(16, 32)),
    "tiles.ome.tif": save_tiff(tile=(16, 16), compression="zlib"),
    "planes.tif": lambda path, x: save_tiff(tile=(16, 16), planarconfig="separate")(
        path, np.moveaxis(x, -1, 1)
    ),
    "alpha.tif": lambda path, x: save_tiff()(path, np.insert(x, 3, 65535, axis=-1)),
    "x.npy": np.save,
    "fortran.npy": lambda path, x: np.save(path, np.asfortranarray(x)),
    "x.h5": save_hdf5,
    "x.zarr": lambda path, x: zarr.create_array(path, data=x, chunks=(4, 32, 32, 3)),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_region_of_a_volume_is_the_stored_one(tmp_path, rng, all_large, monkeypatch, name):
    monkeypatch.setattr("rankmap._io.formats.raw._WINDOW_BYTES", 1000)
    x = rng.integers(0, 60000, (6, 37, 45, 3), np.uint16)
    LAYOUTS[name](tmp_path / name, x)
    (volume,) = pickle.loads(pickle.dumps(open_images(tmp_path / name, axes=4).values))
    assert isinstance(volume, LazyArray)
    assert_array_equal(volume, x, strict=True)

    def runs(length):
        return st.integers(-length, length - 1) | st.builds(slice, *[st.integers(0, length)] * 2)

    @given(st.tuples(*map(runs, x.shape)), st.integers(1, 4))
    def check(region, axes):
        assert_array_equal(volume[region[:axes]], x[region[:axes]], strict=True)

    check()


OPENERS = {
    "o.tif": tifffile.imread,
    "o.zarr": lambda path: zarr.open_array(path)[:],
    "o.npy": np.load,
}


@pytest.mark.parametrize("name", OPENERS)
@pytest.mark.parametrize(
    ("shape", "axes"), [((20, 9), 2), ((20, 9, 3), 3), ((20, 9, 8), 3), ((3, 20, 9), 2)]
)
def test_strips_are_written_in_the_shape_of_the_input(tmp_path, rng, name, shape, axes):
    np.save(tmp_path / "x.npy", x := rng.normal(size=shape).astype("f4"))
    path = copy(open_images(tmp_path / "x.npy", axes=axes), tmp_path / name)
    assert_array_equal(OPENERS[name](path), x, strict=True)


@pytest.mark.parametrize("name", [*OPENERS, "o"])
@pytest.mark.parametrize("rows", [19, 21])
def test_a_result_of_another_height_leaves_no_file(tmp_path, name, rows):
    np.save(tmp_path / "x.npy", np.ones((20, 9)))
    data = open_images(tmp_path / "x.npy", axes=2)
    with pytest.raises(ValueError, match=f"20 along its first axis, but {rows} arrived"):
        write_images(tmp_path / name, [np.ones((rows, 9))], shapes=[(20, 9)], dtype="f4", like=data)
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


@pytest.mark.parametrize(("source", "name"), [("x.tif", "o.zarr"), ("x.zarr", "o.tif")])
def test_a_large_image_streams_through_little_memory(
    tmp_path, all_large, monkeypatch, source, name
):
    monkeypatch.setattr("rankmap._io.formats.zarr._CHUNK_BYTES", 2**19)
    x = np.add.outer(*[np.arange(2048, dtype="f4")] * 2)
    tifffile.imwrite(tmp_path / "x.tif", x, tile=(128, 128))
    zarr.create_array(tmp_path / "x.zarr", data=x, chunks=(64, 1024), compressors=None)
    tracemalloc.start()
    data = open_images(tmp_path / source, axes=2)
    write_images(
        tmp_path / name, [strips(data.values[0], 64)], shapes=[x.shape], dtype="f4", like=data
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(OPENERS[name](tmp_path / name), x)
    assert peak < x.nbytes / 3


def test_a_stack_is_its_pages_unless_a_volume_is_wanted(tmp_path):
    tifffile.imwrite(tmp_path / "x.tif", np.zeros((5, 6, 7), np.uint8))
    assert open_data(tmp_path / "x.tif").values.shape == (5, 6, 7)
    assert open_images(tmp_path / "x.tif", axes=2).values.shapes == ((6, 7),) * 5
    copy(open_images(tmp_path / "x.tif", axes=3), tmp_path / "out")
    assert_array_equal(
        tifffile.imread(tmp_path / "out/x.tif"), np.zeros((5, 6, 7), "u1"), strict=True
    )
