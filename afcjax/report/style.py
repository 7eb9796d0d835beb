"""Colours and axes dress shared by every plot and page."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

INK = "#1c2330"
MUTED = "#566070"
RULE = "#e3e6eb"
BODY = "#d5d9e0"
ALERT = "#b3261e"
VORTICITY_COLOURMAP = "RdBu_r"
FONT_SIZE = 10


class Pen(NamedTuple):
    """How a line is drawn."""

    color: str
    linestyle: str = "-"
    linewidth: float = 1.5


# Apart in lightness and dash as well as hue, for colour-blind readers and grey print.
UNCONTROLLED = Pen("#7d8590", linewidth=1.3)
CONSTANT = Pen("#e08a00", linestyle="--")
CONTROLLED = Pen("#5b2ca5", linewidth=1.7)
PENS = {
    "uncontrolled": UNCONTROLLED,
    "constant": CONSTANT,
    "periodic": Pen("#0b7fab", linestyle=":", linewidth=1.9),
    "linear": Pen("#1b7f4b", linestyle="-."),
    "controlled": CONTROLLED,
}
SERIES = (
    CONTROLLED,
    *(
        Pen(colour, dash)
        for colour, dash in zip(
            ("#0b7fab", "#1b7f4b", "#c2185b", INK, "#8a6d00"), ("--", "-.", ":", "--", "-"), strict=True
        )
    ),
)
"""For several learners in one plot."""


class Curve(NamedTuple):
    """Values to plot, with their legend entry and pen."""

    label: str
    values: np.ndarray
    pen: Pen = CONTROLLED


def stroke(pen: Pen, **changes: Any) -> dict[str, Any]:
    """A pen as keywords for `Axes.plot`."""
    return pen._asdict() | changes


def dress_axes(ax: Axes, xlabel: str, ylabel: str, legend: Sequence[Artist]) -> Axes:
    """Label the axes, lighten their frame, and put the legend above them, clear of the data."""
    ax.set_xlabel(xlabel, color=INK, fontsize=FONT_SIZE)
    ax.set_ylabel(ylabel, color=INK, fontsize=FONT_SIZE, parse_math=False)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(MUTED)
    ax.tick_params(colors=MUTED, labelsize=FONT_SIZE, length=3)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y", color=RULE, linewidth=0.8)
    ax.set_axisbelow(True)
    if legend:
        _add_legend(ax, legend)
    return ax


def _add_legend(ax: Axes, handles: Sequence[Artist]) -> None:
    legend = ax.legend(
        handles,
        [""] * len(handles),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=2 if len(handles) == 4 else 3,
        frameon=False,
        fontsize=FONT_SIZE - 0.5,
        labelcolor=INK,
        borderpad=0,
        columnspacing=1.1,
        handlelength=1.6,
        handletextpad=0.5,
        labelspacing=0.3,
    )
    # Set afterwards, so that a label may hold dollar signs or start with an underscore.
    for text, handle in zip(legend.get_texts(), handles, strict=True):
        text.set(text=handle.get_label(), parse_math=False, usetex=False)
