"""Fields around the airfoil, seen with the wind from the left."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from afcjax.report.style import BODY, INK, MUTED, VORTICITY_COLOURMAP
from afcjax.report.wall import to_wind_axes

WALL_LAYER = 0.1
ROUND_LIMITS = np.outer(10.0 ** np.arange(-1, 4), [1, 2, 3, 4, 6, 8]).ravel()


class View(NamedTuple):
    """A rectangle in wind axes, in chords."""

    left: float
    top: float
    width: float
    height: float

    @classmethod
    def around(cls, wall: np.ndarray) -> "View":
        """The body and its near wake."""
        middle = (wall.imag.min() + wall.imag.max()) / 2
        return cls(left=float(wall.real.min()) - 0.25, top=float(middle) + 0.95, width=2.7, height=1.8)

    def locate(self, points: np.ndarray) -> np.ndarray:
        """Points as a picture counts them: rightward and downward from the top left corner, still in chords."""
        return np.conj(points - complex(self.left, self.top))

    def needed_nodes(self, nodes: np.ndarray) -> np.ndarray:
        """(rings, rays) mask of the corners of every grid cell that reaches into the view."""
        placed = self.locate(nodes)
        edges = np.stack([placed, np.roll(placed, -1, axis=1)])
        corners = np.concatenate([edges[:, :-1], edges[:, 1:]])
        cells = (corners.real.max(0) >= 0) & (corners.real.min(0) <= self.width)
        cells &= (corners.imag.max(0) >= 0) & (corners.imag.min(0) <= self.height)
        padded = np.pad(cells | np.roll(cells, 1, axis=1), ((1, 1), (0, 0)))
        return padded[:-1] | padded[1:]

    def needed_rings(self, nodes: np.ndarray) -> int:
        """How many rings, from the wall outward, cover the view."""
        return int(np.flatnonzero(self.needed_nodes(nodes).any(axis=1))[-1]) + 1


def colour_limit(nodes: np.ndarray, vorticity: np.ndarray) -> float:
    """A round limit that suits the wake. Wall layers are many times stronger, and are left to saturate."""
    in_wake = View.around(nodes[0]).needed_nodes(nodes) & (abs(nodes - nodes[0]) > WALL_LAYER)
    strengths = abs(vorticity[..., in_wake])
    strengths = strengths[np.isfinite(strengths)]
    strong = np.percentile(strengths, 97) if strengths.size else 1.0
    return float(ROUND_LIMITS[np.argmin(abs(ROUND_LIMITS - strong))])


def plot_vorticity(
    ax: Axes, nodes: np.ndarray, vorticity: np.ndarray, alpha: float, limit: float | None = None
) -> Axes:
    """One (rings, rays) vorticity field and the airfoil, with the wind from the left.

    `nodes` are complex, in body axes, and `alpha` is in degrees. Colours saturate at ±`limit`, which by default suits
    the wake. For a colour bar, call `ax.figure.colorbar(ax.collections[-1])`.
    """
    limit = colour_limit(to_wind_axes(nodes, alpha), vorticity) if limit is None else limit
    return plot_field(ax, nodes, vorticity, alpha, limit)


def plot_field(ax: Axes, nodes: np.ndarray, field: np.ndarray, alpha: float, limit: float) -> Axes:
    """As `plot_vorticity`, for any field of either sign."""
    nodes = to_wind_axes(nodes, alpha)
    view = View.around(nodes[0])
    closed_nodes, closed_field = (np.hstack([values, values[:, :1]]) for values in (nodes, field))
    ax.pcolormesh(
        closed_nodes.real,
        closed_nodes.imag,
        closed_field,
        shading="gouraud",
        cmap=VORTICITY_COLOURMAP,
        vmin=-limit,
        vmax=limit,
        rasterized=True,
    )
    ax.fill(nodes[0].real, nodes[0].imag, facecolor=BODY, edgecolor=INK, linewidth=0.7)
    ax.set(xlim=(view.left, view.left + view.width), ylim=(view.top - view.height, view.top), aspect="equal")
    ax.set(xlabel="x/c", ylabel="y/c")
    return ax


def plot_cylinder(ax: Axes, displacement: complex) -> Axes:
    """A cylinder on springs, moved by x + iy diameters from its place of rest."""
    outline = np.exp(2j * np.pi * np.linspace(0, 1, 73)) / 2
    ax.plot(outline.real, outline.imag, color=MUTED, linestyle=":")
    ax.fill((outline + displacement).real, (outline + displacement).imag, facecolor=BODY, edgecolor=INK)
    ax.set(xlim=(-2.7, 2.7), ylim=(-1.8, 1.8), aspect="equal", xlabel="x/D", ylabel="y/D")
    return ax
