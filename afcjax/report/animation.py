"""The animation's data, packed for `templates/player.js`.

The page carries the vorticity on the solver's cells and the browser interpolates it to pixels. That is several times
smaller and quicker to write than a picture of each frame, and is sharp at any size.
"""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from afcjax.report.embedding import jpeg_uri, picture_axes, to_base64
from afcjax.report.field import plot_snapshot
from afcjax.report.results import Case, ControlReport, frames_of
from afcjax.report.style import VORTICITY_COLOURMAP
from afcjax.report.view import View, colour_limit, cropped
from afcjax.snapshot import Snapshot

# One signed byte a point spans twice the colour limit, so that saturated layers still interpolate well.
LEVELS_TO_LIMIT = 63
MOST_FIELD_BYTES = 1_700_000
CANVAS_WIDTH = 840
STILL_WIDTH = 600
MOTION_TOLERANCE = 0.05
"""The root-mean-square error, in pixels, of the largest mode of motion that is left out."""


@dataclass(frozen=True)
class Panel:
    """One case's part of the animation. `still` is its last frame, for readers without JavaScript."""

    role: str
    label: str
    still: str


@dataclass(frozen=True)
class Animation:
    """What `templates/player.html` draws. `limit` is None without vorticity, when only the bodies are shown."""

    limit: float | None
    colour_stops: list[str]
    panels: list[Panel]
    data: dict[str, Any]


def build_animation(report: ControlReport) -> Animation | None:
    """The cases that were filmed, on one clock, view and colour scale; None if there are none."""
    cases = {role: case for role, case in report.cases.items() if case.film is not None and len(case.frame_times)}
    if not cases:
        return None
    times = max((case.frame_times for case in reversed(cases.values())), key=np.max).astype(float)
    films = [_frames_at(case, times) for case in cases.values()]
    view = View.of(*films)
    limit = None
    kept = np.arange(len(times))
    streams = [b""] * len(films)
    if films[0].fields:
        # A row of each distinct place of the points, which is one row unless they move.
        places = np.concatenate([film.points[:1] if _is_still(film.points) else film.points for film in films])
        visible = view.reaches(places[:, films[0].cells]).max(axis=0)
        films = [cropped(film, visible) for film in films]
        fields = [film.fields["vorticity"] for film in films]
        limit = colour_limit(frames_of(films[0], 0), np.concatenate([field[::4] for field in fields]))
        kept, streams = _pack_within_budget(fields, limit)
    films = [frames_of(film, kept) for film in films]
    scale = CANVAS_WIDTH / view.width

    def in_pixels(points: np.ndarray) -> np.ndarray:
        return scale * np.conj(points - complex(view.left, view.top))

    colourmap = colormaps[VORTICITY_COLOURMAP]
    return Animation(
        limit=limit,
        colour_stops=[to_hex(colour) for colour in colourmap(np.linspace(0, 1, 11))],
        panels=[
            Panel(role, case.label, _still(frames_of(film, -1), limit, view))
            for (role, case), film in zip(cases.items(), films, strict=True)
        ],
        data={
            "width": CANVAS_WIDTH,
            "height": round(scale * view.height),
            "origin": [-scale * view.left, scale * view.top],
            "points": _modes(in_pixels(np.concatenate([film.points for film in films]))),
            "marks": _modes(in_pixels(np.concatenate([_marks(film, 0.1 * view.width) for film in films]))),
            "outlines": [outline.shape[1] for outline in films[0].outlines],
            "actuators": films[0].actuators.shape[1],
            "corners": np.shape(films[0].cells)[-1],
            "cells": to_base64(_deflated(np.transpose(films[0].cells).astype("<i4"), zlib.Z_DEFAULT_STRATEGY)),
            "levels": LEVELS_TO_LIMIT,
            "colours": to_base64(colourmap(np.linspace(0, 1, 256), bytes=True).tobytes()),
            "times": times[kept].round(4).tolist(),
            "panels": [
                {
                    "vorticity": to_base64(stream),
                    "diverged": (times[kept] >= case.diverged_at).tolist(),
                    "jets": (_actions_at(case, times[kept]) / report.action_limit).round(3).tolist(),
                }
                for case, stream in zip(cases.values(), streams, strict=True)
            ],
        },
    )


def _frames_at(case: Case, times: np.ndarray) -> Snapshot:
    assert case.film is not None
    return frames_of(case.film, abs(case.frame_times - times[:, None]).argmin(axis=1))


def _actions_at(case: Case, times: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(times, case.time, level) for level in np.nan_to_num(case.actions).T])


def _marks(film: Snapshot, reach: float) -> np.ndarray:
    """(frames, marks): the outlines, the actuators, a point ahead of each actuator, and the sensors."""
    ahead = film.actuators + reach * film.actuator_directions
    return np.concatenate([*film.outlines, film.actuators, ahead, film.sensors], axis=1)


def _is_still(points: np.ndarray) -> bool:
    return bool((points == points[0]).all())


def _modes(points: np.ndarray) -> dict[str, Any]:
    """(frames, points) as weights times a few shapes: one for points at rest, and up to four for a rigid motion."""
    weights = np.ones((1, 1))
    shapes = points[:1].astype(complex).view(float)
    if not _is_still(points):
        left, strengths, right = np.linalg.svd(points.astype(complex).view(float), full_matrices=False)
        needed = strengths > MOTION_TOLERANCE * np.sqrt(points.size)
        weights = left[:, needed]
        shapes = strengths[needed, None] * right[needed]
    return {"weights": weights.round(7).tolist(), "shapes": to_base64(shapes.astype("<f4").tobytes())}


def _pack_within_budget(fields: list[np.ndarray], limit: float) -> tuple[np.ndarray, list[bytes]]:
    """Indices of the frames kept, and each field's stream. Frames are thinned evenly, keeping the last, to fit."""
    frames = len(fields[0])
    stride = 1
    while True:
        kept = np.arange((frames - 1) % stride, frames, stride)
        packed = [_pack(field[kept], limit) for field in fields]
        size = sum(map(len, packed))
        if size <= MOST_FIELD_BYTES or len(kept) == 1:
            return kept, packed
        stride = int(np.ceil(stride * size / MOST_FIELD_BYTES))


def _pack(field: np.ndarray, limit: float) -> bytes:
    """Point by point, since a point's next frame resembles it on any mesh, and the next point may not."""
    bounded = np.nan_to_num(field.T.clip(-2 * limit, 2 * limit), copy=False)
    # On these differences, run-length matching is as tight as the default search and several times faster.
    return _deflated(np.rint(bounded * (LEVELS_TO_LIMIT / limit)).astype(np.int8), zlib.Z_RLE)


def _deflated(integers: np.ndarray, strategy: int) -> bytes:
    """Each as its difference from the one before, compressed."""
    compressor = zlib.compressobj(strategy=strategy)
    differences = np.diff(integers.ravel(), prepend=integers.dtype.type(0))
    return compressor.compress(differences.tobytes()) + compressor.flush()


def _still(snapshot: Snapshot, limit: float | None, view: View) -> str:
    ax = picture_axes(STILL_WIDTH, round(STILL_WIDTH * view.height / view.width))
    return jpeg_uri(plot_snapshot(ax, snapshot, limit=limit, view=view))
