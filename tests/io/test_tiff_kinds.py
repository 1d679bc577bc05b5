"""TIFF files whose stored numbers are not their image, or not all of it."""

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rankmap
from rankmap._io.read import open_data


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.tif"


@pytest.fixture
def stack(rng):
    return rng.integers(1, 256, (12, 16, 16), np.uint8)


@pytest.mark.parametrize(
    ("mode", "name"), [("CMYK", "CMYK"), ("YCbCr", "YCbCr"), ("LAB", "CIELAB")]
)
def test_other_colour_spaces_are_refused(path, mode, name):
    Image.new(mode, (5, 6)).save(path)
    with pytest.raises(ValueError, match=f"stored as {name}. Convert it to RGB"):
        rankmap.read(path)


@pytest.mark.parametrize("tile", [None, (16, 16)])
def test_jpeg_in_ycbcr_gives_rgb(path, tile):
    image = np.full((32, 48, 3), (200, 30, 90), np.uint8)
    tifffile.imwrite(path, image, compression="jpeg", tile=tile)
    with tifffile.TiffFile(path) as file:
        assert file.pages.first.photometric == tifffile.PHOTOMETRIC.YCBCR
    assert_allclose(rankmap.read(path)[0], image.astype(int), atol=3)


def test_each_page_has_its_own_palette(path, rng, stack):
    palettes = rng.integers(0, 256, (len(stack), 256, 3), np.uint8)
    pages = [Image.fromarray(page) for page in stack]
    for page, palette in zip(pages, palettes, strict=True):
        page.putpalette(palette.tobytes())
    pages[0].save(path, save_all=True, append_images=pages[1:])
    assert_array_equal(rankmap.read(path), [p[x] for p, x in zip(palettes, stack, strict=True)])


def test_an_inverted_display_in_imagej_changes_no_value(path, stack):
    description = "ImageJ=1.54f\nimages=12\nslices=12\n"
    tifffile.imwrite(path, stack, photometric="miniswhite", description=description, metadata=None)
    assert_array_equal(rankmap.read(path), stack)


@pytest.mark.parametrize("channels", [(), (3,)])
def test_what_a_mask_page_hides_is_missing(path, rng, channels):
    image, valid = rng.integers(0, 256, (8, 8, *channels), np.uint8), rng.random((8, 8)) < 0.8
    with tifffile.TiffWriter(path) as file:
        file.write(image, metadata=None)
        file.write(valid, photometric="mask", subfiletype=4, metadata=None)
    expected = image.astype(float)
    expected[~valid] = np.nan
    assert_array_equal(rankmap.read(path), [expected])


@pytest.mark.parametrize(
    ("dtype", "fill", "text"),
    [
        ("i2", -9999, "-9999"),
        ("u1", 0, "0"),
        ("f4", -9999.9, "-9999.9"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f8", np.nan, "nan"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"compression": "zlib", "tile": (16, 16)}])
def test_geotiff_no_data_is_missing(path, stack, dtype, fill, text, options):
    stored, expected = stack.astype(dtype), stack.astype(float)
    stored[:, 2, 3], expected[:, 2, 3] = fill, np.nan
    tifffile.imwrite(path, stored, extratags=[(42113, "s", 0, text, True)], **options)
    assert_array_equal(rankmap.read(path), expected)
    assert_array_equal(open_data(path).values[4:6], expected[4:6])


STYLES = {
    "shaped": {},
    "one header": {"truncate": True},
    "imagej": {"imagej": True},
    "imagej with one header": {"imagej": True, "truncate": True},
    "ome": {"ome": True},
    "plain": {"metadata": None},
    "compressed": {"compression": "zlib"},
}


@pytest.mark.parametrize("style", STYLES)
def test_a_stack_cut_anywhere_is_whole_or_refused(path, stack, style):
    tifffile.imwrite(path, stack, **STYLES[style])
    whole = path.read_bytes()
    assert_array_equal(rankmap.read(path), stack)
    for length in np.linspace(0, len(whole) - 1, 40).astype(int):
        path.write_bytes(whole[:length])
        try:
            read = rankmap.read(path)
        except ValueError:
            continue
        assert_array_equal(read, stack, strict=True)


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
def test_a_stack_whose_writer_stopped_between_pages_is_refused(path, stack, options):
    tifffile.imwrite(path, stack, compression="zlib", **options)
    with tifffile.TiffFile(path) as file:
        page = file.pages[4]
        link = page.offset + 2 + 12 * len(page.tags)
    content = bytearray(path.read_bytes())
    content[link : link + 4] = bytes(4)
    path.write_bytes(content)
    with pytest.raises(ValueError, match="pages are missing"):
        open_data(path)


def test_an_ome_series_needs_all_its_files(tmp_path, stack):
    parts = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1">'
        f'<UUID FileName="{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(3)
    )
    sizes = 'SizeX="16" SizeY="16" SizeZ="3" SizeC="1" SizeT="1"'
    for z in range(3):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image><Pixels DimensionOrder="XYZCT" '
            f'Type="uint8" {sizes}>{parts}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / f"{z}.ome.tif", stack[z], description=xml, metadata=None)
    assert_array_equal(rankmap.read(tmp_path / "0.ome.tif"), stack[:3])
    assert_array_equal(rankmap.read(tmp_path), stack[:3])
    (tmp_path / "2.ome.tif").unlink()
    with pytest.raises(ValueError, match="pages are missing"):
        rankmap.read(tmp_path / "0.ome.tif")


@pytest.mark.parametrize("shape", [(12, 16, 16), (2, 6, 16, 16)])
def test_ome_series_of_one_size_are_samples(path, stack, shape):
    with tifffile.TiffWriter(path, ome=True) as file:
        for sample in stack.reshape(shape):
            file.write(sample, metadata={"axes": "ZYX"[-sample.ndim :]})
    assert_array_equal(rankmap.read(path), stack.reshape(shape), strict=True)
