"""NACA four- and five-digit sections, after Abbott and von Doenhoff, Theory of Wing Sections, chapter 6."""

import re

import numpy as np

from afcjax.geometry import curves
from afcjax.geometry.airfoil import Airfoil, from_outline

NACA_NAME = re.compile(r"\s*naca[\s_-]*([0-9]+)\s*", re.IGNORECASE)
STATIONS = 161

# (r, k1, k2 / k1) at a design lift of 0.3, by the second and third digit.
_FIVE_DIGIT_MEAN_LINES = {
    "10": (0.0580, 361.4, 0.0),
    "20": (0.1260, 51.64, 0.0),
    "30": (0.2025, 15.957, 0.0),
    "40": (0.2900, 6.643, 0.0),
    "50": (0.3910, 3.230, 0.0),
    "21": (0.1300, 51.99, 0.000764),
    "31": (0.2170, 15.793, 0.00677),
    "41": (0.3180, 6.520, 0.0303),
    "51": (0.4410, 3.191, 0.1355),
}


def naca(name: str) -> Airfoil:
    """The section with a four- or five-digit name such as "NACA4412", "naca 23012" or "0012"."""
    match = NACA_NAME.fullmatch(name) or NACA_NAME.fullmatch(f"naca{name}")
    if match is None or len(match[1]) not in (4, 5):
        raise ValueError(f"{name!r} is not a NACA name of four or five digits")
    digits = match[1]
    x = curves.cosine_spacing(STATIONS)
    try:
        if len(digits) == 4:
            mean_line = _four_digit_mean_line(x, int(digits[0]) / 100, int(digits[1]) / 10)
        else:
            mean_line = _five_digit_mean_line(x, digits)
        return _section(x, *mean_line, int(digits[-2:]) / 100, f"NACA {digits}")
    except ValueError as error:
        raise ValueError(f"NACA {digits}: {error}") from None


def naca4(camber: float, position: float, thickness: float) -> Airfoil:
    """A four-digit section from fractions of the chord: naca4(0.04, 0.4, 0.12) is NACA 4412."""
    camber, position, thickness = float(camber), float(position), float(thickness)
    if not np.isfinite([camber, position, thickness]).all():
        raise ValueError("camber, position and thickness must be finite")
    x = curves.cosine_spacing(STATIONS)
    name = f"NACA ({camber:.4g}, {position:.4g}, {thickness:.4g})"
    return _section(x, *_four_digit_mean_line(x, camber, position), thickness, name)


def _four_digit_mean_line(x: np.ndarray, camber: float, position: float) -> tuple[np.ndarray, np.ndarray]:
    """Height and slope."""
    if camber == 0:
        return np.zeros_like(x), np.zeros_like(x)
    if abs(camber) > 0.3:
        raise ValueError(f"camber is a fraction of the chord, at most 0.3 either way, not {camber:g}")
    if not 0 < position < 1:
        raise ValueError(f"the position of the largest camber must lie between 0 and 1, not at {position:g}")
    reach = np.where(x < position, position, 1 - position)
    offset = (x - position) / reach
    return camber * (1 - offset**2), -2 * camber * offset / reach


def _five_digit_mean_line(x: np.ndarray, digits: str) -> tuple[np.ndarray, np.ndarray]:
    """Height and slope."""
    if digits[1:3] not in _FIVE_DIGIT_MEAN_LINES:
        known = ", ".join(_FIVE_DIGIT_MEAN_LINES)
        raise ValueError(f"the second and third digit must be one of {known}; other series need a coordinate file")
    joint, strength, reflex = _FIVE_DIGIT_MEAN_LINES[digits[1:3]]
    scale = int(digits[0]) / 2 * strength / 6
    cubic = np.where(x < joint, 1, reflex)
    tilt = reflex * (1 - joint) ** 3 + joint**3
    return scale * (cubic * (x - joint) ** 3 - tilt * x + joint**3), scale * (3 * cubic * (x - joint) ** 2 - tilt)


def _section(x: np.ndarray, height: np.ndarray, slope: np.ndarray, thickness: float, name: str) -> Airfoil:
    if not 0 < thickness < 1:
        raise ValueError(f"thickness is a fraction of the chord between 0 and 1, not {thickness:g}")
    half = 5 * thickness * (0.2969 * np.sqrt(x) + np.polyval([-0.1036, 0.2843, -0.3516, -0.1260, 0], x))
    half[-1] = 0
    offset = half * (1j - slope) / np.hypot(1, slope)
    upper, lower = x + 1j * height + offset, x + 1j * height - offset
    if slope[0] > 0:
        lower = _without_fold(lower)
    else:
        upper = _without_fold(upper)
    return from_outline(curves.join_surfaces(upper, lower), name)


def _without_fold(surface: np.ndarray) -> np.ndarray:
    """Cuts out the loop that the inner surface makes where the mean line bends tighter than the half thickness."""
    x = surface.real
    kept = (x >= np.maximum.accumulate(x)) & (x <= np.minimum.accumulate(x[::-1])[::-1])
    kept[[0, -1]] = True
    return surface[kept]
