import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankmap.plot._cases import spread_ranks
from rankmap.plot._view import Row, abscissae, as_lines, as_picture, grouped, is_image


@pytest.mark.parametrize(
    ("shape", "index"),
    [
        ((9, 8), np.s_[...]),
        ((9, 8, 1), np.s_[..., 0]),
        ((1, 9, 8), np.s_[0]),
        ((9, 8, 3), np.s_[...]),
        ((9, 8, 4), np.s_[..., :3]),
        ((5, 9, 8), np.s_[2]),
        ((20, 20, 7), np.s_[..., 3]),
        ((6, 9, 8, 3), np.s_[3]),
    ],
)
def test_pictures(shape, index, rng):
    sample = rng.random(shape)
    assert is_image(shape)
    np.testing.assert_array_equal(as_picture(sample), sample[index])


def test_channels_may_come_first(rng):
    sample = rng.random((3, 9, 8))
    np.testing.assert_array_equal(as_picture(sample), sample.transpose(1, 2, 0))


def test_complex_data_keeps_its_imaginary_part():
    np.testing.assert_array_equal(as_picture(np.full((2, 2), 3 + 4j)), np.full((2, 2), 5))
    np.testing.assert_array_equal(as_lines(np.array([1 + 2j, 3 + 4j])), [[1, 3], [2, 4]])


@given(st.lists(st.integers(1, 20), max_size=4))
def test_every_shape_can_be_drawn(shape):
    sample = np.zeros(shape)
    if is_image(sample.shape):
        assert as_picture(sample).shape[2:] in [(), (3,)]
    else:
        assert as_lines(sample).size == sample.size
        assert len(as_lines(sample)) <= 4


@pytest.mark.parametrize("names", [None, ("a", "1"), ("1", "3", "2"), ("1", "nan"), ("1", "1")])
def test_only_ordered_numbers_make_an_axis(names):
    assert abscissae(names) is None


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_rows_share_a_scale_only_if_their_units_agree(scale, rng):
    a = scale * rng.random((3, 8, 8))
    rows = [Row("a", a), Row("near", 1.1 * a), Row("large", 255 * a), Row("moved", a + 9 * scale)]
    labels = [[row.label for row in group.rows] for group in grouped(rows)]
    assert labels == [["a", "near"], ["large"], ["moved"]]


@given(st.integers(0, 10_000), st.integers(3, 40))
def test_spread_ranks_rise_from_zero_to_the_rank(rank, count):
    ranks = spread_ranks(rank, count)
    assert (ranks[0], ranks[-1], len(ranks)) == (0, rank, min(count, rank + 1))
    assert (np.diff(ranks) > 0).all()
