"""The vorticity animation's data, packed for `templates/player.js`.

The page carries the fields on the solver's grid and the browser interpolates them to pixels. That is several times
smaller and quicker to write than a picture of each frame, and is sharp at any size.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from afcjax.report.embedding import jpeg_uri, picture_axes, to_base64
from afcjax.report.field import View, colour_limit, plot_vorticity
from afcjax.report.results import Case, ControlReport
from afcjax.report.style import VORTICITY_COLOURMAP
from afcjax.report.wall import surface_sites, to_wind_axes

# One signed byte a node spans twice the colour limit, so that saturated layers still interpolate well.
LEVELS_TO_LIMIT = 63
MOST_FIELD_BYTES = 1_700_000
STILL_WIDTH = 600


@dataclass(frozen=True)
class Panel:
    """One case's half of the animation. `still` is its last frame, for readers without JavaScript."""

    role: str
    label: str
    still: str


@dataclass(frozen=True)
class Animation:
    """What `templates/player.html` draws. Lengths are chords from the view's top left corner."""

    view: View
    outline: str
    jets: list[tuple[float, float, float]]
    limit: float
    colour_stops: list[str]
    panels: list[Panel]
    data: dict[str, Any]


def build_animation(report: ControlReport) -> Animation | None:
    """The cases that have vorticity, on one clock and one colour scale; None if there are none."""
    cases = {role: case for role, case in report.cases.items() if case.vorticity is not None and len(case.vorticity)}
    if not cases:
        return None
    nodes = to_wind_axes(report.nodes, report.alpha)
    view = View.around(nodes[0])
    rings = view.needed_rings(nodes)
    nodes = nodes[:rings]
    times = np.asarray(list(cases.values())[-1].frame_times, dtype=float)
    fields = [_frames_at(case, times)[:, :rings] for case in cases.values()]
    limit = colour_limit(nodes, np.concatenate([field[::4] for field in fields]))
    kept, packed = _pack_within_budget(fields, view.needed_nodes(nodes), limit)
    placed = view.locate(nodes)
    colourmap = colormaps[VORTICITY_COLOURMAP]
    return Animation(
        view=view,
        outline=" ".join(f"{point.real:.4f},{point.imag:.4f}" for point in placed[0]),
        jets=_jet_frames(report, view),
        limit=limit,
        colour_stops=[to_hex(colour) for colour in colourmap(np.linspace(0, 1, 11))],
        panels=[
            Panel(role, case.label, _still(report.nodes[:rings], field[-1], report.alpha, limit, view))
            for (role, case), field in zip(cases.items(), fields, strict=True)
        ],
        data={
            "width": view.width,
            "height": view.height,
            "rings": rings,
            "rays": nodes.shape[1],
            "nodes": to_base64(placed.astype("<c8").tobytes()),
            "levels": LEVELS_TO_LIMIT,
            "colours": to_base64(colourmap(np.linspace(0, 1, 256), bytes=True).tobytes()),
            "times": times[kept].round(4).tolist(),
            "panels": [
                {
                    "vorticity": to_base64(stream),
                    "diverged": (~np.isfinite(field[kept]).all(axis=(1, 2))).tolist(),
                    "jets": (_jets_at(case, times[kept]) / report.jet_speed).round(3).tolist(),
                }
                for case, field, stream in zip(cases.values(), fields, packed, strict=True)
            ],
        },
    )


def _frames_at(case: Case, times: np.ndarray) -> np.ndarray:
    nearest = abs(np.asarray(case.frame_times) - times[:, None]).argmin(axis=1)
    return np.asarray(case.vorticity)[nearest]


def _jets_at(case: Case, times: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(times, case.time, jet) for jet in np.nan_to_num(case.jets).T])


def _jet_frames(report: ControlReport, view: View) -> list[tuple[float, float, float]]:
    """Each jet's place in the picture, and the clockwise angle in degrees of its outward normal."""
    sites = surface_sites(report.nodes[0], report.jet_positions, report.lower_jets)
    points, normals = (to_wind_axes(vectors, report.alpha) for vectors in sites)
    placed = view.locate(points)
    return list(zip(placed.real, placed.imag, -np.angle(normals, deg=True), strict=True))


def _pack_within_budget(fields: list[np.ndarray], needed: np.ndarray, limit: float) -> tuple[np.ndarray, list[bytes]]:
    """Indices of the frames kept, and each field's stream. Frames are thinned evenly, keeping the last, to fit."""
    frames, stride = len(fields[0]), 1
    while True:
        kept = np.arange((frames - 1) % stride, frames, stride)
        packed = [_pack(field[kept], needed, limit) for field in fields]
        size = sum(map(len, packed))
        if size <= MOST_FIELD_BYTES or len(kept) == 1:
            return kept, packed
        stride = int(np.ceil(stride * size / MOST_FIELD_BYTES))


def _pack(field: np.ndarray, needed: np.ndarray, limit: float) -> bytes:
    """Signed bytes, each stored as its difference from the one before, deflated."""
    bound = 2 * limit
    visible = np.where(needed & np.isfinite(field), field.clip(-bound, bound), 0)
    levels = np.rint(visible * (LEVELS_TO_LIMIT / limit)).astype(np.int8).ravel()
    # On differences, run-length matching is as tight as the default search and several times faster.
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    return compressor.compress(np.diff(levels, prepend=np.int8(0)).tobytes()) + compressor.flush()


def _still(nodes: np.ndarray, vorticity: np.ndarray, alpha: float, limit: float, view: View) -> str:
    ax = picture_axes(STILL_WIDTH, round(STILL_WIDTH * view.height / view.width))
    return jpeg_uri(plot_vorticity(ax, nodes, vorticity, alpha, limit))
