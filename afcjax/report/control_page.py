"""The HTML page of a control run."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from afcjax.report import comparison
from afcjax.report.animation import build_animation
from afcjax.report.embedding import chart_axes, svg_uri, write_html
from afcjax.report.plots import TIME_LABEL, plot_history, plot_jets, plot_learning_curve, plot_surface_pressure
from afcjax.report.results import Case, ControlReport
from afcjax.report.style import CONTROLLED, PENS, UNCONTROLLED, Curve
from afcjax.report.wall import in_chords, surface_places

METHOD_NAMES = {
    "operator": "the in-context operator",
    "ppo": "PPO",
    "sac": "SAC",
    "dqn": "DQN",
    "gradient": "gradients through the solver",
}
FORCES = {"cl": "Lift", "cd": "Drag"}
ONLY_IN_CSV = "cm", "jet_cl", "jet_cd", "momentum_coefficient", "power", "net_reward"


def write_page(report: ControlReport, path: str | Path) -> None:
    """Write one HTML file that holds its own figures, animation, styles and script."""
    scores = [case.score for case in report.cases.values()]
    write_html(
        "control.html",
        path,
        report=report,
        method=METHOD_NAMES.get(report.method, report.method),
        lanes=[lane.replace("\n", ", ") for lane in _lanes(report)[0]],
        lanes_label=_lanes(report)[1],
        verdict=comparison.judge(report),
        scores=scores,
        decimals=comparison.return_decimals(scores),
        animation=build_animation(report),
        charts=_charts(report),
        forces=FORCES,
        histories={name: _history(report, name) for name in _charted(report)},
        diverged_episodes=int((~np.isfinite(report.learning_curve)).sum()),
    )


def _curves(report: ControlReport, values: Callable[[Case], np.ndarray]) -> list[Curve]:
    return [Curve(case.label, values(case), PENS[role]) for role, case in report.cases.items()]


def _main_curves(report: ControlReport, values: Callable[[Case], np.ndarray]) -> list[Curve]:
    """For a crowded chart: only the better open-loop case, and dashed, since dots there mean the lower surface."""
    rival = comparison.best_open_loop(report)
    pens = {"uncontrolled": UNCONTROLLED, rival: PENS[rival]._replace(linestyle="--"), "controlled": CONTROLLED}
    return [Curve(report.cases[role].label, values(report.cases[role]), pen) for role, pen in pens.items()]


def _time_label(report: ControlReport) -> str:
    return TIME_LABEL if report.has_jets else "Time"


def _charted(report: ControlReport) -> list[str]:
    names = report.controlled.histories
    return [name for name in dict.fromkeys([*FORCES, *names]) if name in names and name not in ONLY_IN_CSV]


def _history(report: ControlReport, name: str) -> str:
    label = name.capitalize() if name in FORCES else name
    times = [case.time for case in report.cases.values()]
    curves = _curves(report, lambda case: case.histories[name])
    return svg_uri(plot_history(chart_axes(2.8), times, curves, label, _time_label(report)))


def _charts(report: ControlReport) -> dict[str, str]:
    times = [case.time for case in report.cases.values()]
    time_label = _time_label(report)
    height = max(2.8, 1 + 0.33 * len(report.constant_action))
    baselines = _curves(report, lambda case: case.score.returns)[:-1]
    actions = _main_curves(report, lambda case: case.actions / report.action_limit)[1:]
    action_times = [curve.values for curve in _main_curves(report, lambda case: case.time)[1:]]
    lanes, lanes_label = _lanes(report)
    axes = {
        "learning": plot_learning_curve(chart_axes(3.6), report.learning_curve, baselines),
        "actions": plot_jets(chart_axes(height), action_times, actions, lanes, lanes_label, time_label),
        "reward": plot_history(
            chart_axes(height), times, _curves(report, lambda case: case.rewards), "Reward", time_label
        ),
    }
    layout = report.layout
    if layout.outlines and report.controlled.surface_cp is not None:
        outline = layout.outlines[0]
        jets, lower_jets = surface_places(outline, layout.actuators)
        taps, _ = surface_places(outline, layout.sensors)
        axes["pressure"] = plot_surface_pressure(
            chart_axes(3.6),
            in_chords(outline, outline),
            _main_curves(report, lambda case: np.asarray(case.surface_cp)),
            jets[np.isfinite(jets) & ~lower_jets],
            taps[np.isfinite(taps)],
            jets[np.isfinite(jets) & lower_jets],
        )
    return {name: svg_uri(ax) for name, ax in axes.items()}


def _lanes(report: ControlReport) -> tuple[list[str], str]:
    """A label for each action and one for all: x/c for jets on one body, and otherwise a count."""
    layout = report.layout
    if len(layout.outlines) == 1 and len(layout.actuators) == len(report.constant_action):
        places, lower = surface_places(layout.outlines[0], layout.actuators)
        if np.isfinite(places).all():
            return [f"{x:z.2f}" + "\nlower" * int(below) for x, below in zip(places, lower, strict=True)], "Jet at x/c"
    return [f"#{number + 1}" for number in range(len(report.constant_action))], "Jet" if report.has_jets else "Action"
