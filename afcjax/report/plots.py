"""Line plots. Each draws plain arrays on the axes that it is given, and returns them."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from afcjax.report.style import ALERT, CONTROLLED, INK, MUTED, Curve, Pen, dress_axes, stroke
from afcjax.report.wall import split_surfaces

TIME_LABEL = "Time, t U/c"
MOST_MARKED_EPISODES = 40
LANE_HEIGHT = 2.8


def plot_learning_curve(ax: Axes, returns: ArrayLike, baselines: Sequence[Curve] = (), pen: Pen = CONTROLLED) -> Axes:
    """Each episode's return, with a level line at the mean of each baseline's values.

    A long curve gains a trailing mean. Diverged (NaN) episodes are crosses along the bottom and enter no mean.
    """
    returns = _finite_or_nan(returns)
    episodes = np.arange(1, len(returns) + 1)
    legend = _levels(ax, baselines)
    if len(returns) <= MOST_MARKED_EPISODES:
        legend += ax.plot(episodes, returns, marker="o", markersize=4, label="Episode", **stroke(pen))
    else:
        window = max(5, len(returns) // 25)
        legend += ax.plot(episodes, returns, ".", color=pen.color, alpha=0.35, mew=0, ms=6, label="Episode")
        legend += ax.plot(episodes, _trailing_mean(returns, window), label=f"Mean of last {window}", **stroke(pen))
    return _dress_returns(ax, episodes[np.isnan(returns)], legend)


def plot_mean_and_spread(ax: Axes, returns: ArrayLike, baselines: Sequence[Curve] = (), pen: Pen = CONTROLLED) -> Axes:
    """The mean of (seeds, episodes) of returns, in a band of one standard deviation. The rest is as for one seed."""
    values = np.ma.masked_invalid(_finite_or_nan(returns))
    seeds, count = values.shape
    mean = values.mean(axis=0)
    legend = _levels(ax, baselines)
    episodes = np.arange(1, count + 1)
    label = f"Mean ± s.d. of {seeds} seeds" if seeds > 1 else "Episode"
    legend += ax.plot(episodes, mean, marker="o" * (count <= MOST_MARKED_EPISODES), ms=4, label=label, **stroke(pen))
    if seeds > 1:
        std = values.std(axis=0, ddof=1)
        ax.fill_between(episodes, mean - std, mean + std, color=pen.color, alpha=0.2, linewidth=0)
    return _dress_returns(ax, episodes[np.ma.getmaskarray(values).nonzero()[1]], legend)


def plot_learning_curves(ax: Axes, curves: Sequence[Curve], baselines: Sequence[Curve], ylabel: str) -> Axes:
    """Several learners' (seeds, episodes), each as a trailing mean in a band of one standard deviation."""
    legend = _levels(ax, baselines)
    window = max(1, max(curve.values.shape[1] for curve in curves) // 25)
    for label, values, pen in curves:
        smooth = np.ma.masked_invalid([_trailing_mean(_finite_or_nan(seed), window) for seed in values])
        episodes = np.arange(1, smooth.shape[1] + 1)
        mean = smooth.mean(axis=0)
        std = smooth.std(axis=0, ddof=1)
        legend += ax.plot(episodes, mean, label=label, **stroke(pen))
        ax.fill_between(episodes, mean - std, mean + std, color=pen.color, alpha=0.15, linewidth=0)
    return dress_axes(ax, "Episode", ylabel, legend)


def _levels(ax: Axes, baselines: Sequence[Curve]) -> list[Line2D]:
    return [
        ax.axhline(finite.mean(), label=baseline.label, **stroke(baseline.pen))
        for baseline in baselines
        if (finite := np.extract(np.isfinite(baseline.values), baseline.values)).size
    ]


def _dress_returns(ax: Axes, diverged: np.ndarray, legend: list[Line2D]) -> Axes:
    if diverged.size:
        legend.append(mark_along_bottom(ax, diverged, "x", ALERT, f"Diverged ({diverged.size})"))
    ax.margins(y=0.12)
    ax.xaxis.set_major_locator(MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]))
    return dress_axes(ax, "Episode", "Return", legend)


def plot_history(
    ax: Axes, time: np.ndarray | Sequence[np.ndarray], curves: Sequence[Curve], ylabel: str, xlabel: str = TIME_LABEL
) -> Axes:
    """One quantity against time. `time` is one (steps,) array for all the curves, or one array for each."""
    legend = []
    for times, curve in zip(_one_each(time, curves), curves, strict=True):
        legend += ax.plot(times, _finite_or_nan(curve.values), label=curve.label, **stroke(curve.pen))
    ax.margins(x=0.01)
    return dress_axes(ax, xlabel, ylabel, legend)


def plot_jets(
    ax: Axes,
    time: np.ndarray | Sequence[np.ndarray],
    curves: Sequence[Curve],
    positions: np.ndarray | Sequence[str],
    ylabel: str = "Jet at x/c",
    xlabel: str = TIME_LABEL,
) -> Axes:
    """Jet velocities, (steps, n_jets) in each curve, in one lane for each jet with the first on top.

    A lane's shaded band spans -1 to 1, and blowing is up. `positions` are x/c, or labels. `time` is as in
    `plot_history`.
    """
    centres = -LANE_HEIGHT * np.arange(len(positions))
    for centre in centres:
        ax.axhspan(centre - 1, centre + 1, color=MUTED, alpha=0.07, linewidth=0)
    legend = []
    for times, curve in zip(_one_each(time, curves), curves, strict=True):
        lines = ax.plot(times, _finite_or_nan(curve.values) + centres, **stroke(curve.pen))
        lines[0].set_label(curve.label)
        legend.append(lines[0])
    ax.set_yticks(centres, [place if isinstance(place, str) else f"{place:.2f}" for place in positions])
    ax.margins(x=0.01, y=0.03)
    return dress_axes(ax, xlabel, ylabel, legend)


def plot_surface_pressure(
    ax: Axes,
    wall: np.ndarray | Sequence[np.ndarray],
    curves: Sequence[Curve],
    jet_positions: ArrayLike = (),
    probe_positions: ArrayLike = (),
    lower_jet_positions: ArrayLike = (),
) -> Axes:
    """Cp against x/c, suction up and the lower surface dotted. `wall` is complex nodes, for all curves or for each."""
    legend = []
    for nodes, curve in zip(_one_each(wall, curves), curves, strict=True):
        cp = _finite_or_nan(curve.values)
        upper, lower = split_surfaces(nodes)
        legend += ax.plot(nodes.real[upper], cp[upper], label=curve.label, **stroke(curve.pen))
        ax.plot(nodes.real[lower], cp[lower], **stroke(curve.pen, linestyle=":"))
    marks = [Line2D([], [], color=INK, linestyle=":", label="Lower surface")]
    jets = []
    for positions, marker in (jet_positions, "^"), (lower_jet_positions, "v"):
        if np.size(positions):
            ax.vlines(positions, 0, 1, transform=ax.get_xaxis_transform(), color=MUTED, linewidth=0.6, alpha=0.4)
            jets.append(mark_along_bottom(ax, positions, marker, INK, "Jets", height=0.075))
    marks += jets[:1]
    if np.size(probe_positions):
        marks.append(mark_along_bottom(ax, probe_positions, ".", MUTED, "Probes"))
    ax.margins(x=0.02, y=0.14)
    ax.yaxis.set_inverted(True)
    # Legends fill their three columns in turn, so this order puts the cases on the first row and the marks below.
    entries = [entry for column in range(3) for entry in legend[column::3] + marks[column::3]]
    return dress_axes(ax, "x/c", "Mean Cp", entries)


def mark_along_bottom(ax: Axes, x: ArrayLike, marker: str, color: str, label: str, height: float = 0.03) -> Line2D:
    heights = np.full(np.shape(x), height)
    return ax.plot(x, heights, marker, color=color, markersize=6, label=label, transform=ax.get_xaxis_transform())[0]


def _one_each(values: np.ndarray | Sequence[np.ndarray], curves: Sequence[Curve]) -> list[np.ndarray]:
    return list(values) if np.ndim(values[0]) else [np.asarray(values)] * len(curves)


def _finite_or_nan(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values, dtype=float)
    return np.where(np.isfinite(values), values, np.nan)


def _trailing_mean(values: np.ndarray, window: int) -> np.ndarray:
    """Mean of the finite values among the last `window`; NaN where there are none."""
    totals, counts = (
        np.convolve(series, np.ones(window))[: len(values)] for series in (np.nan_to_num(values), np.isfinite(values))
    )
    return totals / np.where(counts > 0, counts, np.nan)
