"""The HTML page and the CSV of a section's design."""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from matplotlib.axes import Axes

from afcjax.report.embedding import chart_axes, jpeg_uri, picture_axes, svg_uri, write_html
from afcjax.report.field import plot_field
from afcjax.report.forces import cells
from afcjax.report.plots import mark_along_bottom, plot_surface_pressure
from afcjax.report.style import ALERT, CONSTANT, CONTROLLED, INK, MUTED, UNCONTROLLED, Curve, dress_axes, stroke
from afcjax.report.wall import to_wind_axes

OBJECTIVES = {"lift-to-drag": "Cl/Cd", "return": "Return", "controlled-return": "Controlled return"}
PENS = {"baseline": UNCONTROLLED, "best": CONSTANT, "controlled": CONTROLLED}
PRESSURE_LIMIT = 2.0


class DesignCase(NamedTuple):
    """Means over time, of one section with or without control. Fields are (rings, rays), in body axes.

    The return and the forces are net: surface stress plus the jets' own momentum flux.
    """

    label: str
    mean_return: float
    cl: float
    cd: float
    thickness: float
    camber: float
    nodes: np.ndarray
    surface_cp: np.ndarray
    pressure: np.ndarray
    velocity: np.ndarray
    """u + iv."""


class DesignReport(NamedTuple):
    title: str
    objective: str
    notes: list[str]
    settings: dict[str, str]
    alpha: float
    samples: dict[str, np.ndarray]
    """The `points`, `values`, `cl`, `cd` and `return` of each section tried."""
    controlled: dict[int, float]
    """The return under control of the section then thought best, by how many had been tried."""
    cases: dict[str, DesignCase]
    """For `baseline`, `baseline_controlled`, `best` and `controlled`."""


def _convergence(ax: Axes, values: np.ndarray, ylabel: str) -> Axes:
    tried = np.arange(1, len(values) + 1)
    legend = [ax.axhline(values[0], label="Baseline", **stroke(UNCONTROLLED))] if np.isfinite(values[0]) else []
    legend += ax.plot(tried, values, ".", color=CONTROLLED.color, alpha=0.45, mew=0, ms=8, label="Section")
    legend += ax.step(tried, np.fmax.accumulate(values), where="post", label="Best so far", **stroke(CONTROLLED))
    if (failed := tried[np.isnan(values)]).size:
        legend.append(mark_along_bottom(ax, failed, "x", ALERT, f"Failed ({failed.size})"))
    return dress_axes(ax, "Sections tried", ylabel, legend)


def _returns(ax: Axes, report: DesignReport) -> Axes:
    returns, with_control = report.samples["return"], report.controlled
    legend = ax.plot(np.arange(1, len(returns) + 1), returns, ".", color=MUTED, mew=0, ms=8, label="Jets off")
    legend += ax.plot(
        list(with_control),
        list(with_control.values()),
        marker="o",
        label="Predicted best, controlled",
        **stroke(CONTROLLED),
    )
    return dress_axes(ax, "Sections tried", "Return", legend)


def _polar(ax: Axes, cl: np.ndarray, cd: np.ndarray) -> Axes:
    ax.scatter(cl, cd, c=np.arange(len(cl)), cmap="viridis_r", s=22, linewidths=0)
    return dress_axes(ax, "Cl", "Cd", ax.plot(cl[0], cd[0], "x", color=INK, ms=8, label="Baseline"))


def _shapes(ax: Axes, report: DesignReport) -> Axes:
    legend = []
    for role in "baseline", "best":
        case = report.cases[role]
        wall = np.append(case.nodes[0], case.nodes[0, 0])
        legend += ax.plot(wall.real, wall.imag, label=case.label, **stroke(PENS[role]))
    ax.set_aspect("equal", adjustable="datalim")
    return dress_axes(ax, "x/c", "y/c", legend)


def _pressures(ax: Axes, report: DesignReport) -> Axes:
    shown = {role: report.cases[role] for role in PENS}
    curves = [Curve(case.label.split()[-1].capitalize(), case.surface_cp, PENS[role]) for role, case in shown.items()]
    return plot_surface_pressure(ax, [case.nodes[0] for case in shown.values()], curves)


def _field(ax: Axes, case: DesignCase, alpha: float) -> Axes:
    def flow_across(velocity: np.ndarray, path: np.ndarray) -> np.ndarray:
        return scipy.integrate.cumulative_trapezoid(velocity.conj(), path, axis=0, initial=0).imag

    stream = flow_across(case.velocity[0], case.nodes[0])[None] + flow_across(case.velocity, case.nodes)
    nodes, stream = (np.hstack([values, values[:, :1]]) for values in (to_wind_axes(case.nodes, alpha), stream))
    plot_field(ax, case.nodes, case.pressure, alpha, PRESSURE_LIMIT)
    # Closer lines near zero show the slow flow of a separation bubble.
    levels = np.sinh(np.linspace(-4, 4, 41)[1:-1] + 0.03) / 16
    ax.contour(nodes.real, nodes.imag, stream, levels, colors=INK, linewidths=0.6, linestyles="-", alpha=0.7)
    return ax


def write_design_page(report: DesignReport, path: str | Path) -> None:
    """Write one HTML file that holds its own figures."""
    samples, objective = report.samples, OBJECTIVES[report.objective]
    axes = {
        "convergence": _convergence(chart_axes(), samples["values"], objective),
        "polar": _polar(chart_axes(), samples["cl"], samples["cd"]),
        "shapes": _shapes(chart_axes(), report),
        "pressure": _pressures(chart_axes(), report),
    } | ({"returns": _returns(chart_axes(), report)} if report.controlled else {})
    write_html(
        "design.html",
        path,
        report=report,
        objective=objective,
        charts={name: svg_uri(ax) for name, ax in axes.items()},
        fields={
            role: jpeg_uri(_field(picture_axes(810, 540), case, report.alpha)) for role, case in report.cases.items()
        },
        limit=PRESSURE_LIMIT,
    )


def write_samples(report: DesignReport, path: str | Path) -> None:
    """Write one row for each section tried. One that failed has empty cells for its results."""
    samples, order = report.samples, range(report.samples["points"].shape[1] // 2)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["objective", "cl", "cd", "return", *(f"{side}_{n}" for side in ("upper", "lower") for n in order)]
        )
        writer.writerows(
            map(cells, np.column_stack([samples[name] for name in ("values", "cl", "cd", "return", "points")]))
        )
