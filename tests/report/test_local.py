"""The report and the plots of a local map, and the baselines that other maps share with it."""

import base64
import io
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from skimage.restoration import wiener
from skimage.transform import resize

import rankmap
from rankmap import operators, plot
from rankmap._report import similarity

QUICK = {"stages": 1, "experts": 1, "patch": 4}


def scene(*shape, seed=0):
    field = gaussian_filter(np.random.default_rng(seed).standard_normal(shape), 2)
    return (128 + 40 * field / field.std()).clip(0, 255).astype(np.uint8)


def noisy(samples, level=10):
    return [np.random.default_rng(at).normal(each, level) for at, each in enumerate(samples)]


@pytest.fixture
def page(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture(scope="module")
def denoiser():
    return rankmap.LocalMap(noise=10, **QUICK).fit([scene(64, 64)])


@given(st.lists(st.integers(7, 40), min_size=1, max_size=3), st.sampled_from([(), (3,)]))
def test_ssim_is_scikit_images(lengths, channels):
    truth = np.stack([scene(*lengths, *channels, seed=seed) for seed in (1, 2)])
    outputs, axis = np.stack(noisy(truth)), -1 if channels else None
    expected = [
        structural_similarity(a.astype(float), b, data_range=255, channel_axis=axis)
        for a, b in zip(truth, outputs, strict=True)
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(similarity, "_STRIP_VALUES", 1)
        np.testing.assert_allclose(similarity.ssim(outputs, truth, 255, len(lengths)), expected)


@pytest.mark.parametrize(
    "shapes",
    [
        [(900,), (300,)],
        [(50, 60), (30, 40), (30, 40)],
        [(40, 40, 3), (20, 30, 3)],
        [(24, 24, 24), (8, 20, 12)],
    ],
    ids=["signals", "grey", "colour", "volumes"],
)
def test_scores_are_averaged_over_samples_of_any_size(shapes, page):
    clean = [scene(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    model, observed = rankmap.LocalMap(noise=10, **QUICK).fit(clean), noisy(clean)
    rival = [each + 2.0 for each in clean]
    (finding,) = rankmap.report(model, observed, clean, path=page, compare=rival).findings

    outputs, bars = model.predict(observed, return_std=True)
    options = {"data_range": 255, "channel_axis": -1 if model.map_.channels else None}
    methods = [outputs, model.map_.baseline(observed), observed, rival]
    for score, made in zip(
        [finding.score, *finding.baselines, finding.other], methods, strict=True
    ):
        pairs = [(a.astype(float), b) for a, b in zip(clean, made, strict=True)]
        ratios = [peak_signal_noise_ratio(*pair, data_range=255) for pair in pairs]
        assert score.psnr == pytest.approx(np.mean(ratios), abs=1e-4)
        indexes = [structural_similarity(*pair, **options) for pair in pairs]
        assert score.ssim == pytest.approx(np.mean(indexes), abs=1e-6)
    within = [abs(a - b) <= 2 * c for a, b, c in zip(outputs, clean, bars, strict=True)]
    assert finding.coverage == pytest.approx(np.concatenate(within, axis=None).mean())
    assert finding.comparison.outcome == "better"
    assert page.read_text("utf-8").count('class="wipe"') == len(shapes)


def test_ssim_of_dim_16_bit_images_is_not_one_for_every_method(page):
    clean = [16 * scene(40, 40).astype(np.uint16)]
    model, observed = rankmap.LocalMap(noise=200, **QUICK).fit(clean), noisy(clean, 200)
    unchanged = rankmap.report(model, observed, clean, path=page).findings[0].baselines[-1]
    expected = structural_similarity(1.0 * clean[0], observed[0], data_range=float(np.ptp(clean)))
    assert unchanged.ssim == pytest.approx(expected) != pytest.approx(1, abs=0.05)


def test_crops_are_at_full_resolution_where_the_page_says(denoiser, page):
    truth = np.full((500, 700), 100, np.uint8)
    truth[230:430, 350:550] = scene(200, 200)
    rankmap.report(denoiser, [truth], path=page)
    text = page.read_text("utf-8")
    top, bottom, left, right = map(
        int, re.search(r"rows (\d+) to (\d+), columns (\d+) to (\d+)", text).groups()
    )
    crop = truth[top : bottom + 1, left : right + 1].astype(float)
    assert crop.std() > 30
    shown = Image.open(
        io.BytesIO(base64.b64decode(re.search('base64,([^"]*)" alt="truth"', text)[1]))
    )
    np.testing.assert_allclose(shown, 255 * (crop - crop.min()) / np.ptp(crop), atol=0.51)


def test_the_page_stays_small_for_colour_noise_and_says_that_it_is_unusual(page, rng):
    model = rankmap.LocalMap(noise=10, **QUICK).fit([scene(200, 200, 3)])
    X, y, other = rng.integers(0, 256, (3, 8, 230, 230, 3), np.uint8)
    X[[1, 3]] = 255 - y[[1, 3]]
    verdict = rankmap.report(model, X, y, compare=other, path=page)
    assert page.read_text("utf-8").count('class="wipe"') == 6
    assert page.stat().st_size < 10e6
    assert str(verdict).count("At least one test input has") == 1


def test_targets_may_miss_an_enlargements_size_by_rounding(page):
    clean = [scene(61, 60), scene(40, 43, seed=1)]
    small = [resize(clean[0], (30, 30)) * 255, resize(clean[1], (20, 22)) * 255]
    model = rankmap.LocalMap(**QUICK).fit(small, clean)
    (finding,) = rankmap.report(model, small, clean, path=page).findings
    assert [score.method for score in finding.baselines] == ["cubic interpolation"]
    assert finding.score.rms**2 == pytest.approx((e := model.evaluate(small, clean)).error / e.size)
    plot.predictions(model, small, clean)
    with pytest.raises(ValueError, match="needs the targets"):
        rankmap.report(model, clean, path=page)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda y: {"y": y[:1]}, "X has 2 samples, but y has 1"),
        (lambda y: {"y": y[::-1]}, "sample 0 of y is 20×30, but .* is 30×30"),
        (lambda y: {"compare": y[::-1]}, "sample 0 of compare is 20×30"),
        (lambda y: {"y": [y[0], np.nan * y[1]]}, "sample 1 of y holds nan"),
        (lambda y: {"X": y[0], "y": None}, r"shape \(30,\), but this map takes images"),
    ],
)
def test_a_refusal_leaves_no_page(spoil, message, denoiser, page):
    clean = [scene(30, 30), scene(20, 30)]
    with pytest.raises(ValueError, match=message):
        rankmap.report(denoiser, **{"X": noisy(clean), "y": clean} | spoil(clean), path=page)
    assert not list(page.parent.iterdir())


def test_plots_crop_samples_to_one_size_or_name_what_they_need(denoiser):
    clean = [scene(30, 20), scene(30, 50, seed=1)]
    outputs, bars = denoiser.predict(noisy(clean), return_std=True)
    figure = plot.error_bars(denoiser, noisy(clean), clean)
    shown = np.array([image.get_array() for ax in figure.axes for image in ax.images])
    np.testing.assert_allclose(shown[[0, 2, 4]], [clean[0], outputs[0], 2 * bars[0]], rtol=1e-5)
    assert shown.shape == (8, 30, 20)
    assert len(plot.parity(denoiser, clean).lines[0].get_xdata()) == 600
    for draw in (plot.spectrum, plot.modes, plot.error_curve, plot.ridge_curve):
        with pytest.raises(TypeError, match=r"local map .* plot\.predictions"):
            draw(denoiser)


def rms(errors):
    return np.sqrt(np.mean(np.square(errors)))


@pytest.mark.parametrize("job", ["deblurring", "enlarging", "enlarging from pairs", "tomography"])
def test_a_whole_image_map_stands_beside_what_one_would_do_anyway(job, page):
    clean = np.array([scene(16, 16, seed=seed) for seed in range(140)], float)
    operator, name = {
        "deblurring": (operators.GaussianBlur((16, 16), sigma=1.2), "the Wiener filter"),
        "tomography": (operators.Radon((16, 16)), "filtered back-projection"),
    }.get(job, (operators.Downsample((16, 16), 2), "cubic interpolation"))
    observed = np.array(noisy(operator.apply(clean), 1))
    model = rankmap.InverseMap(operator=operator, noise=1).fit(clean[20:])
    if job.endswith("pairs"):
        model = rankmap.ReducedRankRegression().fit(observed[20:], clean[20:])
    (finding,) = rankmap.report(model, observed[:20], clean[:20], path=page).findings
    assert name in finding.headline

    # It must be no straw man.
    if job == "deblurring":
        balances = np.geomspace(1e-3, 1, 7)
        peers = [
            [wiener(x, operator.kernel, b, clip=False) for x in observed[:20]] for b in balances
        ]
    elif job == "tomography":
        back = operator.apply_adjoint(observed[:20])
        peers = [np.polyval(np.polyfit(back.ravel(), clean[:20].ravel(), 1), back)]
    else:
        peers = [
            np.array([Image.fromarray(x).resize((16, 16), Image.BICUBIC) for x in observed[:20]])
        ]
    assert finding.baselines[0].rms < 1.2 * min(rms(each - clean[:20]) for each in peers)
