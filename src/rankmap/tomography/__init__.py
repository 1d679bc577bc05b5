"""The Radon transform on the unit disk in closed form, and phantoms to try it on."""

from rankmap.tomography._matching import Matches, match_eigenspaces
from rankmap.tomography._phantoms import (
    draw_ellipses,
    ellipse_sinograms,
    random_ellipses,
    random_phantoms,
    shepp_logan,
    shepp_logan_ellipses,
)
from rankmap.tomography._quadrature import (
    DataGrid,
    ImageGrid,
    chebyshev_grid,
    disk_grid,
    pixel_grid,
    uniform_grid,
)
from rankmap.tomography._singular_system import SingularSystem

__all__ = [
    "DataGrid",
    "ImageGrid",
    "Matches",
    "SingularSystem",
    "chebyshev_grid",
    "disk_grid",
    "draw_ellipses",
    "ellipse_sinograms",
    "match_eigenspaces",
    "pixel_grid",
    "random_ellipses",
    "random_phantoms",
    "shepp_logan",
    "shepp_logan_ellipses",
    "uniform_grid",
]
