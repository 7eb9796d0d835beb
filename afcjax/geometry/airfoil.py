"""The airfoil record, and the step that puts any outline on its unit chord."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from afcjax.geometry import curves
from afcjax.geometry.ordering import PointName, selig_order

MAX_POINTS = 100_000
MAX_VALUE = 1e100
MIN_THICKNESS = 0.002
MAX_OVERLAP = 0.002
SHARP_NOSE_TURN = np.radians(130)  # A spline would only overshoot such a corner.
ALONG_AN_AXIS = 2.0  # degrees
MAX_TWIST = 15.0  # degrees within which the other axis of a side view says which way is up


@dataclass(frozen=True, eq=False)
class Airfoil:
    """A section of unit chord with its nose at (0, 0) and the middle of its trailing edge at (1, 0).

    Attributes:
        name: The title of its file, or its designation.
        coordinates: Read-only (n, 2) points from the upper trailing edge over the nose to the lower trailing edge.
        thickness: The largest distance between the surfaces, normal to the chord.
        camber: The mean line's largest excursion from the chord, negative for an upside-down section.
    """

    name: str
    coordinates: np.ndarray = field(repr=False)
    thickness: float
    camber: float

    @property
    def trailing_edge_gap(self) -> float:
        return float(np.linalg.norm(self.coordinates[0] - self.coordinates[-1]))


def from_coordinates(points: ArrayLike, name: str = "") -> Airfoil:
    """The airfoil through (n, 2) points: one loop from any start, or two surfaces, at any size and angle."""
    return from_points(_checked_points(points), name, lambda index: f"point {index}")


def _checked_points(coordinates: ArrayLike) -> np.ndarray:
    """Checked (n, 2) coordinates as complex points."""
    try:
        array = np.asarray(coordinates).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise ValueError("coordinates must be an (n, 2) array of real numbers") from None
    if array.ndim != 2 or array.shape[1] != 2:
        raise ValueError(f"coordinates must have shape (n, 2), not {array.shape}")
    if len(array) > MAX_POINTS:
        raise ValueError(f"there are more than {MAX_POINTS:,} points")
    finite = (abs(array) < MAX_VALUE).all(axis=1)
    if not finite.all():
        raise ValueError(f"point {finite.argmin()} is not finite, or is far too large")
    return curves.to_complex(array)


def from_points(points: np.ndarray, name: str, point_name: PointName, is_side_view: bool = False) -> Airfoil:
    """As `from_coordinates`, for complex points that error messages refer to by `point_name(index)`."""
    outline = points[selig_order(points, point_name)]
    foil = from_outline(outline, name)
    heading = (outline[0] + outline[-1]) / 2 - outline[abs(outline - outline[0]).argmax()]
    if foil.camber < 0 and _may_be_mirrored(abs(np.angle(heading, deg=True)), is_side_view):
        return from_outline(-outline[::-1].conj(), name)
    return foil


def _may_be_mirrored(degrees: float, is_side_view: bool) -> bool:
    """Whether a section whose chord is this far off the first axis may be a mirror image, and not a turned one."""
    if is_side_view:
        return degrees > MAX_TWIST
    # Swapping the two axes, or reversing the first, leaves the chord along an axis.
    return min(abs(degrees - 90), abs(degrees - 180)) < ALONG_AN_AXIS


def from_outline(outline: np.ndarray, name: str) -> Airfoil:
    """The airfoil through distinct complex points that are already in Selig order."""
    outline = _on_unit_chord(outline)
    x = curves.cosine_spacing(curves.SURFACE_SAMPLES)
    upper, lower = (curves.height_at(x, surface) for surface in curves.smooth_surfaces(outline))
    depth, mean_line = upper - lower, (upper + lower) / 2
    # Sparse points can make either the spline or the polygon cross on a sound section, but not both.
    overlap = -np.maximum(depth, curves.depth_at(x, outline))
    if overlap.max() > MAX_OVERLAP:
        raise ValueError(f"the surfaces cross, by {overlap.max():.3f} chords at x = {x[overlap.argmax()]:.2f}")
    if depth.max() < MIN_THICKNESS:
        raise ValueError(f"the section is {depth.max():.1g} chords thick, and the least is {MIN_THICKNESS}")
    coordinates = curves.to_coordinates(outline)
    coordinates.flags.writeable = False
    return Airfoil(name, coordinates, float(depth.max()), float(mean_line[abs(mean_line).argmax()]))


def _on_unit_chord(outline: np.ndarray) -> np.ndarray:
    """Moves the point of the splined outline that is farthest from the tail to 0, and the tail to 1."""
    outline = outline - (outline[0] + outline[-1]) / 2
    outline = outline / abs(outline).max()
    # Adding the nose alters the spline a little; repeating settles it, so that a saved section reloads unchanged.
    for _ in range(8):
        nose = curves.outermost(outline, abs(outline))
        if nose in (0, len(outline) - 1):
            raise ValueError("the outline has no nose: its ends are the points farthest from the trailing edge")
        if abs(curves.turns(outline)[nose]) > SHARP_NOSE_TURN:
            break
        spline, knots = curves.spline_through(outline)
        lengths = np.linspace(knots[nose - 1], knots[nose + 1], 1001)
        farthest = lengths[abs(spline(lengths)).argmax()]
        tip = spline(farthest)
        if abs(tip) < abs(outline).max() + curves.LEVEL or abs(tip - outline).min() < 1e-4:
            break
        outline = np.insert(outline, np.searchsorted(knots, farthest), tip)
    nose = curves.outermost(outline, abs(outline))
    outline = 1 - outline / outline[nose]
    outline[nose] = 0
    return outline
