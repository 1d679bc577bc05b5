"""The page as a reader meets it, in headless Chromium."""

import base64
import io
import os
import re
import shutil
import subprocess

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


def quick_local(clean):
    return rankmap.LocalMap(noise=1, stages=1, experts=1, patch=4).fit(clean)


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """A report of each layout, with the longest numbers and names."""
    folder, rng = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    images = 1e-7 * rng.standard_normal((40, 9, 9)).cumsum(axis=1)
    names = ["od280/od315_of_diluted_wines", "magnesium", "hue"]
    table = pd.DataFrame(rng.standard_normal((40, 3)) * [1e-5, 1e6, 1], columns=names)
    features = pd.DataFrame(rng.standard_normal((40, 12))).add_prefix("feature ")
    spectra = 1e-3 * rng.standard_normal((40, 60)).cumsum(axis=1)
    photographs = rng.standard_normal((3, 40, 50)).cumsum(axis=1)
    jobs = {
        "images": (rankmap.Denoiser(noise=5e-8, rank=3).fit(images), images),
        "table": (rankmap.ReducedRankRegression(alpha=1).fit(features, table), features, table),
        "spectra": (rankmap.Denoiser(noise=1e-3, rank=3).fit(spectra), spectra),
        "crops": (quick_local(photographs), photographs),
    }
    for name, arguments in jobs.items():
        rankmap.report(*arguments, path=folder / f"{name}.html")
    return [(folder / f"{name}.html").as_uri() for name in jobs]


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


def test_the_slider_wipes_between_before_and_after(show, rng):
    clean = rng.standard_normal((1, 56, 56)).cumsum(axis=1)
    model, noisy = quick_local(clean), rng.normal(clean, 1)
    page = show(model, noisy, clean)

    def assert_shows(left, right, at):
        page.fill(".crop input", str(at))
        shot = Image.open(io.BytesIO(page.locator(".wipe").screenshot())).convert("L")
        wanted = np.hstack([left[0, :, : 56 * at // 100], right[0, :, 56 * at // 100 :]])
        wanted = 255 * np.clip((wanted - clean.min()) / np.ptp(clean), 0, 1)
        np.testing.assert_allclose(np.array(shot)[4::8, 4::8][:56, :56], wanted, atol=1)

    assert_shows(noisy, model.predict(noisy), 25)
    page.click("button:has-text('truth')")
    assert_shows(clean, model.predict(noisy), 75)
    assert page.inner_text(".sides span").strip() == "truth"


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


# Each word that shows: whether it is broken over lines, its right edge, and its colours.
WORDS = """() => {
  const words = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement;
    let ground = parent;
    while (getComputedStyle(ground).backgroundColor.startsWith("rgba")) ground = ground.parentNode;
    for (const match of node.data.matchAll(/[\\w.]+/g)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      const boxes = [...range.getClientRects()];
      if (boxes.length) words.push({
        text: match[0], lines: boxes.length, right: Math.max(...boxes.map(box => box.right)),
        scrolls: !!parent.closest(".scroll"), colour: getComputedStyle(parent).color,
        ground: getComputedStyle(ground).backgroundColor,
      });
    }
  }
  return words;
}"""


def visit(browser, pages, media="screen", **options):
    page = browser.new_page(**options)
    page.emulate_media(media=media)
    for address in pages:
        page.goto(address)
        yield page, page.evaluate(WORDS)
    page.close()


def test_a_narrow_screen_breaks_no_word_and_needs_no_sideways_scroll(browser, pages):
    for page, words in visit(browser, pages, viewport={"width": 360, "height": 740}):
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert [w["text"] for w in words if w["lines"] > 1 and len(w["text"]) < 16] == []
        assert max(word["right"] for word in words if not word["scrolls"]) <= 360


def test_an_a4_print_holds_every_number_whole(browser, pages):
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext on the PATH")
    # The paper less its margins is 688 pixels wide.
    for page, words in visit(browser, pages, "print", viewport={"width": 688, "height": 1000}):
        assert max(word["right"] for word in words) <= 688.5
        printed = subprocess.check_output(["pdftotext", "-", "-"], input=page.pdf(format="A4"))
        numbers = {word["text"] for word in words if re.fullmatch(r"\d+\.\d+", word["text"])}
        assert len(numbers) > 3
        assert numbers <= set(re.findall(r"\d+\.\d+\w*", printed.decode()))


def luminance(colour):
    shares = np.array(colour[:3], float) / 255
    return np.where(shares < 0.04, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4) @ [
        0.21,
        0.72,
        0.07,
    ]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_and_charts_stand_out_in_both_themes(scheme, browser, pages):
    for _, words in visit(browser, pages, color_scheme=scheme):
        for pair in {(word["colour"], word["ground"]) for word in words}:
            text, ground = (luminance(re.findall(r"\d+", colour)) + 0.05 for colour in pair)
            assert (text / ground if scheme == "dark" else ground / text) > 4.5
    page = browser.new_page(color_scheme=scheme)
    page.goto(pages[0])
    chart = Image.open(io.BytesIO(page.locator("#curves img").first.screenshot())).convert("L")
    assert (np.median(chart) < 50) == (scheme == "dark")
    assert np.ptp(chart) > 150
    page.close()
