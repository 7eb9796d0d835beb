"""Turns an airfoil's points into the smooth closed curve that is mapped."""

import numpy as np

from afcjax.geometry import curves
from afcjax.geometry.airfoil import Airfoil

ROUNDED_GAP = 0.002  # chords; a narrower base is tapered to a point
TAPER_LENGTH = 0.05
LEAST_WEDGE = 0.004  # radians between the surfaces at a cusp


def closed_outline(foil: Airfoil) -> np.ndarray:
    """Dense (n, 2) points of the splined section, counter-clockwise from (1, 0) back to it, that never cross."""
    return curves.to_coordinates(close(foil)[0])


def close(foil: Airfoil) -> tuple[np.ndarray, bool]:
    """The closed outline as complex points, and whether its trailing edge is round."""
    given = curves.to_complex(foil.coordinates)
    upper, lower = _kept_apart(*curves.smooth_surfaces(given), given)
    gap = foil.trailing_edge_gap
    rounded = bool((given[0] - given[-1]).imag >= ROUNDED_GAP)
    if rounded:
        upper, lower = _drawn_together(upper, lower, min(gap, 0.3), exponent=0.5)
    elif gap > 0:
        upper, lower = _drawn_together(upper, lower, TAPER_LENGTH, exponent=1.0)
    outline = curves.join_surfaces(upper, lower)
    outline[[0, -1]] = 1
    return outline, rounded or curves.has_round_tail(given)


def _kept_apart(upper: np.ndarray, lower: np.ndarray, given: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Parts the surfaces evenly where rounded digits or the spline make them touch or overlap."""
    outline = curves.join_surfaces(upper, lower)

    def lift(x: np.ndarray) -> np.ndarray:
        least = np.maximum(curves.depth_at(x, given) / 4, LEAST_WEDGE * x * (1 - x))
        return 0.5j * np.maximum(least - curves.depth_at(x, outline), 0) * (x > 1e-3)

    return upper + lift(upper.real), lower - lift(lower.real)


def _drawn_together(
    upper: np.ndarray, lower: np.ndarray, length: float, exponent: float
) -> tuple[np.ndarray, np.ndarray]:
    """Scales the thickness down to nothing over the last `length` of chord. Scaling cannot make surfaces cross."""

    def drawn(surface: np.ndarray, opposite: np.ndarray) -> np.ndarray:
        to_edge = curves.arc_length(surface[::-1])
        facing = np.interp(to_edge, curves.arc_length(opposite[::-1]), opposite[::-1])
        kept = (1 - np.clip(1 - to_edge / length, 0, 1) ** 3) ** exponent
        return surface + ((1 - kept) * (facing - surface[::-1]) / 2)[::-1]

    return drawn(upper, lower), drawn(lower, upper)
