"""Places on the wall: the first ring of an O-grid, counter-clockwise from the trailing edge."""

from collections.abc import Sequence

import numpy as np


def split_surfaces(wall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the upper and the lower surface, each from the leading edge to the trailing edge."""
    nose = int(np.argmin(wall.real))
    return np.arange(nose, -1, -1), np.arange(nose, len(wall))


def surface_sites(wall: np.ndarray, positions: np.ndarray, lower: Sequence[int] = ()) -> tuple[np.ndarray, np.ndarray]:
    """Complex points and outward unit normals at each x/c: on the upper surface, but for the indices in `lower`."""
    sides = []
    for indices, outward in zip(split_surfaces(wall), (1j, -1j), strict=True):
        side = wall[indices]
        tangents = np.interp(positions, side.real, np.gradient(side))
        sides.append([np.interp(positions, side.real, side), outward * tangents / abs(tangents)])
    points, normals = np.where(np.isin(np.arange(len(positions)), lower), sides[1], sides[0])
    return points, normals


def to_wind_axes(points: np.ndarray, alpha: float) -> np.ndarray:
    """Turn body axes so that a wind at `alpha` degrees blows from the left."""
    return points * np.exp(-1j * np.radians(alpha))
