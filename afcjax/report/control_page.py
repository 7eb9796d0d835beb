"""The HTML page of a control run."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from afcjax.report import comparison
from afcjax.report.animation import build_animation
from afcjax.report.embedding import chart_axes, svg_uri, write_html
from afcjax.report.plots import plot_history, plot_jets, plot_learning_curve, plot_surface_pressure
from afcjax.report.results import Case, ControlReport
from afcjax.report.style import PENS, Curve

METHOD_NAMES = {
    "operator": "the in-context operator",
    "ppo": "PPO",
    "sac": "SAC",
    "gradient": "gradients through the solver",
}


def write_page(report: ControlReport, path: str | Path) -> None:
    """Write one HTML file that holds its own figures, animation, styles and script."""
    scores = {role: comparison.Score.of(case) for role, case in report.cases.items()}
    leading = {role: comparison.Score.of(case, report.is_net) for role, case in report.cases.items()}
    decimals = comparison.return_decimals(report)
    write_html(
        "control.html",
        path,
        report=report,
        method=METHOD_NAMES.get(report.method, report.method),
        verdict=comparison.judge(report),
        scores=scores,
        decimals=decimals,
        leading=leading,
        gains=_gains(scores, decimals),
        leading_gains=_gains(leading, decimals),
        gain_over_constant=comparison.return_gain(leading["controlled"], leading["constant"], decimals),
        force_rows=comparison.force_rows(report),
        net_force=comparison.NET_FORCE,
        number=comparison.number,
        animation=build_animation(report),
        charts=_draw_charts(report),
        diverged_episodes=int((~np.isfinite(report.learning_curve)).sum()),
    )


def _gains(scores: dict[str, comparison.Score], decimals: int) -> dict[str, tuple[str, str]]:
    return {role: comparison.return_gain(score, scores["uncontrolled"], decimals) for role, score in scores.items()}


def _draw_charts(report: ControlReport) -> dict[str, str]:
    def curves(values: Callable[[Case], np.ndarray]) -> list[Curve]:
        return [Curve(case.label, values(case), PENS[role]) for role, case in report.cases.items()]

    times = [case.time for case in report.cases.values()]
    lanes_height = max(2.8, 1 + 0.33 * len(report.jet_positions))
    axes = {
        "learning": plot_learning_curve(chart_axes(3.6), report.learning_curve, curves(lambda case: case.returns)[:2]),
        "pressure": plot_surface_pressure(
            chart_axes(3.6),
            report.nodes[0],
            curves(lambda case: case.surface_cp),
            report.jet_positions,
            report.probe_positions,
        ),
        "lift": plot_history(chart_axes(2.8), times, curves(lambda case: case.cl_history), "Cl"),
        "drag": plot_history(chart_axes(2.8), times, curves(lambda case: case.cd_history), "Cd"),
        "jets": plot_jets(
            chart_axes(lanes_height),
            times[1:],
            curves(lambda case: case.jets / report.jet_speed)[1:],
            report.jet_positions,
        ),
        "reward": plot_history(chart_axes(lanes_height), times, curves(lambda case: case.reward_history), "Reward"),
    }
    return {name: svg_uri(ax) for name, ax in axes.items()}
