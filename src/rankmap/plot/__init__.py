"""Matplotlib figures of a fit.

Each function takes a fitted estimator or a loaded map, and returns what it drew. Where
one takes ``X`` and ``y``, they are as for ``evaluate``: inputs and targets, or clean samples
alone, whose observations are then simulated with a fixed seed.
"""

from rankmap.plot._animation import animation
from rankmap.plot._curves import error_curve, parity, ridge_curve, spectrum
from rankmap.plot._galleries import error_bars, gallery, modes, predictions

__all__ = [
    "animation",
    "error_bars",
    "error_curve",
    "gallery",
    "modes",
    "parity",
    "predictions",
    "ridge_curve",
    "spectrum",
]
