"""The parts of a local map, each against a plain route to the same answer."""

from math import prod

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, signal

import rankmap
from rankmap._local.clustering import Branching
from rankmap._local.deconvolution import deconvolutions
from rankmap._local.estimates import Interpolation
from rankmap._local.fitting import Batch, Design, StageFitter
from rankmap._local.patches import Grid, Patches, overlap_add
from rankmap._local.pieces import HELD_OUT_VALUES, TRAINING_VALUES, choose_pieces
from rankmap.operators import Convolution

AXIS = st.tuples(st.integers(1, 9), st.integers(1, 5), st.integers(1, 3))


@given(st.lists(AXIS, min_size=1, max_size=3), st.integers(1, 3), st.integers(0, 5))
def test_the_average_of_a_batchs_patches_is_the_batch(axes, channels, turn):
    lengths, patch, stride = zip(*axes, strict=True)
    grid = Grid.of(patch, tuple(map(min, patch, stride)), turn)
    batch = np.random.default_rng(0).random((2, *lengths, channels), np.float32)
    padded = grid.pad(batch)
    rows = Patches(padded, grid)[:]
    np.testing.assert_array_equal(rows[0], padded[0, *map(slice, patch)].ravel())
    sums = overlap_add(rows * grid.window.repeat(channels), grid, padded.shape)
    np.testing.assert_allclose(grid.average(sums, lengths), batch, atol=1e-5)


@pytest.mark.parametrize("rank", [None, 5])
def test_one_expert_is_the_reduced_rank_regression_on_the_same_patches(phantoms, rng, rank):
    clean = phantoms[:10, :, :, None].astype(np.float32)
    noisy = clean + rng.standard_normal(clean.shape, np.float32)
    batches = [Batch(noisy, [], clean)]
    fitter = StageFitter(batches, batches, clean.size, 1, rank, rng)
    experts = fitter.fit(Design((4, 4), (2, 2)), 0, (1, 1)).stage.experts

    def patches(images):
        windows = np.lib.stride_tricks.sliding_window_view(images[..., 0], (4, 4), (1, 2))
        return windows[:, ::2, ::2].reshape(-1, 16).astype(float)

    inputs = patches(noisy)
    centred = inputs - inputs.mean(axis=1, keepdims=True)
    regression = rankmap.ReducedRankRegression(rank=rank, alpha=0).fit(
        centred, patches(clean - noisy)
    )
    ours = inputs @ experts.weights[0] + experts.biases[0]
    np.testing.assert_allclose(ours, regression.predict(centred), atol=1e-3)


@given(st.integers(1, 4096), st.booleans())
def test_a_tree_has_nearly_the_experts_asked_for_and_no_more(experts, by_brightness):
    brightness, energy, children = Branching.of(experts, by_brightness)
    assert experts / 2 < brightness * energy * prod(children) <= experts


@pytest.mark.parametrize(("factor", "centred"), [(2, True), (3, True), (4, False)])
def test_interpolation_is_exact_for_a_cubic(factor, centred):
    cubic = np.polynomial.Polynomial([1, -0.5, 0.1, -0.004])
    places = (np.arange(20 * factor) - centred * (factor - 1) / 2) / factor
    enlarged = Interpolation((factor,), centred)(cubic(np.arange(20.0))[None, :, None]).ravel()
    inner = slice(3 * factor, -3 * factor)
    np.testing.assert_allclose(enlarged[inner], cubic(places)[inner], atol=1e-5)


@pytest.mark.parametrize("mode", ["mirror", "nearest", "constant"])
@pytest.mark.parametrize("kernel", [np.eye(5) / 5, np.ones((3, 3)) / 9], ids=["line", "box"])
def test_the_short_filters_are_nearly_as_good_as_the_dense_wiener_estimate(rng, kernel, mode):
    side, bell = 44, signal.windows.gaussian(9, 1.0)
    smoothing = np.outer(bell, bell) / (bell @ bell)
    clean = ndimage.convolve(rng.standard_normal((12, side + 8, side + 8)), smoothing[None])[
        :, 4:-4, 4:-4
    ]
    blur = Convolution((side, side), kernel, mode)
    observed = blur.apply(clean) + 0.1 * rng.standard_normal(clean.shape)

    line = np.correlate(bell, bell, "full") / (bell @ bell)
    along = ndimage.convolve1d(np.eye(side), line, mode="constant")
    seen = blur.apply(np.kron(along, along))
    best = np.linalg.solve(
        blur.apply(seen.T.copy()) + 0.01 * np.eye(side**2), observed.reshape(12, -1).T
    )
    least = np.mean(((seen @ best).T - clean.reshape(12, -1)) ** 2)

    starts = deconvolutions(kernel, mode, np.outer(line, line), 0.01, side)
    batch = observed[..., None].astype(np.float32)
    error = min(np.mean((start(batch)[..., 0] - clean) ** 2) for start in starts)
    assert error < 1.25 * least  # The filters know each border, but not the corners.


def test_the_training_pieces_are_bounded_and_apart_from_the_held_out_ones(rng):
    training, held_out = choose_pieces([(3000, 4000)] * 5000, 3, 32, rng)
    assert 3 * sum(prod(piece.lengths) for piece in training + held_out) < 1.1 * (
        TRAINING_VALUES + HELD_OUT_VALUES
    )

    training, held_out = choose_pieces([(150, 97)], 1, 32, rng)
    uses = np.zeros((150, 97))
    for piece in training + held_out:
        uses[piece.slices((1, 1))] += 1
    assert held_out
    assert uses.max() == 1
    assert uses.mean() > 0.9
