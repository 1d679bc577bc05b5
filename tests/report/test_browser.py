"""The page as a reader meets it, in headless Chromium."""

import base64
import io
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import sync_playwright

import rankmap
from rankmap._report import write_report

MARKUP = "</template><img src=x onerror=console.error(1)>\"'&amp;"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Write a report and open it. It must log nothing, and ask for nothing but itself."""
    path, page = tmp_path / "report.html", browser.new_page()
    complaints, requests = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def write_and_open(*arguments, **options):
        write_report(path, *arguments, **options)
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield write_and_open
    page.close()
    assert complaints == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def test_the_slider_shows_the_output_of_each_rank(show, rng):
    images = rng.standard_normal((4, 7, 7)).cumsum(axis=1)
    model = rankmap.Autoencoder(rank=9).fit(rng.standard_normal((50, 7, 7)).cumsum(axis=1))
    page = show(model, images)
    worst = ((model.predict(images) - images) ** 2).sum(axis=(1, 2)).argmax()
    picture = page.locator('#live [data-labels="output"] img').first
    assert page.inner_text("#rank-shown") == "9"
    before = picture.screenshot()

    page.focus("#rank")
    for key in ("Home", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    assert picture.screenshot() != before
    outputs = model.with_rank(2).predict(images)
    assert page.inner_text("#rank-shown") == "2"
    assert page.inner_text("#rms-shown") == f"{np.sqrt(np.mean((outputs - images) ** 2)):.4g}"
    shown = Image.open(io.BytesIO(base64.b64decode(picture.get_attribute("src").split(",")[1])))
    expected = 255 * np.clip((outputs[worst] - images.min()) / np.ptp(images), 0, 1)
    np.testing.assert_allclose(shown, expected, atol=0.5)


def test_markup_in_names_shows_as_text(show, rng):
    table = pd.DataFrame(rng.standard_normal((30, 3)), columns=[MARKUP, "<b>bold</b>", "c"])
    model = rankmap.Denoiser(noise=0.3).fit(table)
    page = show(model, table, sources={MARKUP: MARKUP + ".csv"}, labels=[MARKUP] * 30)
    before = page.locator("#cases .gallery").screenshot()
    page.fill("#rank", "1")
    assert page.locator("#cases .gallery").screenshot() != before

    assert MARKUP in page.locator("#columns th").all_inner_texts()
    assert page.locator(".facts tr > *").all_inner_texts()[:2] == [MARKUP, MARKUP + ".csv"]
    assert MARKUP in page.locator("#cases .texts span").all_inner_texts()
    assert "<b>bold</b>" in page.locator("#live .ticks span").all_inner_texts()
    assert page.locator("img[src=x], .ticks b").count() == 0


def test_an_operator_opens_with_its_spectrum_and_bounds(show, rng):
    X = rng.standard_normal((40, 5, 5))
    y = X.cumsum(axis=1).reshape(40, -1)
    page = show(rankmap.OperatorSVD().fit(X[:10], y[:10]), X[10:], y[10:])
    chart = page.locator("#curves img").first
    assert chart.get_attribute("alt") == "Spectrum"
    assert b"estimated bounds" in base64.b64decode(chart.get_attribute("src").split(",")[1])
    assert page.locator(".finding").count() == 2


def test_the_errors_of_signals_share_a_scale(show, rng):
    signals = rng.standard_normal((30, 12))
    model = rankmap.Autoencoder(rank=3).fit(signals)
    page = show(model, signals)
    tops = page.locator('#live [data-labels="error"] .range span:first-child').all_inner_texts()
    assert len(tops) > 4
    assert len(set(tops)) == 1
