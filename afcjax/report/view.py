"""The part of a snapshot that a picture shows, and its colour scale."""

from typing import NamedTuple

import numpy as np

from afcjax.snapshot import Snapshot

WALL_LAYER = 0.1
ROUND_LIMITS = np.outer(10.0 ** np.arange(-1, 4), [1, 2, 3, 4, 6, 8]).ravel()
_MOST_WALL_SAMPLES = 200
_MOST_WAKE_SAMPLES = 5000


class View(NamedTuple):
    """A rectangle in the laboratory's frame."""

    left: float
    right: float
    bottom: float
    top: float

    @classmethod
    def bounding(cls, points: np.ndarray) -> "View":
        return cls(*(float(end(part)) for part in (points.real, points.imag) for end in (np.min, np.max)))

    @classmethod
    def of(cls, *snapshots: Snapshot) -> "View":
        """The bodies, their sensors and their near wake, or the whole domain if it has no body.

        The snapshots may be stacked over time: the view then holds the bodies throughout.
        """
        points = _joined([snapshot.points for snapshot in snapshots])
        walls = _joined([outline for snapshot in snapshots for outline in snapshot.outlines])
        if not walls.size:
            return cls.bounding(points)
        bodies = cls.bounding(walls)
        if not points.size:
            # A view that is centred on the origin, and not on the body, shows the body's motion.
            height = max(1.8 * max(map(_size, snapshots[0].outlines)), 1.1 * max(map(abs, bodies)))
            return cls(-1.5 * height, 1.5 * height, -height, height)
        size = _size(walls)
        seen = cls.bounding(_joined([walls, *(snapshot.sensors for snapshot in snapshots)]))
        width = max(2.7 * size, seen.width + 0.5 * size, 1.5 * (seen.height + 0.5 * size))
        left = seen.left - 0.25 * size
        middle = (seen.bottom + seen.top) / 2 + 0.05 * size
        domain = cls.bounding(points)
        return cls(
            left=max(left, domain.left),
            right=min(left + width, domain.right),
            bottom=max(middle - width / 3, domain.bottom),
            top=min(middle + width / 3, domain.top),
        )

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def reaches(self, corners: np.ndarray) -> np.ndarray:
        """Whether each cell, given by its (..., corners) points, may reach into the view."""
        beyond = (
            corners.real < self.left,
            corners.real > self.right,
            corners.imag < self.bottom,
            corners.imag > self.top,
        )
        return ~np.any([side.all(axis=-1) for side in beyond], axis=0)


def cropped(snapshot: Snapshot, cells: np.ndarray) -> Snapshot:
    """Only the cells that this mask keeps, and their points. The snapshot may be stacked over time."""
    corners = np.asarray(snapshot.cells)[cells]
    kept, renumbered = np.unique(corners, return_inverse=True)
    return snapshot._replace(
        points=np.asarray(snapshot.points)[..., kept],
        cells=renumbered.reshape(corners.shape),
        fields={name: np.asarray(values)[..., kept] for name, values in snapshot.fields.items()},
    )


def colour_limit(snapshot: Snapshot, values: np.ndarray) -> float:
    """A round limit for (..., points) values that suits the wake. Wall layers are far stronger, and saturate."""
    points = np.asarray(snapshot.points)
    wake = _thinned(np.flatnonzero(View.of(snapshot).reaches(points[:, None])), _MOST_WAKE_SAMPLES)
    for outline in map(np.asarray, snapshot.outlines):
        distances = abs(points[wake, None] - _thinned(outline, _MOST_WALL_SAMPLES)).min(axis=1)
        wake = wake[distances > WALL_LAYER * _size(outline)]
    strengths = abs(np.asarray(values)[..., wake])
    strengths = strengths[np.isfinite(strengths)]
    strong = np.percentile(strengths, 97) if strengths.size else 1.0
    return float(ROUND_LIMITS[np.argmin(abs(ROUND_LIMITS - strong))])


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.complex64), *map(np.ravel, arrays)])


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    return values[:: 1 + len(values) // most]


def _size(outline: np.ndarray) -> float:
    """About the largest distance between two points of the last axis: a chord, or a diameter."""
    points = np.reshape(outline, (-1, np.shape(outline)[-1]))[0]
    end = points[abs(points - points[0]).argmax()]
    return float(abs(points - end).max())
