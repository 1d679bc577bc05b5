"""Default maps beside what one would do with no examples: keep the input, or back-project it.

Run it as ``python -m benchmarks.baselines``. It prints two of the tables of docs/defaults.md.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator

import numpy as np
import scipy.io
import scipy.ndimage
import skimage.data
import statsmodels.datasets
from sklearn.feature_extraction.image import extract_patches_2d

import rankmap
from benchmarks.data import SHARED, images
from benchmarks.harness import line
from rankmap.operators import Downsample, Fourier, GaussianBlur, Operator

_COUNTS, _LEVELS, _DRAWS, _TESTED = (3, 5, 10, 20, 50), (0.04, 0.15, 0.6), 20, 200
_SIDE = 96

Method = Callable[[np.ndarray], np.ndarray]


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def _photographs() -> np.ndarray:
    return np.load(SHARED / "photographs.npz")["train"].astype(float)


def sample_sets() -> Iterator[np.ndarray]:
    """Yield sets of samples, to which no constant was fitted."""
    for name, side in ("moon", 12), ("brick", 9), ("cell", 15), ("page", 13), ("clock", 10):
        picture = getattr(skimage.data, name)().astype(float)
        yield extract_patches_2d(picture, (side, side), max_patches=600, random_state=0)
    yield _photographs()[:, 140:160, 20:40]
    yield images()[:600].reshape(-1, 28, 28)[:, 1::2, 1::2].astype(float)
    yield np.load(SHARED / "chest-xrays.npz")["test_images"][:, 6:22, 6:22].astype(float)
    yield scipy.io.loadmat(SHARED / "tablet-spectra.mat")["Xtest1"][:, 300::3]
    for name in "elnino", "fair", "star98":
        frame = getattr(statsmodels.datasets, name).load_pandas().data
        yield frame.select_dtypes("number").to_numpy(float)


def _ratio(samples: np.ndarray, kind: str, count: int, level: float, seed: int) -> float:
    """Return the RMS error of a map from ``count`` samples, over that of its input."""
    rng, variances = np.random.default_rng([seed, count]), samples.var(axis=0)
    noise = level * np.sqrt(np.median(variances[variances > 0]))
    train, test = np.split(rng.permutation(samples)[: count + _TESTED], [count])
    blur = GaussianBlur(samples.shape[1:], sigma=0.7, size=3)
    seen, inputs = (
        rng.normal(blur.apply(x) if kind == "Deblurring" else x, noise) for x in (train, test)
    )
    model = {
        "Denoiser": lambda: rankmap.Denoiser(noise=noise).fit(train),
        "Deblurring": lambda: rankmap.InverseMap(operator=blur, noise=noise).fit(train),
        "Noisy and clean pairs": lambda: rankmap.ReducedRankRegression().fit(seen, train),
    }[kind]()
    return _rms(model.predict(inputs) - test) / _rms(inputs - test)


def against_the_input(seed: int) -> None:
    print(line(["Map", "RMS error over the input's", *(f"{n} samples" for n in _COUNTS)]))
    print(line(["---"] * 2 + ["--:"] * len(_COUNTS)))
    sets, seeds = list(sample_sets()), range(seed, seed + _DRAWS)
    for kind in "Denoiser", "Deblurring", "Noisy and clean pairs":
        cases = [
            (x, level) for x in sets for level in _LEVELS if x.ndim > 2 or kind != "Deblurring"
        ]
        ratios = np.array(
            [
                [[_ratio(x, kind, n, level, each) for each in seeds] for n in _COUNTS]
                for x, level in cases
            ]
        )
        means, over = ratios.mean(axis=2), (ratios > 1.05).mean(axis=(0, 2))
        typical = np.exp(np.log(means).mean(axis=0))
        print(line([kind, "Geometric mean", *(f"{each:.2f}" for each in typical)]))
        print(line(["", "Worst case", *(f"{each:.2f}" for each in means.max(axis=0))]))
        print(line(["", "Draws over 1.05", *(f"{each:.1%}" for each in over)]), flush=True)


def _operators() -> Iterator[tuple[str, Operator, float, str, Method]]:
    shape, frequencies = (_SIDE, _SIDE), np.abs(np.fft.fftfreq(_SIDE))
    rows = (np.random.default_rng(0).random(_SIDE) < 0.3) | (frequencies < 0.06)
    disc = np.hypot(frequencies[:, None], frequencies) < 0.45
    for name, keep in ("frequencies, in a disc", disc), ("rows", np.tile(rows[:, None], _SIDE)):
        scanner = Fourier(shape, keep)
        name = f"`Fourier`, {keep.mean():.0%} of the {name}"
        yield name, scanner, 2, "Zero filling", lambda y, f=scanner: f.apply_adjoint(y).real
    for factor, noise in (2, 2), (4, 1):

        def spline(small: np.ndarray, k: int = factor) -> np.ndarray:
            return scipy.ndimage.zoom(small, (1, k, k), order=3, grid_mode=True, mode="reflect")

        yield f"`Downsample` by {factor}", Downsample(shape, factor), noise, "Cubic spline", spline


def against_back_projection() -> None:
    print(
        line(["Operator", "Noise", "Plain method", "Its RMS error", "From 4 samples", "From 100"])
    )
    print(line(["---", "--:", "---", "--:", "--:", "--:"]))
    crops = _photographs()[:, :_SIDE, :_SIDE]
    for name, operator, noise, method, plain in _operators():
        models = [
            rankmap.InverseMap(operator=operator, noise=noise).fit(crops[:n]) for n in (4, 100)
        ]
        observed, clean = models[0].map_.simulate(crops[300:330], seed=0)
        errors = (_rms(each(observed) - clean) for each in (plain, *(m.predict for m in models)))
        print(line([name, str(noise), method, *(f"{error:#.3g}" for error in errors)]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.baselines", description=__doc__)
    parser.add_argument("--seed", type=int, default=9000, help="that of the first draw")
    against_the_input(parser.parse_args().seed)
    print()
    against_back_projection()


if __name__ == "__main__":
    main()
