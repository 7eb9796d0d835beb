"""The O-grid in the conformal plane w = ξ + iθ, which every shape shares."""

from dataclasses import dataclass

import numpy as np

# A unit chord grows as about 0.27 exp(ξ), which puts this ring 30 chords away.
FAR_XI = 4.71


@dataclass(frozen=True)
class Grid:
    """Nodes on `rays` lines of constant θ and `rings` of constant ξ; ring 0 is the wall.

    Fields on the grid have the shape (rays, rings). Rays run counter-clockwise from the trailing edge, which lies
    midway between the last ray and the first.
    """

    rays: int
    rings: int
    wall_slope: float
    """dξ/ds at the wall, where s runs from 0 to 1 across the rings."""
    growth: float
    """How fast that slope rises near the wall. The rest of the distance is spent in the outermost rings."""
    edge_widening: float = 0.0
    """Widens the rays at both edges, where the map crowds them."""
    wake_crowding: float = 0.0
    """Moves rays from the front of the body to the wake."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.rays, self.rings

    @property
    def xi(self) -> np.ndarray:
        s = np.linspace(0, 1, self.rings)
        return self.wall_slope * s + self.growth * s**2 / 2 + (FAR_XI - self.wall_slope - self.growth / 2) * s**6

    @property
    def theta(self) -> np.ndarray:
        q = 2 * np.pi * (np.arange(self.rays) + 0.5) / self.rays
        return q + self.edge_widening * np.sin(2 * q) - self.wake_crowding * np.sin(q)
