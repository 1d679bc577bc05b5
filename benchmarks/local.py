"""Local maps beside their peers: `python -m benchmarks.local FOLDER [JOB ...]`.

FOLDER holds photographs.npz, with the 400 `train` images of the Berkeley Segmentation Dataset and
the 68 of BSD68 as `test_wide` and `test_tall`, and confocal-pairs.npz, with `noisy` and `clean`.
Every map has default settings. Times are processor seconds on one thread, unless a row says.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage
from skimage import data as pictures
from threadpoolctl import threadpool_limits

import rankmap
from benchmarks import local_peers as peers
from benchmarks.commands import python
from benchmarks.data import SHARED
from benchmarks.harness import Row, line, seconds
from benchmarks.local_data import camera_shake, ellipsoids
from benchmarks.local_peers import best_psnr, psnr
from benchmarks.resources import peak_row
from rankmap.operators import Convolution, Downsample, GaussianBlur, Radon

PUBLISHED_BM3D = {15: 31.07, 25: 28.57, 50: 25.62}
"""On BSD68, from Zhang et al. 2017."""
_LOAD = """
import rankmap, tifffile
model, image = rankmap.load("model.safetensors"), tifffile.imread("large.tif")
"""
_COMMAND = """
import runpy, sys
sys.argv[1:] = ["apply", "model.safetensors", "{}.tif", "-o", "out.tif"]
runpy.run_module("rankmap", run_name="__main__")
"""


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[Any, float]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def gain(job: str, peer: str, ours: float, theirs: float, target: float | None = None) -> Row:
    cells = f"{ours:.2f} dB", f"{theirs:.2f} dB", f"{ours - theirs:+.2f} dB"
    wanted = "" if target is None else f"{target:+.2f} dB"
    return Row(job, peer, *cells, wanted, target is None or ours - theirs >= target)


def fact(job: str, value: str, target: str = "", met: bool = True) -> Row:
    return Row(job, "", value, "", "", target, met)


def with_times(job: str, fitting: float, applying: float, pixels: int) -> str:
    return f"{job} (fit in {seconds(fitting)}, {seconds(applying * 1e6 / pixels)} per megapixel)"


@dataclass
class Jobs:
    folder: Path
    bm3d_images: int

    @cached_property
    def _photographs(self) -> tuple[np.ndarray, list[np.ndarray]]:
        with np.load(self.folder / "photographs.npz") as file:
            return file["train"], [*file["test_wide"], *file["test_tall"]]

    def _trial(self, **settings: Any) -> tuple[rankmap.LocalModel, float, list, list]:
        """Return a map for the photographs, the time of its fit, and test inputs and targets."""
        train, test = self._photographs
        estimator = rankmap.LocalMap(**settings)
        model, spent = timed(lambda: estimator.fit(train).map_)
        return model, spent, *model.simulate(test, seed=1)

    @cached_property
    def _denoising(self) -> tuple[rankmap.LocalModel, float, list, list]:
        return self._trial(noise=25)

    def denoise(self) -> Iterator[Row]:
        model, _, noisy, clean = self._denoising
        outputs, bars = model.predict(noisy, return_std=True)
        job = "Denoise, σ = 25"
        yield gain(job, "BM3D, published", psnr(outputs, clean), PUBLISHED_BM3D[25], 0.03)
        ours = psnr(outputs[::4], clean[::4])
        for name, methods in (
            ("non-local means", peers.non_local_means),
            ("TV", peers.total_variation),
        ):
            yield gain(
                f"{job}, every fourth image",
                name,
                ours,
                best_psnr(methods(25), noisy[::4], clean[::4]),
            )
        inside = np.hstack(
            [(abs(a - b) <= 1.96 * s).ravel() for a, b, s in zip(outputs, clean, bars, strict=True)]
        )
        slopes = np.hstack([ndimage.gaussian_gradient_magnitude(each, 1).ravel() for each in clean])
        flat, steep = np.quantile(slopes, [0.25, 0.9])
        for name, where in (
            ("flattest quarter", slopes <= flat),
            ("steepest tenth", slopes >= steep),
        ):
            share = inside[where].mean()
            yield fact(
                f"95% bars cover, in the {name}",
                f"{share:.1%}",
                "92% to 98%",
                0.92 <= share <= 0.98,
            )

    def apply_time(self) -> Iterator[Row]:
        model, _, noisy, clean = self._denoising
        some = np.linspace(0, len(noisy) - 1, self.bm3d_images).astype(int)
        noisy, clean = [noisy[i] for i in some], [clean[i] for i in some]
        megapixels = sum(each.size for each in noisy) / 1e6
        ours, our_time = timed(lambda: model.predict(noisy), repeats=3)
        theirs, their_time = timed(lambda: [peers.bm3d(each, 25) for each in noisy])
        yield gain(
            f"Denoise, σ = 25, {len(some)} images", "`bm3d`", psnr(ours, clean), psnr(theirs, clean)
        )
        cells = (seconds(spent / megapixels) for spent in (our_time, their_time))
        ratio = their_time / our_time
        yield Row("Apply, per megapixel", "`bm3d`", *cells, f"{ratio:.0f}×", "50×", ratio >= 50)

    def network(self) -> Iterator[Row]:
        from benchmarks import local_network

        model, fit_time, noisy, clean = self._denoising
        network = local_network.train(self._photographs[0], 25, 2 * fit_time)
        ours, our_time = timed(lambda: model.predict(noisy))
        theirs, their_time = timed(lambda: [local_network.denoise(network, each) for each in noisy])
        peer = f"the small network, trained for twice as long ({seconds(2 * fit_time)})"
        yield gain(f"Fit in {seconds(fit_time)}", peer, psnr(ours, clean), psnr(theirs, clean), 0)
        cells = (
            seconds(spent * 1e6 / sum(e.size for e in noisy)) for spent in (our_time, their_time)
        )
        yield Row(
            "Apply, per megapixel",
            "the small network",
            *cells,
            f"{their_time / our_time:.2f}×",
            "",
            True,
        )

    def _other_noise(self, sigma: int) -> Iterator[Row]:
        model, spent, noisy, clean = self._trial(noise=sigma)
        job, ours = (
            f"Denoise, σ = {sigma} (fit in {seconds(spent)})",
            psnr(model.predict(noisy), clean),
        )
        yield gain(job, "BM3D, published", ours, PUBLISHED_BM3D[sigma], -0.1)

    def _restoring(
        self, job: str, peer: str, methods: list, target: float, **settings: Any
    ) -> Iterator[Row]:
        model, spent, observed, clean = self._trial(**settings)
        outputs, applying = timed(lambda: model.predict(observed))
        job = with_times(job, spent, applying, sum(each.size for each in clean))
        ours = psnr(outputs, clean)
        yield gain(job, peer, ours, best_psnr(methods, observed, clean), target)
        yield gain(
            "The same",
            f"its own {model.baseline_name}",
            ours,
            psnr(model.baseline(observed), clean),
        )

    def _deblurring(
        self, job: str, blur: Convolution, noise: float, target: float
    ) -> Iterator[Row]:
        kernel = blur.for_shape((64, 64)).kernel
        filters = peers.wiener_filters(kernel, 0 if blur.mode == "wrap" else 2 * len(kernel))
        return self._restoring(
            job, "scikit-image's Wiener filter", filters, target, operator=blur, noise=noise
        )

    def downsample(self) -> Iterator[Row]:
        cubic = peers.cubic_interpolations()
        return self._restoring(
            "Enlarge by 2", "cubic interpolation", cubic, 1.1, operator=Downsample(factor=2)
        )

    def tomography(self) -> Iterator[Row]:
        phantoms = rankmap.tomography.random_phantoms(1300, (128, 128), seed=0)
        radon = Radon((128, 128), 32, np.arange(-90, 91) / 64)
        noise = 0.02 * np.sqrt(np.mean(radon.apply(phantoms[:100]) ** 2))
        model, spent = timed(lambda: rankmap.LocalMap(radon, noise).fit(phantoms[100:]).map_)
        sinograms, truth = model.simulate(phantoms[:100], seed=1)

        def error(images: np.ndarray) -> float:
            norms = (np.linalg.norm(each, axis=(1, 2)) for each in (images - truth, truth))
            return float(np.divide(*norms).mean())

        ours = error(model.predict(sinograms))
        theirs = min(map(error, peers.back_projections(sinograms, radon.angles, 128)))
        job = f"Tomography, 32 angles: relative error (fit in {seconds(spent)})"
        yield Row(
            job,
            "scikit-image's back-projection",
            f"{ours:.3f}",
            f"{theirs:.3f}",
            "",
            "0.08",
            ours <= 0.08,
        )

    def confocal(self) -> Iterator[Row]:
        with np.load(self.folder / "confocal-pairs.npz") as file:
            left, right = zip(
                *(np.split(file[name], 2, axis=2) for name in ("noisy", "clean")), strict=True
            )
        model, spent = timed(lambda: rankmap.LocalMap().fit(*left))
        noisy, clean = (side.astype(float) for side in right)
        job, ours = (
            f"Confocal pairs (fit in {seconds(spent)})",
            psnr(model.predict(right[0]), clean),
        )
        pairs = list(zip(noisy, clean, strict=True))
        filtered = np.mean([best_psnr(peers.gaussian_filters(), [a], [b]) for a, b in pairs])
        yield gain(job, "the best Gaussian filter for each image", ours, filtered, 0)
        stabilised = [peers.stabilised_bm3d(*pair) for pair in pairs]
        yield gain(
            "The same", "BM3D, with the true variance stabilised", ours, psnr(stabilised, clean)
        )

    def volumes(self) -> Iterator[Row]:
        train = ellipsoids(8, 64, seed=0)
        model, spent = timed(lambda: rankmap.LocalMap(noise=25).fit(train).map_)
        noisy, clean = model.simulate(ellipsoids(2, 96, seed=1), seed=1)
        outputs, applying = timed(lambda: model.predict(noisy))
        slices = rankmap.LocalMap(noise=25).fit(np.concatenate(train))
        job = with_times("Volumes, σ = 25", spent, applying, noisy.size)
        yield gain(
            job,
            "a map for slices",
            psnr(outputs, clean),
            psnr(list(map(slices.predict, noisy)), clean),
            0,
        )

    def colour(self) -> Iterator[Row]:
        train = [pictures.chelsea(), pictures.coffee(), pictures.rocket()]
        model, spent = timed(lambda: rankmap.LocalMap(noise=25).fit(train).map_)
        noisy, clean = model.simulate([pictures.astronaut()], seed=1)
        outputs, applying = timed(lambda: model.predict(noisy), repeats=2)
        planes = np.stack(self._denoising[0].predict(list(np.moveaxis(noisy[0], -1, 0))), axis=-1)
        job = with_times("Colour, σ = 25, from 3 photographs", spent, applying, planes.size // 3)
        yield gain(job, "the grey map on each channel", psnr(outputs, clean), psnr([planes], clean))

    def sizes(self) -> Iterator[Row]:
        model, _, noisy, _ = self._denoising
        small = np.array([each[:64, :64] for each in noisy])
        yield fact(
            "Apply to one 64×64 image", seconds(timed(lambda: model.predict(small[:1]), 20)[1])
        )
        yield fact(
            "Apply to 68 of them, each",
            seconds(timed(lambda: model.predict(small), 3)[1] / len(small)),
        )
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model.safetensors"))
            large = np.tile(noisy[0].clip(0, 255).astype(np.uint8), (26, 18))[:8192, :8192]
            tifffile.imwrite(Path(folder, "large.tif"), large)
            tifffile.imwrite(Path(folder, "small.tif"), large[:64, :64])
            setup = _LOAD
            start = time.perf_counter()
            python("-c", _COMMAND.format("small"), folder=folder)
            yield fact("`rankmap apply`, 64×64, by the clock", seconds(time.perf_counter() - start))
            for job, code, limit, before in [
                (
                    "Memory of `predict` with its output, 8192×8192",
                    "model.predict([image])",
                    4 * large.size + 300e6,
                    setup,
                ),
                ("Memory of `rankmap apply`, 8192×8192", _COMMAND.format("large"), 300e6, ""),
            ]:
                start = time.perf_counter()
                row = peak_row(job, code, limit, folder, before)
                yield row._replace(
                    job=f"{job} ({seconds(time.perf_counter() - start)} by the clock)"
                )

    def by_name(self) -> dict[str, Callable[[], Iterator[Row]]]:
        shake = partial(Convolution, None, camera_shake())
        return {
            "denoise": self.denoise,
            "apply-time": self.apply_time,
            "network": self.network,
            "denoise-15": partial(self._other_noise, 15),
            "denoise-50": partial(self._other_noise, 50),
            "blur": partial(
                self._deblurring, "5×5 Gaussian blur, σ = 12.75", GaussianBlur(size=5), 12.75, 1.5
            ),
            "motion": partial(
                self._deblurring, "19×19 motion blur, wrapped, σ = 2.55", shake("wrap"), 2.55, 2.1
            ),
            "motion-mirrored": partial(
                self._deblurring, "That blur, mirrored", shake("mirror"), 2.55, 1.8
            ),
            "downsample": self.downsample,
            "tomography": self.tomography,
            "confocal": self.confocal,
            "volumes": self.volumes,
            "colour": self.colour,
            "sizes": self.sizes,
        }


def _every_job() -> Iterator[Row]:
    with threadpool_limits(1):
        for job in Jobs(SHARED, bm3d_images=4).by_name().values():
            yield from job()


SUITES = {"local_maps": _every_job}


def main() -> int:
    names = list(Jobs(Path(), 0).by_name())
    parser = argparse.ArgumentParser("python -m benchmarks.local", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", help=f"some of {', '.join(names)}; by default all")
    parser.add_argument("--bm3d-images", type=int, default=4, help="of the 68, evenly spaced")
    options = parser.parse_args()
    if unknown := set(options.jobs) - set(names):
        parser.error(f"there is no job {', '.join(unknown)}")

    print(line(["Job", "Beside", "rankmap", "Peer", "Gain", "Target"]))
    print(line(["---"] * 2 + ["--:"] * 4))
    jobs, missed = Jobs(options.folder, options.bm3d_images).by_name(), 0
    with threadpool_limits(1):
        for name in options.jobs or names:
            for row in jobs[name]():
                print(row, flush=True)
                missed += not row.met
    return bool(missed)


if __name__ == "__main__":
    raise SystemExit(main())
