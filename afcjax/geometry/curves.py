"""Plane curves, held as arrays of complex points x + iy."""

from collections.abc import Callable

import numpy as np
import scipy  # Its submodules load on first use, which keeps this package quick to import.

SURFACE_SAMPLES = 400
LEVEL = 1e-6  # chords
ROUND_EDGE_ANGLE = np.radians(100)


def to_complex(coordinates: np.ndarray) -> np.ndarray:
    return coordinates[:, 0] + 1j * coordinates[:, 1]


def to_coordinates(points: np.ndarray) -> np.ndarray:
    return np.column_stack([points.real, points.imag])


def cosine_spacing(count: int) -> np.ndarray:
    """Stations from 0 to 1 that crowd towards both ends."""
    return (1 - np.cos(np.linspace(0, np.pi, count))) / 2


def arc_length(points: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(abs(np.diff(points))))


def turns(loop: np.ndarray) -> np.ndarray:
    """The signed change of direction at each corner of a closed polygon."""
    return np.angle((np.roll(loop, -1) - loop) * np.conj(loop - np.roll(loop, 1)))


def signed_area(loop: np.ndarray) -> float:
    """Positive for a counter-clockwise polygon."""
    return float((loop.conj() * np.roll(loop, -1)).imag.sum() / 2)


def encloses(loop: np.ndarray, point: complex) -> bool:
    """Whether a counter-clockwise polygon winds round the point."""
    return bool(np.angle((np.roll(loop, -1) - point) * np.conj(loop - point)).sum() > np.pi)


def outermost(points: np.ndarray, reach: np.ndarray) -> int:
    """The index of the greatest reach. Of points that rounding leaves level with it, the middle one is taken."""
    level = np.flatnonzero(reach > reach.max() - LEVEL)
    return int(level[abs(points[level] - points[level].mean()).argmin()])


def height_at(x: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """The y of a surface that runs from the nose to the trailing edge."""
    return np.interp(x, np.maximum.accumulate(surface.real), surface.imag)


def split_at_nose(outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper and lower surface, each from the nose, of an outline whose chord lies along x."""
    nose = int(outline.real.argmin())
    return outline[nose::-1], outline[nose:]


def depth_at(x: np.ndarray, outline: np.ndarray) -> np.ndarray:
    """How far the upper surface lies above the lower one."""
    upper, lower = split_at_nose(outline)
    return height_at(x, upper) - height_at(x, lower)


def has_round_tail(outline: np.ndarray) -> bool:
    """Whether the outline is closed and passes its trailing edge without a sharp corner."""
    opening = abs(np.angle((outline[-2] - outline[-1]) / (outline[1] - outline[0])))
    return bool(outline[0] == outline[-1] and opening > ROUND_EDGE_ANGLE)


def spline_through(outline: np.ndarray) -> tuple[Callable[..., np.ndarray], np.ndarray]:
    """A cubic spline in arc length through an outline of about unit chord, and the points' arc lengths."""
    knots = arc_length(outline)
    lengths = np.union1d(knots, _pins_on_straight_runs(outline, knots))
    ends = "periodic" if has_round_tail(outline) else "natural"
    points = np.interp(lengths, knots, outline)
    return scipy.interpolate.CubicSpline(lengths, points, bc_type=ends), knots


def _pins_on_straight_runs(outline: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Extra knots for a long side that leaves a tight bend, where a free spline would swing wide."""
    sides = np.diff(knots)
    bends = abs(turns(outline[:-1]))
    pins = [knots[:1]]
    for direction, corner in ((1, 0), (-1, 1)):
        behind = np.roll(sides, direction) + np.roll(sides, 2 * direction)
        bend = np.roll(bends, -corner)
        if not has_round_tail(outline):
            bend[-corner] = 0
        for side in np.flatnonzero((sides > 3 * behind) & (bend * sides > 0.02)):
            pins.append(knots[side + corner] + direction * np.geomspace(behind[side] / 2, 0.4 * sides[side], 6))
    return np.concatenate(pins)


def smooth_surfaces(outline: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Dense samples of the splined upper and lower surface, each from the nose, of a unit-chord outline."""
    spline, knots = spline_through(outline)
    nose = knots[abs(outline).argmin()]
    stations = cosine_spacing(SURFACE_SAMPLES)
    return spline(nose * (1 - stations)), spline(nose + (knots[-1] - nose) * stations)


def join_surfaces(upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
    """The Selig-ordered outline of two surfaces that start at the same nose."""
    return np.concatenate([upper[::-1], lower[1:]])


def distances_to(polyline: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each point's distance from a finely divided polyline."""
    starts, sides = polyline[:-1], np.diff(polyline)
    tree = scipy.spatial.KDTree(to_coordinates(starts + sides / 2))
    # Several sides are tried because the nearest midpoint may lie across a thin trailing edge.
    _, near = tree.query(to_coordinates(points), k=4)
    offsets, sides = points[:, None] - starts[near], sides[near]
    along = np.clip((offsets * sides.conj()).real / np.maximum(abs(sides) ** 2, 1e-300), 0, 1)
    return abs(offsets - along * sides).min(axis=1)
