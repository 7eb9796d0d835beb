"""A learner's returns over several seeds, as a picture and as CSV."""

import csv
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from afcjax.report.forces import cells
from afcjax.report.plots import plot_mean_and_spread
from afcjax.report.style import FONT_SIZE, INK, PENS, Curve


def write_learning_curve(
    title: str, returns: np.ndarray, baselines: Mapping[str, tuple[str, np.ndarray]], path: str | Path
) -> None:
    """Plot (seeds, episodes) of returns. Each baseline, by its role in `PENS`, is a label and its returns."""
    figure = Figure(figsize=(7.5, 4.6), dpi=150, facecolor="white", layout="constrained")
    levels = [Curve(label, values, PENS[role]) for role, (label, values) in baselines.items()]
    plot_mean_and_spread(figure.add_subplot(), returns, levels)
    figure.suptitle(title, x=0.02, ha="left", color=INK, fontsize=FONT_SIZE + 2, parse_math=False)
    figure.savefig(path)


def write_returns(returns: np.ndarray, path: str | Path) -> None:
    """Write one row an episode: episode, seed_0, seed_1 and so on. A diverged episode is an empty cell."""
    with Path(path).open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["episode", *(f"seed_{seed}" for seed in range(len(returns)))])
        for episode, row in enumerate(returns.T, start=1):
            writer.writerow([episode, *cells(row)])
