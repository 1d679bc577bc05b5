import pickle

import numpy as np
import pytest
from PIL import Image

from rankmap._io.dataset import Dataset, pair
from rankmap._io.read import open_data


def labelled(**labels):
    """Samples whose value is their row number."""
    count = len(next(iter(labels.values())))
    return Dataset(np.arange(count), labels={name: tuple(cells) for name, cells in labels.items()})


def folder(path, **levels):
    path.mkdir()
    for name, level in levels.items():
        Image.new("L", (2, 2), level).save(path / name.replace("_", "."))
    return open_data(path)


def test_images_are_paired_by_name(tmp_path):
    inputs = folder(tmp_path / "x", img2_png=2, img10_png=10)
    targets = folder(tmp_path / "y", img10_tif=110, img2_tif=102)
    assert [data.values[:][:, 0, 0].tolist() for data in pair(inputs, targets)] == [
        [2, 10],
        [102, 110],
    ]
    with pytest.raises(ValueError, match=r"'img10' in .*x has no partner in .*z"):
        pair(inputs, folder(tmp_path / "z", img2_png=0, img11_png=0))


@pytest.mark.parametrize("names", [["b", "a"], ["b.png", "a.png"]])
def test_images_follow_a_table_that_names_them(tmp_path, names):
    _, images = pair(labelled(photo=names), folder(tmp_path / "x", a_png=1, b_png=2))
    assert images.files == ("b.png", "a.png")
    assert pickle.loads(pickle.dumps(images.values))[:][:, 0, 0].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("inputs", "targets", "order"),
    [
        (labelled(id="abc"), labelled(ID="cab"), [1, 2, 0]),
        (labelled(id="abc"), labelled(sample="cab"), [1, 2, 0]),
        (labelled(id="abc", site="xxx"), labelled(name="cab", site="xxx"), [1, 2, 0]),
        (labelled(id="aab", day="121"), labelled(day="121", id="baa"), [2, 1, 0]),
        (labelled(**{"": "012"}, id="abc"), labelled(**{"": "012"}, id="cab"), [1, 2, 0]),
        (labelled(id=["01", "02", "10"]), labelled(sample=["10", "1", "2"]), [1, 2, 0]),
        (labelled(id="aab"), labelled(id="aab"), [0, 1, 2]),
        (labelled(id="abc"), labelled(colour="rgg"), [0, 1, 2]),
        (labelled(id="abc"), Dataset(np.arange(3)), [0, 1, 2]),
    ],
)
def test_rows_are_matched_by_label(inputs, targets, order):
    first, second = pair(inputs, targets)
    assert first is inputs
    assert second.values.tolist() == order
    for name, cells in targets.labels.items():
        assert second.labels[name] == tuple(cells[row] for row in order)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        (labelled(id="abd"), "'c' .* no partner"),
        (labelled(sample="bad"), "'c' .* no partner"),
        (labelled(id="abcd"), "'d' .* no partner"),
        (labelled(id="abcc"), "more than one"),
    ],
)
def test_rows_that_cannot_be_matched_are_refused(targets, message):
    with pytest.raises(ValueError, match=message):
        pair(labelled(id="abc"), targets)


def test_a_mismatch_in_counts_suggests_the_other_axis_only_where_it_fits():
    def advice(first, second, **options):
        with pytest.raises(ValueError, match="samples") as error:
            pair(Dataset(np.ones(first), **options), Dataset(np.ones(second), **options))
        return str(error.value)

    assert "add --samples-last" in advice((4, 4, 9), (3, 9))
    assert "leave out --samples-last" in advice((4, 9), (3, 9), samples_last=True)
    assert "--samples-last" not in advice((4, 9), (3, 8))


def test_columns_are_matched_by_name():
    data = Dataset(np.array([[1, 2, 3, 4, 5]]), ("t", "T", "Mass", "1100,0", "extra"))
    chosen = data.with_columns(["1100", "mass", "T", "t"])
    assert (chosen.values.tolist(), chosen.columns) == ([[4, 3, 2, 1]], ("1100", "mass", "T", "t"))
    with pytest.raises(ValueError, match="no column named 'volume'"):
        data.with_columns(["t", "volume"])
    with pytest.raises(ValueError, match="named 'T'"):
        Dataset(np.ones((1, 1)), ("t",)).with_columns(["t", "T"])
    unnamed = Dataset(np.ones((1, 2)))
    assert unnamed.with_columns(["a", "b"]) is unnamed
