"""Learning the Radon transform's singular system from pairs.

These are Examples 4.6 to 4.8 and Tests 1 and 2 of Aspri, Frischauf and Scherzer: first on the
paper's 50×50 pixels and evenly spaced lines, then with proper quadrature and more pairs.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np

import rankmap
from rankmap import plot, tomography
from rankmap.networks import GramSchmidtNetwork
from rankmap.operators import Radon

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIDE = 50
PIXELS, DISK = tomography.pixel_grid((SIDE, SIDE)), tomography.disk_grid(SIDE, SIDE)
EVEN, CHEBYSHEV = tomography.uniform_grid(SIDE, SIDE), tomography.chebyshev_grid(SIDE, SIDE)
PAPER, ALL = tomography.SingularSystem(12, "paper"), tomography.SingularSystem(12)

LOW = tomography.SingularSystem(6, "paper")
TERMS = {(5, 1): 0.1134, (3, 1): 0.3984, (0, 0): 0.8840, (6, 4): 0.1803}

Function = Callable[[np.ndarray, np.ndarray], np.ndarray]


@dataclass
class Setup:
    """Training pairs on two grids, and the true functions to judge their operator by."""

    name: str
    system: tomography.SingularSystem
    points: tomography.ImageGrid
    lines: tomography.DataGrid
    images: np.ndarray
    data: np.ndarray
    projector: Radon | None = None
    """What measured the data, unless they are exact line integrals."""

    @cached_property
    def model(self) -> rankmap.OperatorSVD:
        weights = {"image_weights": self.points.weights, "data_weights": self.lines.weights}
        return rankmap.OperatorSVD(alpha=0, **weights).fit(self.images, self.data)

    @cached_property
    def matches(self) -> tomography.Matches:
        functions = self.system.data_functions(self.lines.angles, self.lines.detectors)
        vectors = self.model.data_vectors_[: len(self.system)]
        return tomography.match_eigenspaces(vectors, functions, self.system.k, self.lines.weights)

    def decode(self, truth: Function) -> tuple[np.ndarray, float]:
        """Return the picture decoded from data like the training data, and its relative error."""
        x, y, weights = self.points
        if self.projector is None:
            data = line_integrals(truth, self.lines)
        else:
            data = self.projector.apply(truth(x, y))
        image = self.model.solve(data[None], noise=0)[0]
        error = np.sqrt(np.sum(weights * (image - truth(x, y)) ** 2))
        error /= np.sqrt(np.sum(weights * truth(x, y) ** 2))
        if self.points is DISK:  # It is a sum of singular functions, so pixels can show it exactly.
            coefficients = np.tensordot(self.images, weights * image, 2)
            image = np.tensordot(coefficients, self.system.image_functions(*PIXELS[:2]), 1)
        return image, float(error)


def from_functions(
    name: str,
    system: tomography.SingularSystem,
    points: tomography.ImageGrid,
    lines: tomography.DataGrid,
) -> Setup:
    # The data of u is γ v. With v alone, every singular value would be 1.
    data = system.values[:, None, None] * system.data_functions(lines.angles, lines.detectors)
    return Setup(name, system, points, lines, system.image_functions(points.x, points.y), data)


def from_ellipses(name: str, count: int, lines: tomography.DataGrid) -> Setup:
    images = tomography.random_phantoms(count, (SIDE, SIDE), seed=0)
    radon = Radon((SIDE, SIDE), lines.angles, lines.detectors)
    return Setup(name, ALL, PIXELS, lines, images, radon.apply(images), radon)


def terms(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return LOW.image_functions(x, y)[[LOW.index(*indices) for indices in TERMS]]


def linear_truth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Test 1: a sum of four singular functions."""
    return np.tensordot(list(TERMS.values()), terms(x, y), 1)


def bent_truth(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Test 2: the same sum, with ``0.1 u² + exp(u / max u)`` in place of each u."""
    u, peaks = np.moveaxis(terms(x, y), 0, -1), terms(DISK.x, DISK.y).max(axis=(1, 2))
    return (0.1 * u**2 + np.exp(u / peaks)) @ list(TERMS.values()) * (np.hypot(x, y) <= 1)


def line_integrals(function: Function, lines: tomography.DataGrid) -> np.ndarray:
    """Integrate along each line's chord of the disk, by Gauss–Legendre quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(12)
    offsets = lines.detectors[:, None]
    half = np.sqrt(1 - offsets**2)
    points = np.multiply.outer(np.exp(1j * lines.angles), offsets + 1j * half * nodes)
    return (function(points.real, points.imag) * half) @ weights


def table(title: str, head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(map(str, row))} |\n" for row in lines)


def spectrum_table(title: str, setups: list[Setup]) -> str:
    def row(setup: Setup) -> list[object]:
        count = len(setup.matches.eigenspaces)
        errors = abs(setup.model.singular_values_[:count] / setup.system.values[:count] - 1)
        right = np.count_nonzero(setup.matches.eigenspaces == setup.system.k[:count])
        close = (np.count_nonzero(errors < limit) for limit in (0.05, 0.01))
        return [setup.name, f"{right} of {count}", *close, f"{errors.max():.2g}"]

    head = [
        "Pairs",
        "In the right eigenspace",
        "Values within 5%",
        "Within 1%",
        "Worst value's error",
    ]
    return table(title, head, map(row, setups))


def membership_table(title: str, setup: Setup) -> str:
    found = setup.matches.eigenspaces
    rows = [
        (k, np.sum(setup.system.k == k), ", ".join(map(str, np.flatnonzero(found == k) + 1)))
        for k in np.unique(found)
    ]
    return table(f"{title}: {setup.name}", ["Eigenspace k", "Dimension", "Learned vectors"], rows)


def combination_table(title: str, setup: Setup, numbers: list[int]) -> str:
    def row(number: int) -> list[object]:
        system, coefficients = setup.system, setup.matches.coefficients[number - 1]
        parts = zip(coefficients, system.k, system.l, strict=True)
        text = " ".join(f"{c:+.4f} v({k},{index})" for c, k, index in parts if abs(c) > 5e-5)
        return [f"ψ{number}", text, f"{setup.matches.errors[number - 1]:.2g}"]

    head = ["Vector", "Best combination", "Relative error"]
    return table(f"{title}: {setup.name}", head, map(row, numbers))


def match_figure(setup: Setup, numbers: list[int]) -> Figure:
    chosen = np.subtract(numbers, 1)
    learned, best = setup.model.data_vectors_[chosen], setup.matches.approximations[chosen]
    rows = {"learned": learned, "best match": best, "error": learned - best}
    figure = plot.gallery(rows, titles=[f"ψ{number}" for number in numbers], signed=list(rows))
    figure.suptitle(setup.name)
    return figure


def first_twenty(**kinds: np.ndarray) -> Figure:
    """Draw twenty of each kind, in rows of ten."""
    rows = {
        f"{name} {start + 1}–{start + 10}": values[start : start + 10]
        for name, values in kinds.items()
        for start in (0, 10)
    }
    return plot.gallery(rows, 10, signed=[name for name in rows if not name.startswith("images")])


def spectra_figure(setups: list[Setup]) -> Figure:
    figure, grid = plt.subplots(2, -(-len(setups) // 2), figsize=(15, 7), layout="constrained")
    for ax, setup in zip(grid.flat, setups, strict=False):
        leading = setup.model.with_rank(min(setup.model.rank_, len(setup.system)))
        plot.spectrum(leading, exact=setup.system.values, ax=ax).set_title(setup.name, fontsize=10)
    for ax in grid.flat[len(setups) :]:
        ax.remove()
    return figure


def main(arguments: list[str] | None = None) -> str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path("example-output/tomography"))
    parser.add_argument(
        "--pairs", nargs="+", type=int, default=[20, 200, 1000, 2500], help="numbers of phantoms"
    )
    parser.add_argument("--no-pictures", action="store_true", help="write only tables.md")
    options = parser.parse_args(arguments)
    if min(options.pairs) < 4:
        parser.error("--pairs must be 4 or more: the figures show four learned vectors.")

    functions = [
        from_functions("49 functions, pixels (paper)", PAPER, PIXELS, EVEN),
        from_functions("49 functions, quadrature", PAPER, DISK, CHEBYSHEV),
        from_functions("91 functions, quadrature", ALL, DISK, CHEBYSHEV),
    ]
    ellipses = [from_ellipses("20 phantoms, even lines (paper)", 20, EVEN)]
    ellipses += [from_ellipses(f"{n} phantoms, Chebyshev", n, CHEBYSHEV) for n in options.pairs]
    setups, shown = functions + ellipses, [1, 2, 3, 4, 38, 49]
    tests = {"test-1": linear_truth, "test-2": bent_truth}
    decoded = {name: [setup.decode(truth) for setup in setups] for name, truth in tests.items()}
    errors = [[f"{error:.2g}" for _, error in results] for results in decoded.values()]

    text = "\n".join(
        [
            spectrum_table("Example 4.6: learning from singular functions", functions),
            *(membership_table("Example 4.7, Table 4.1", setup) for setup in functions[:2]),
            *(combination_table("Example 4.7, Table 4.2", setup, shown) for setup in functions[:2]),
            spectrum_table("Example 4.8: learning from ellipses", ellipses),
            *(membership_table("Example 4.8, Table 4.4", ellipses[at]) for at in (0, -1)),
            table(
                "Tests 1 and 2: relative error of the decoded image",
                ["Pairs", "Test 1", "Test 2"],
                zip((setup.name for setup in setups), *errors, strict=True),
            ),
        ]
    )
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / "tables.md").write_text(text, encoding="utf-8")
    print(text)
    if options.no_pictures:
        return text

    def save(name: str, figure: Figure) -> None:
        figure.savefig(options.output / f"{name}.png", dpi=110)
        plt.close(figure)

    paper, few = functions[0], ellipses[0]
    v, psi = paper.data / PAPER.values[:, None, None], paper.model.data_vectors_
    save("example-4.6", first_twenty(u=paper.images, v=v, ψ=psi))
    save("example-4.7-paper", match_figure(paper, shown))
    save("example-4.7-quadrature", match_figure(functions[1], shown))
    network = GramSchmidtNetwork(few.images, few.data)
    save("example-4.8", first_twenty(images=few.images, basis=network.images, data=network.data))
    save("example-4.8-paper", match_figure(few, [1, 2, 3, 4]))
    save("example-4.8-more-pairs", match_figure(ellipses[-1], [1, 2, 3, 4]))
    save("spectra", spectra_figure(setups))
    titles = [setup.name.replace(", ", "\n") for setup in setups]
    for name, truth in tests.items():
        images = np.array([image for image, _ in decoded[name]])
        truths = np.broadcast_to(truth(PIXELS.x, PIXELS.y), images.shape)
        rows = {"truth": truths, "decoded": images, "error": images - truths}
        save(name, plot.gallery(rows, len(setups), titles=titles))
    return text


if __name__ == "__main__":
    main()
