"""Places on a body's outline, which runs counter-clockwise from the trailing edge."""

import numpy as np
from numpy.typing import ArrayLike

ON_WALL = 0.01
"""Chords from the outline within which a sensor is a tap."""


def split_surfaces(wall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of the upper and the lower surface, each from the leading edge to the trailing edge."""
    nose = int(np.argmin(wall.real))
    return np.arange(nose, -1, -1), np.arange(nose, len(wall))


def in_chords(outline: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Points in the outline's own axes: its leading edge is at 0, and its trailing edge at 1."""
    trailing = (outline[0] + outline[-1]) / 2
    distances = abs(outline - trailing)
    # The two farthest points lie on either side of the nose, and often equally far.
    leading = outline[distances > (1 - 1e-5) * distances.max()].mean()
    return (np.asarray(points) - leading) / (trailing - leading)


def surface_places(outline: np.ndarray, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The x/c of each point, which is NaN off the wall, and whether it is on the lower surface."""
    wall = in_chords(outline, outline)
    places = in_chords(outline, points)
    sides = np.roll(wall, -1) - wall
    offsets = places[:, None] - wall
    along = (offsets * sides.conj()).real / np.maximum(abs(sides) ** 2, 1e-20)
    distances = abs(offsets - along.clip(0, 1) * sides)
    is_lower = distances.argmin(axis=1) >= wall.real.argmin()
    return np.where(distances.min(axis=1) < ON_WALL, places.real, np.nan), is_lower
