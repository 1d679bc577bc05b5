import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import rankmap
from rankmap import plot
from rankmap.plot._pairs import SEED


def pictures(figure):
    return np.array([image.get_array() for ax in figure.axes for image in ax.images])


def curves(ax):
    return {line.get_label(): line.get_ydata() for line in ax.lines}


def render(figure):
    figure.savefig(io.BytesIO(), dpi=20)


@pytest.fixture
def images(rng):
    return rng.standard_normal((80, 6, 5)).cumsum(axis=1)


@pytest.fixture
def denoiser(images):
    return rankmap.Denoiser(noise=0.5, rank=6).fit(images)


def test_gallery_shows_each_row_on_the_first_ones_scale(images):
    rows = {"truth": images, "observed": images + 0.5, "error": images / 100}
    figure = plot.gallery(rows, count=2)
    np.testing.assert_array_equal(pictures(figure), np.concatenate([a[:2] for a in rows.values()]))
    truth, observed, error = (figure.axes[at].images[0].get_clim() for at in (0, 2, 4))
    assert truth == observed == (images[:2].min(), images[:2].max())
    assert error[1] == -error[0] == abs(images[:2] / 100).max()
    assert [figure.axes[at].get_ylabel() for at in (0, 2, 4)] == list(rows)


def test_signed_rows_of_a_similar_size_share_a_scale_that_clips_neither(rng):
    picture = rng.uniform(-1, 1, (1, 6, 6))
    rows = {"learned": picture, "match": 2 * picture, "error": picture / 100}
    figure = plot.gallery(rows, signed=list(rows))
    limits = [ax.images[0].get_clim() for ax in figure.axes]
    expected = abs(picture).max() * np.outer([2, 2, 0.01], [-1, 1])
    np.testing.assert_allclose(limits, expected)


def test_gallery_scales_colour_pictures_of_any_depth(rng):
    photos = rng.integers(0, 60_000, (1, 6, 6, 3), np.uint16)
    figure = plot.gallery({"photo": photos})
    np.testing.assert_allclose(pictures(figure), (photos - photos.min()) / np.ptp(photos))
    render(figure)


def test_gallery_overlays_signals_against_their_wavelengths(rng):
    truth = pd.DataFrame(rng.random((5, 30)), columns=np.arange(900.0, 600, -10))
    (ax,) = plot.gallery({"truth": truth, "restored": truth + 0.01}, count=1).axes
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), truth.columns)
    np.testing.assert_allclose(ax.lines[1].get_ydata(), truth.iloc[0] + 0.01)


def test_gallery_standardises_a_table_and_takes_its_names_literally(rng):
    table = pd.DataFrame(rng.normal([0, 300], [1e-3, 10], (50, 2)), columns=["$a^$", "_b"])
    figure = plot.gallery({"$\\nothing$": table}, count=1, titles=["$_$"])
    (ax,) = figure.axes
    expected = ((table - table.mean()) / table.std(ddof=0)).iloc[0]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)
    assert [label.get_text() for label in ax.get_xticklabels()] == list(table)
    render(figure)


def test_gallery_joins_single_numbers_into_a_line():
    (ax,) = plot.gallery({"truth": [1, 2, 4], "output": [1, 3, 4]}).axes
    assert [list(line.get_ydata()) for line in ax.lines] == [[1, 2, 4], [1, 3, 4]]


def test_gallery_mixes_lines_with_pictures_and_leaves_gaps(images):
    images[0, 0, 0] = np.nan
    figure = plot.gallery({"image": images, "profile": images[:, 1], "blank": 0 * images}, count=1)
    assert [(len(ax.images), len(ax.lines)) for ax in figure.axes] == [(1, 0), (0, 1), (1, 0)]
    assert np.isfinite(figure.axes[0].images[0].get_clim()).all()
    render(figure)


def test_predictions_simulate_observations(denoiser, images):
    noisy, truth = denoiser.map_.simulate(images[:2], seed=SEED)
    output = denoiser.predict(noisy)
    expected = np.concatenate([truth, noisy, output, output - truth])
    np.testing.assert_allclose(pictures(plot.predictions(denoiser, images, count=2)), expected)


def test_modes_are_the_principal_components(images):
    figure = plot.modes(rankmap.Autoencoder(rank=2).fit(images).map_)
    components = np.linalg.svd((images - images.mean(axis=0)).reshape(80, -1))[2][[0, 1, 0, 1]]
    expected = abs(components) / abs(components).max(axis=1, keepdims=True)
    np.testing.assert_allclose(abs(pictures(figure)).reshape(4, -1), expected, atol=1e-9)


def test_error_bars_of_pictures(denoiser, images):
    figure = plot.error_bars(denoiser, images, count=1)
    _, bars = denoiser.predict(denoiser.map_.simulate(images[:1], seed=SEED)[0], return_std=True)
    np.testing.assert_allclose(pictures(figure)[2], 2 * bars[0])


@pytest.mark.parametrize(("unit", "parts"), [(1, 1), (1 + 1j, 2)])
def test_error_bars_of_signals(unit, parts, images):
    signals = unit * images.reshape(80, -1)
    model = rankmap.Denoiser(noise=0.5).fit(signals)
    inputs = signals[:2] * [[1], [9]]
    figure = plot.error_bars(model, inputs, signals[:2])
    bands = figure.axes[3].collections
    assert len(bands) == parts
    top = bands[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(2 * model.predict(inputs, return_std=True)[1][1].max() / parts**0.5)
    render(figure)


def test_error_curve_is_the_rms_error_of_each_rank(denoiser, images, rng):
    noisy = images + rng.normal(0, 0.5, images.shape)
    ax = plot.error_curve(denoiser, noisy, images)
    shown = curves(ax)
    for rank in (1, 4, 6):
        error = denoiser.with_rank(rank).predict(noisy) - images
        assert shown["held out"][rank] == pytest.approx(np.sqrt(np.mean(error**2)))
    assert shown["input unchanged"][0] == pytest.approx(np.sqrt(np.mean((noisy - images) ** 2)))
    np.testing.assert_allclose(shown["training"] ** 2 * 30, denoiser.risk_curve_)
    render(ax.figure)


def test_error_curve_survives_an_error_of_zero(images):
    ax = plot.error_curve(rankmap.Autoencoder().fit(images), ax=(given := plt.subplots()[1]))
    assert ax is given
    assert ax.get_ylim()[0] in (0, pytest.approx(curves(ax)["training"][-2], rel=0.5))
    render(ax.figure)


def test_spectrum_with_bounds():
    matrix = np.diag([2.0, 1.0])
    model = rankmap.OperatorSVD(alpha=0).fit([[1, 1]], [[2, 1]])
    residuals = model.residuals(adjoint=matrix.T)
    ax = plot.spectrum(model, bounds=residuals, exact=[2, 1])
    band = ax.patches[0].get_data()
    assert curves(ax)["learned"] == pytest.approx([2.5**0.5])
    assert band.baseline[0] < 2 < band.values[0] == pytest.approx(2.5**0.5 + residuals.bounds[0])
    render(ax.figure)


def test_ridge_curve_and_parity(rng):
    X = rng.standard_normal((40, 20))
    y = X.sum(axis=1) + 3 * rng.standard_normal(40)
    model = rankmap.ReducedRankRegression().fit(X, y)
    curve = plot.ridge_curve(model).lines[0]
    assert curve.get_xdata()[curve.get_ydata().argmin()] == pytest.approx(model.alpha_)
    points = plot.parity(model, X, y).lines[0].get_xydata()
    np.testing.assert_allclose(points[points[:, 0].argsort(), 1], model.predict(X)[y.argsort()])


@pytest.mark.parametrize("shape", [(6, 5), (30,)])
def test_animation_ends_on_the_last_rank(shape, images, tmp_path):
    samples = images.reshape(80, *shape)
    model = rankmap.Autoencoder().fit(samples)
    movie = plot.animation(model, samples, ranks=[0, 1, 4], count=1)
    movie.save(tmp_path / "ranks.gif", writer="pillow", dpi=30)
    with Image.open(tmp_path / "ranks.gif") as gif:
        assert gif.n_frames == 3
    figure = plt.gcf()
    shown = pictures(figure)[1] if len(shape) > 1 else figure.axes[0].lines[1].get_ydata()
    np.testing.assert_allclose(shown, model.with_rank(4).predict(samples[:1])[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, X: plot.spectrum(X), "fitted rankmap estimator"),
        (lambda model, X: plot.spectrum(rankmap.Autoencoder()), "not fitted"),
        (lambda model, X: plot.spectrum(model, bounds=[1, 2]), "6 singular values"),
        (lambda model, X: plot.gallery([X]), "map labels to arrays"),
        (lambda model, X: plot.gallery({"a": X}, count=0), "positive integer"),
        (lambda model, X: plot.predictions(model, X[:, :2]), "expecting 30"),
        (lambda model, X: plot.predictions(model, X, X[:3]), "80 samples"),
        (lambda model, X: plot.animation(model, X, ranks=[7]), "from 0 to 6"),
        (lambda model, X: plot.ridge_curve(model), "no ridge"),
    ],
)
def test_refusals_leave_no_figure(call, message, denoiser, images):
    with pytest.raises((TypeError, ValueError), match=message):
        call(denoiser, images)
    assert not plt.get_fignums()


def test_an_animations_errors_are_not_scaled_to_rounding(images, tmp_path):
    model = rankmap.Autoencoder().fit(images)
    movie = plot.animation(model, images, ranks=[1, model.rank_], count=1)
    movie.save(tmp_path / "ranks.gif", writer="pillow")
    assert plt.gcf().axes[-1].images[0].get_clim()[1] == pytest.approx(np.ptp(images[0]) / 20)
