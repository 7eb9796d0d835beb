"""Figures and templates as one file that needs no network."""

import base64
import functools
import io
import re
from pathlib import Path
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from afcjax.report import comparison, style

DPI = 100
CHART_WIDTH = 5.2
# Inches. Fixed margins cost nothing, while a layout engine draws each figure twice.
LEFT, RIGHT, BOTTOM, TOP = 0.7, 0.1, 0.5, 0.52
_BEYOND_HUNDREDTHS = re.compile(rb"(?<=\.\d\d)\d+")


def chart_axes(height: float = 3.2, legend_rows: int = 2) -> Axes:
    """Axes on a figure of their own, narrow enough that their text stays legible on a phone."""
    top = TOP * legend_rows / 2
    box = LEFT / CHART_WIDTH, BOTTOM / height, 1 - (LEFT + RIGHT) / CHART_WIDTH, 1 - (BOTTOM + top) / height
    ax = _figure(CHART_WIDTH, height).add_axes(box)
    # Labels in fixed places spare Matplotlib much of its measuring.
    ax.xaxis.set_label_coords(0.5, -0.28 / (height * box[3]))
    ax.yaxis.set_label_coords(-0.56 / (CHART_WIDTH * box[2]), 0.5)
    return ax


def picture_axes(width: int, height: int) -> Axes:
    """Bare axes that fill a figure of this many pixels."""
    ax = _figure(width / DPI, height / DPI).add_axes((0, 0, 1, 1))
    ax.set_axis_off()
    return ax


def svg_uri(ax: Axes) -> str:
    """The axes' figure as a vector image."""
    figure = _figure_of(ax)
    buffer = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        # An explicit box overrides a user's `savefig.bbox: tight`, which would leave the charts at different scales.
        figure.savefig(buffer, format="svg", transparent=True, metadata={"Date": None}, bbox_inches=figure.bbox_inches)
    svg = re.sub(rb' d="[^"]*"', lambda path: _BEYOND_HUNDREDTHS.sub(b"", path[0]), buffer.getvalue())
    return f"data:image/svg+xml;base64,{to_base64(svg)}"


def pixels(ax: Axes) -> np.ndarray:
    """The axes' figure as rows of red, green and blue bytes."""
    canvas = FigureCanvasAgg(_figure_of(ax))
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3].copy()


def jpeg_uri(ax: Axes) -> str:
    """The axes' figure as a raster image, for smooth fields."""
    buffer = io.BytesIO()
    Image.fromarray(pixels(ax)).save(buffer, format="JPEG", quality=88)
    return f"data:image/jpeg;base64,{to_base64(buffer.getvalue())}"


def to_base64(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")


def write_html(template: str, path: str | Path, **values: Any) -> None:
    """Fill a template from `templates/`, escaping every value. Pages extend `base.html`."""
    page = _templates().get_template(template).render(values)
    Path(path).write_text(page, encoding="utf-8", errors="replace")


def _figure(width: float, height: float) -> Figure:
    # Matplotlib documents layout="none", but its stubs leave it out.
    return Figure(figsize=(width, height), dpi=DPI, facecolor="white", layout="none")  # type: ignore[arg-type]


def _figure_of(ax: Axes) -> Figure:
    assert isinstance(ax.figure, Figure), "a subfigure cannot be saved alone"
    return ax.figure


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("afcjax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(style=style, comparison=comparison)
    return environment
