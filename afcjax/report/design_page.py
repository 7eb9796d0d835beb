"""The HTML page and the CSV of a section's design."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from afcjax.report.comparison import return_decimals
from afcjax.report.embedding import chart_axes, jpeg_uri, picture_axes, svg_uri, write_html
from afcjax.report.field import plot_snapshot, plot_streamlines
from afcjax.report.forces import cells
from afcjax.report.plots import mark_along_bottom, plot_surface_pressure
from afcjax.report.style import ALERT, CONSTANT, CONTROLLED, INK, MUTED, UNCONTROLLED, Curve, dress_axes, stroke
from afcjax.report.view import View, cropped
from afcjax.report.wall import in_chords
from afcjax.snapshot import Snapshot

if TYPE_CHECKING:
    from afcjax.core.scores import Score

OBJECTIVES = {"lift-to-drag": "Cl/Cd", "return": "Return", "controlled-return": "Controlled return"}
PENS = {"baseline": UNCONTROLLED, "best": CONSTANT, "controlled": CONTROLLED}
PRESSURE_LIMIT = 2.0


class DesignCase(NamedTuple):
    """One section, with or without control."""

    score: "Score"
    thickness: float
    camber: float
    section: np.ndarray
    """Its outline as x/c + iy/c."""
    flow: Snapshot
    """The mean `pressure`, `u` and `v`."""
    surface_cp: np.ndarray
    """The mean at each point of the flow's outline."""

    @property
    def label(self) -> str:
        return self.score.label


class DesignReport(NamedTuple):
    title: str
    objective: str
    notes: list[str]
    settings: dict[str, str]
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
    returns = report.samples["return"]
    with_control = report.controlled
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
        wall = np.append(case.section, case.section[0])
        legend += ax.plot(wall.real, wall.imag, label=case.label, **stroke(PENS[role]))
    ax.set_aspect("equal", adjustable="datalim")
    return dress_axes(ax, "x/c", "y/c", legend)


def _pressures(ax: Axes, report: DesignReport) -> Axes:
    shown = {role: report.cases[role] for role in PENS}
    curves = [Curve(case.label.split()[-1].capitalize(), case.surface_cp, PENS[role]) for role, case in shown.items()]
    outlines = [case.flow.outlines[0] for case in shown.values()]
    return plot_surface_pressure(ax, [in_chords(outline, outline) for outline in outlines], curves)


def _field(ax: Axes, flow: Snapshot) -> Axes:
    view = View.of(flow)
    # Arrows would suggest that the jets are on.
    seen = cropped(flow, view.reaches(flow.points[flow.cells]))._replace(actuators=(), actuator_directions=())
    return plot_snapshot(plot_streamlines(ax, seen), seen, "pressure", PRESSURE_LIMIT, view)


def write_design_page(report: DesignReport, path: str | Path) -> None:
    """Write one HTML file that holds its own figures."""
    samples = report.samples
    objective = OBJECTIVES[report.objective]
    scores = [case.score for case in report.cases.values()]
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
        scores=scores,
        decimals=return_decimals(scores),
        charts={name: svg_uri(ax) for name, ax in axes.items()},
        fields={role: jpeg_uri(_field(picture_axes(810, 540), case.flow)) for role, case in report.cases.items()},
        limit=PRESSURE_LIMIT,
    )


def write_samples(report: DesignReport, path: str | Path) -> None:
    """Write one row for each section tried. One that failed has empty cells for its results."""
    samples = report.samples
    order = range(samples["points"].shape[1] // 2)
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["objective", "cl", "cd", "return", *(f"{side}_{n}" for side in ("upper", "lower") for n in order)]
        )
        writer.writerows(
            map(cells, np.column_stack([samples[name] for name in ("values", "cl", "cd", "return", "points")]))
        )
