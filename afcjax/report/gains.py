"""An operator beside its rivals, as a picture and as CSV."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from afcjax.report.forces import cells, inert
from afcjax.report.style import BODY, CONTROLLED, FONT_SIZE, INK, PENS, RULE, dress_axes, stroke

_LEARNERS = {
    "operator": ("Operator", CONTROLLED),
    "ppo": ("PPO, with its noise", PENS["periodic"]._replace(linestyle="-")),
}
_GAIN = "Gain in return over no control"


def _spread(by_seed: np.ndarray) -> np.ndarray:
    return np.std(by_seed, axis=0, ddof=min(1, len(by_seed) - 1))


def _bars(ax: Axes, gains: Mapping[str, tuple[str, np.ndarray]]) -> None:
    colours = [_LEARNERS[row][1].color if row in _LEARNERS else BODY for row in gains]
    labels, by_seed = zip(*gains.values(), strict=True)
    bars = ax.barh(labels, np.mean(by_seed, axis=1), xerr=_spread(np.transpose(by_seed)), color=colours, ecolor=INK)
    ax.bar_label(bars, fmt="%.0f", padding=3, color=INK, fontsize=FONT_SIZE)
    ax.margins(x=0.12)
    ax.invert_yaxis()
    dress_axes(ax, _GAIN, "", [])
    ax.grid(False, axis="y")
    ax.grid(axis="x", color=RULE, linewidth=0.8)


def _curves(ax: Axes, curves: Mapping[str, np.ndarray]) -> None:
    legend = []
    for row, by_seed in curves.items():
        (label, pen), mean, spread = _LEARNERS[row], by_seed.mean(axis=0), _spread(by_seed)
        episodes = np.arange(1, len(mean) + 1)
        legend += ax.plot(episodes, mean, marker="o" * (row == "operator"), ms=4, label=label, **stroke(pen))
        ax.fill_between(episodes, mean - spread, mean + spread, color=pen.color, alpha=0.2, linewidth=0)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter("{x:g}")
    dress_axes(ax, "Episode", _GAIN, legend)


def write_gains(
    title: str, gains: Mapping[str, tuple[str, np.ndarray]], curves: Mapping[str, np.ndarray], path: str | Path
) -> None:
    """Plot each row's label and gains by seed, and the (seeds, episodes) of gains of `operator` and `ppo`."""
    figure = Figure(figsize=(11, 4.4), dpi=150, facecolor="white", layout="constrained")
    left, right = figure.subplots(1, 2)
    _bars(left, gains)
    _curves(right, curves)
    figure.suptitle(f"{title}: mean ± s.d. over seeds", x=0.01, ha="left", color=INK, fontsize=FONT_SIZE + 2)
    figure.savefig(path)


def write_task_returns(names: Sequence[str], returns: Mapping[str, np.ndarray], path: str | Path) -> None:
    """Write one row for each task and seed, with a column for each controller. A diverged episode is an empty cell."""
    table = np.stack(list(returns.values()), axis=-1)
    with Path(path).open("w", encoding="utf-8", errors="replace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["task", "seed", *returns])
        for task, seed in np.ndindex(table.shape[:2]):
            writer.writerow([inert(names[task]), seed, *cells(table[task, seed])])
