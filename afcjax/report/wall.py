"""Places on the wall: the first ring of an O-grid, counter-clockwise from the trailing edge."""

import numpy as np


def split_surfaces(wall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the upper and the lower surface, each from the leading edge to the trailing edge."""
    nose = int(np.argmin(wall.real))
    return np.arange(nose, -1, -1), np.arange(nose, len(wall))


def upper_surface_sites(wall: np.ndarray, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Complex points and outward unit normals of the upper surface at each x/c."""
    upper = wall[split_surfaces(wall)[0]]
    tangents = np.interp(positions, upper.real, np.gradient(upper))
    return np.interp(positions, upper.real, upper), 1j * tangents / abs(tangents)


def to_wind_axes(points: np.ndarray, alpha: float) -> np.ndarray:
    """Turn body axes so that a wind at `alpha` degrees blows from the left."""
    return points * np.exp(-1j * np.radians(alpha))
