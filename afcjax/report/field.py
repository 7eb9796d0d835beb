"""Pictures of a flow, from any solver's `Snapshot`."""

from collections.abc import Mapping

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.tri import Triangulation
from numpy.typing import ArrayLike

from afcjax.report.style import BODY, INK, MUTED, VORTICITY_COLOURMAP
from afcjax.report.view import View, colour_limit
from afcjax.snapshot import Snapshot, ring_cells


def plot_snapshot(
    ax: Axes, snapshot: Snapshot, field: str = "vorticity", limit: float | None = None, view: View | None = None
) -> Axes:
    """One field of a flow with its bodies, an arrow along each actuator, and a dot at each sensor.

    Args:
        snapshot: From `env.snapshot(state, params)`. Of one without fields, only the rest is drawn.
        field: The name of one of its fields.
        limit: Colours saturate at ±`limit`. By default it suits the wake, or a field of one sign spans the colours.
        view: What to show; by default the bodies, their sensors and their near wake.

    Returns:
        The axes. For a colour bar, call `ax.figure.colorbar(ax.collections[-1])`.
    """
    view = view or View.of(snapshot)
    if not snapshot.fields:
        for line in ax.axhline, ax.axvline:
            line(0, color=MUTED, linestyle=":", linewidth=0.8, zorder=0)
    elif field not in snapshot.fields:
        raise ValueError(f"field must be one of {', '.join(snapshot.fields)}, not {field!r}")
    else:
        values = np.asarray(snapshot.fields[field])
        if limit is None and (values < 0).any() and (values > 0).any():
            limit = colour_limit(snapshot, values)
        image = ax.tripcolor(*_fans(snapshot, values), shading="gouraud", cmap=VORTICITY_COLOURMAP, rasterized=True)
        if limit is not None:
            image.set_clim(-limit, limit)
    for outline in map(np.asarray, snapshot.outlines):
        ax.fill(outline.real, outline.imag, facecolor=BODY, edgecolor=INK, linewidth=0.7, zorder=2)
    for place, direction in zip(np.asarray(snapshot.actuators), np.asarray(snapshot.actuator_directions), strict=True):
        shaft = 0.04 * view.width * direction
        ax.arrow(place.real, place.imag, shaft.real, shaft.imag, width=abs(shaft) / 12, color=INK, lw=0, zorder=3)
    sensors = np.asarray(snapshot.sensors)
    ax.plot(sensors.real, sensors.imag, "o", color=INK, markersize=3.5, markeredgecolor="white", markeredgewidth=0.6)
    ax.set(xlim=(view.left, view.right), ylim=(view.bottom, view.top), aspect="equal", xlabel="x/c", ylabel="y/c")
    return ax


def plot_streamlines(ax: Axes, snapshot: Snapshot) -> Axes:
    """The streamlines of a snapshot's `u` and `v`, closest around the one that leaves its first body."""
    levels = np.sinh(np.linspace(-4, 4, 41)[1:-1] + 0.03) / 16
    ax.tricontour(
        *_fans(snapshot, streamfunction(snapshot)), levels, colors=INK, linewidths=0.6, linestyles="-", alpha=0.7
    )
    return ax


def streamfunction(snapshot: Snapshot) -> np.ndarray:
    """(points,) the least-squares fit to the flow across every cell's edges; zero where the first outline begins."""
    points = np.asarray(snapshot.points, complex)
    velocity = np.nan_to_num(np.asarray(snapshot.fields["u"]) + 1j * np.asarray(snapshot.fields["v"]))
    edges = np.stack([snapshot.cells, np.roll(snapshot.cells, -1, axis=1)]).reshape(2, -1)
    start, end = edges[:, points[edges[0]] != points[edges[1]]]
    along = points[end] - points[start]
    across = (np.conj(velocity[start] + velocity[end]) / 2 * along / abs(along)).imag
    identity = scipy.sparse.identity(len(points), format="csr")
    gradient = scipy.sparse.diags(1 / abs(along)) @ (identity[end] - identity[start])
    anchor = identity[[abs(points - snapshot.outlines[0][0]).argmin()]]
    return scipy.sparse.linalg.spsolve(gradient.T @ gradient + anchor.T @ anchor, gradient.T @ across)


def _fans(snapshot: Snapshot, values: np.ndarray) -> tuple[Triangulation, np.ndarray]:
    """Each cell as a fan of triangles about its centre, which favours no diagonal, and the values at their corners."""
    cells = np.asarray(snapshot.cells)
    points, values = (np.append(each, np.asarray(each)[cells].mean(axis=1)) for each in (snapshot.points, values))
    centres = np.broadcast_to(len(snapshot.points) + np.arange(len(cells))[:, None], cells.shape)
    triangles = np.stack([centres, cells, np.roll(cells, -1, axis=1)], axis=-1).reshape(-1, 3)
    return Triangulation(points.real, points.imag, triangles[triangles[:, 1] != triangles[:, 2]]), values


def on_o_grid(nodes: ArrayLike, fields: Mapping[str, ArrayLike]) -> Snapshot:
    """Fields on (rays, rings) nodes, whose first ring is the wall, as a snapshot."""
    nodes = np.asarray(nodes)
    if any(np.shape(values) != nodes.shape for values in fields.values()):
        raise ValueError("fields must be on the grid's nodes: call env.fields without points")
    cells = ring_cells(*nodes.shape)
    return Snapshot(nodes.ravel(), cells, {name: np.ravel(values) for name, values in fields.items()}, (nodes[:, 0],))


def plot_vorticity(
    ax: Axes, nodes: np.ndarray, vorticity: np.ndarray, alpha: float, limit: float | None = None
) -> Axes:
    """As `plot_snapshot`, for (rings, rays) vorticity on complex nodes in body axes, at `alpha` degrees."""
    snapshot = on_o_grid(np.transpose(nodes) * np.exp(-1j * np.radians(alpha)), {"vorticity": np.transpose(vorticity)})
    return plot_snapshot(ax, snapshot, limit=limit or colour_limit(snapshot, snapshot.fields["vorticity"]))


def plot_field(ax: Axes, nodes: np.ndarray, field: np.ndarray, alpha: float, limit: float) -> Axes:
    """As `plot_vorticity`, for any field of either sign."""
    return plot_vorticity(ax, nodes, field, alpha, limit)


def plot_cylinder(ax: Axes, displacement: complex) -> Axes:
    """A cylinder on springs, moved by x + iy diameters from its place of rest."""
    outline = np.exp(2j * np.pi * np.arange(72) / 72) / 2 + displacement
    plot_snapshot(ax, Snapshot((), (), {}, (outline,))).set(xlabel="x/D", ylabel="y/D")
    return ax
