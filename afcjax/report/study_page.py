"""The HTML page of the DQN study."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from afcjax.report.embedding import chart_axes, jpeg_uri, picture_axes, svg_uri, write_html
from afcjax.report.field import plot_snapshot
from afcjax.report.plots import plot_history, plot_learning_curves
from afcjax.report.study import MEASURES, StudyPart, StudyReport, Trials, summary
from afcjax.report.style import CONSTANT, CONTROLLED, SERIES, UNCONTROLLED, Curve
from afcjax.report.view import View, colour_limit
from afcjax.snapshot import Snapshot

FAR_WAKE = View(left=-0.6, right=5.4, bottom=-1.8, top=1.2)


def _curves(report: StudyReport, part: StudyPart) -> Axes:
    steps = report.uncontrolled.jet.shape[-1]
    free = report.uncontrolled.scores.mean()
    levels = [
        Curve("Uncontrolled", np.zeros(1), UNCONTROLLED),
        Curve("Best constant", report.constant.scores - free, CONSTANT),
    ]
    arms = zip(part.arms.items(), SERIES, strict=False)
    curves = [Curve(label, steps * np.asarray(trials.curves) - free, pen) for (label, trials), pen in arms]
    return plot_learning_curves(chart_axes(3.8, legend_rows=3), curves, levels, "Gain in return")


def _flow(report: StudyReport, label: str, trials: Trials) -> dict[str, Any]:
    """An arm's median seed beside the baselines, from the first start phase."""
    seed = int(np.argsort(trials.measures()["Return"])[len(trials.scores) // 2])
    cases = [
        ("Uncontrolled", report.uncontrolled, 0, UNCONTROLLED),
        ("Best constant", report.constant, 0, CONSTANT),
        (label, trials, seed, CONTROLLED),
    ]
    duration = report.action_time * trials.jet.shape[-1]
    charts = {}
    for name, axis in ("cl", "Cl"), ("cd", "Cd"), ("jet", "Jet velocity / U"):
        curves = [Curve(title, getattr(own, name)[row, 0], pen) for title, own, row, pen in cases]
        time = np.linspace(0, duration, len(curves[0].values) + 1)[1:]
        charts[name] = svg_uri(plot_history(chart_axes(2.8), time, curves, axis))
    layout = report.layout
    limit = colour_limit(layout, report.uncontrolled.vorticity[0, 0]) / 2
    for name, (_, own, row, _) in ("off", cases[0]), ("on", cases[2]):
        flow = Snapshot(layout.points, layout.cells, {"vorticity": own.vorticity[row, 0]}, layout.outlines)
        charts[name] = jpeg_uri(plot_snapshot(picture_axes(900, 450), flow, limit=limit, view=FAR_WAKE))
    return charts | {"label": label, "limit": limit}


def _section(report: StudyReport) -> dict[str, Any]:
    first = report.parts[0]
    label = next(iter(first.arms))
    return {
        "report": report,
        "curves": [svg_uri(_curves(report, part)) for part in report.parts],
        "flow": _flow(report, label, first.arms[label]),
    }


def write_study_page(reports: Sequence[StudyReport], path: str | Path) -> None:
    """Write one HTML file that holds its own figures."""
    write_html("study.html", path, sections=list(map(_section, reports)), measures=MEASURES, summary=summary)
