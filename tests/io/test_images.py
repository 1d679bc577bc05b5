import pickle

import numpy as np
import png
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

import rankmap
from rankmap._io.read import open_data


@pytest.fixture
def grey(rng):
    return rng.integers(0, 256, (5, 6), np.uint8)


def save_png(path, image, **options):
    options = {"greyscale": image.ndim == 2, "bitdepth": 8 * image.itemsize} | options
    with path.open("wb") as file:
        png.Writer(*image.shape[1::-1], **options).write(
            file, image.reshape(len(image), -1).tolist()
        )


def save_tiff(path, image):
    tifffile.imwrite(path, image, compression="lzw", byteorder=">")


@pytest.mark.parametrize(("suffix", "save"), [(".PNG", save_png), (".tif", save_tiff)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 3)])
def test_folders_and_globs_keep_every_bit_in_natural_order(
    tmp_path, rng, suffix, save, dtype, shape
):
    images = rng.integers(0, np.iinfo(dtype).max, (3, *shape), dtype)
    names = tuple(f"img{number}{suffix}" for number in (1, 2, 10))
    for name, image in zip(names, images, strict=True):
        save(tmp_path / name, image)
    for name in (f"._img1{suffix}", "Thumbs.db", "notes.txt"):
        (tmp_path / name).write_text("not an image")
    for source in (tmp_path, tmp_path / "*"):
        assert_array_equal(rankmap.read(source, samples_last=True), images, strict=True)
    data = pickle.loads(pickle.dumps(open_data(tmp_path)))
    assert data.files == names
    assert_array_equal(data.values[1:], images[1:])
    assert_array_equal(rankmap.read(tmp_path / names[1]), images[1:2], strict=True)


@pytest.mark.parametrize("style", ["whole", "by page", "imagej", "pillow"])
def test_tiff_stacks(tmp_path, rng, style):
    stack, path = rng.integers(0, 60000, (7, 5, 6), np.uint16), tmp_path / "stack.tiff"
    if style == "pillow":
        first, *rest = map(Image.fromarray, stack)
        first.save(path, save_all=True, append_images=rest)
    else:
        for part in stack if style == "by page" else [stack]:
            tifffile.imwrite(path, part, append=style == "by page", imagej=style == "imagej")
    assert_array_equal(rankmap.read(path), stack, strict=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(ValueError, match="copy it again"):
        rankmap.read(path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_are_turned_as_a_viewer_shows_them(tmp_path, grey, suffix, orientation):
    image = Image.fromarray(grey)
    image.getexif()[0x0112] = orientation
    image.save(path := tmp_path / f"a{suffix}", exif=image.getexif())
    with Image.open(path) as saved:
        shown = ImageOps.exif_transpose(saved if suffix == ".jpg" else image)
    assert_array_equal(rankmap.read(path)[0], shown)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_palettes_are_looked_up(tmp_path, rng, grey, suffix, channels):
    palette = rng.integers(0, 256, (256, channels), np.uint8)
    image = Image.fromarray(grey)
    image.putpalette(np.broadcast_to(palette, (256, 3)).tobytes())
    image.save(path := tmp_path / f"a{suffix}")
    assert_array_equal(rankmap.read(path)[0], palette[grey].squeeze(), strict=True)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_dropped_only_if_opaque(tmp_path, rng, suffix, channels):
    image, path = rng.integers(0, 256, (5, 6, channels), np.uint8), tmp_path / f"a{suffix}"
    image[..., -1] = 255
    Image.fromarray(image).save(path)
    assert_array_equal(rankmap.read(path)[0], image[..., :-1].squeeze())
    image[2, 2, -1] = 9
    Image.fromarray(image).save(path)
    with pytest.raises(ValueError, match="transparent"):
        rankmap.read(path)


def test_sixteen_bit_png_with_alpha(tmp_path):
    save_png(tmp_path / "a.png", np.uint16([[[300, 4000, 50000, 65535]]]), alpha=True)
    assert rankmap.read(tmp_path / "a.png").tolist() == [[[[300, 4000, 50000]]]]


def test_white_is_high_however_it_is_stored(tmp_path, grey):
    tifffile.imwrite(tmp_path / "a.tif", 255 - grey, photometric="miniswhite")
    assert_array_equal(rankmap.read(tmp_path / "a.tif")[0], grey)
    for name in ("b.png", "b.tif"):
        Image.fromarray(grey > 99).save(tmp_path / name)
        assert_array_equal(rankmap.read(tmp_path / name)[0], 255 * (grey > 99))


@pytest.mark.parametrize(
    "odd", [np.ones((6, 5), "u1"), np.ones((5, 6), "u2"), np.ones((5, 6, 3), "u1")]
)
def test_an_image_unlike_the_rest_is_named(tmp_path, grey, odd):
    save_png(tmp_path / "a.png", grey)
    save_png(tmp_path / "b.png", odd)
    with pytest.raises(ValueError, match=r"b\.png is .*, but a\.png is 5×6 uint8") as error:
        open_data(tmp_path).values[:]
    assert ("rankmap fit local" in str(error.value)) == (odd.dtype == grey.dtype)


def test_a_damaged_image_is_named(tmp_path, grey):
    save_png(tmp_path / "a.png", grey)
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:50])
    with pytest.raises(ValueError, match=r"b\.png: it is damaged"):
        rankmap.read(tmp_path)


@pytest.mark.parametrize("place", [17, 26, 45])
def test_a_changed_byte_in_a_small_png_is_noticed(tmp_path, grey, place):
    Image.fromarray(grey).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        rankmap.read(path)


def test_subfolders_need_a_glob(tmp_path, grey):
    for name in ("cats", "dogs", ".cache"):
        (tmp_path / name).mkdir()
        save_png(tmp_path / name / "1.png", grey)
    with pytest.raises(ValueError, match="subfolders"):
        rankmap.read(tmp_path)
    assert open_data(tmp_path / "**" / "*.png").files == ("cats/1.png", "dogs/1.png")
