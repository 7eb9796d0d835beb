"""Picks the section's plane out of a table's columns."""

from typing import NamedTuple

import numpy as np

from afcjax.geometry.lines import MILLIMETRES

_FLAT = 1e-5  # chords; what single precision leaves in a coordinate that is meant to be constant


class Plane(NamedTuple):
    points: np.ndarray
    """Complex."""
    rows: np.ndarray
    """The table's row of each point."""
    is_side_view: bool = False
    """Whether it is the x-z or y-z plane, which may be seen from either side."""


def group_starts(values: np.ndarray) -> np.ndarray:
    """The rows at which a new curve begins, if the first column numbers curves as in ANSYS files."""
    groups = values[:, 0]
    starts = np.flatnonzero(np.diff(groups)) + 1
    sizes = np.diff(starts, prepend=0, append=len(groups))
    is_numbering = values.shape[1] > 2 and _is_whole(groups) and len(np.unique(groups)) == len(sizes)
    return starts if is_numbering and sizes.min() >= 2 else starts[:0]


def plane_of(values: np.ndarray, heading: list[str]) -> Plane:
    """The points in a (rows, columns) table. `heading` holds the words of the line above it."""
    rows = np.arange(len(values))
    coordinates = _coordinate_columns(values)
    kept = _varying(values, coordinates)
    axes = _axes(heading, values.shape[1], coordinates)
    if "x" in axes and "y" in axes and {axes["x"], axes["y"]} <= set(kept) and axes.get("z") not in kept:
        return Plane(values[:, axes["x"]] + 1j * values[:, axes["y"]], rows)
    if len(kept) == 2:
        names = [name for name in "xyz" if axes.get(name) in kept]
        if len(names) < 2:
            return Plane(values[:, kept[0]] + 1j * values[:, kept[1]], rows)
        along, up = (values[:, axes[name]] for name in names)
        # Either y or z may point up, and the chord lies along the other.
        if names == ["y", "z"] and np.ptp(up) > np.ptp(along):
            along, up = up, along
        return Plane(along + 1j * up, rows, is_side_view=True)

    # The surfaces side by side: x, upper y, lower y, or an x and a y for each.
    columns = values[:, kept].T
    if len(kept) in (3, 4):
        other_x = columns[0] if len(kept) == 3 else columns[2]
        if _runs_one_way(columns[0]) and _runs_one_way(other_x):
            one, other = columns[0] + 1j * columns[1], other_x + 1j * columns[-1]
            return Plane(np.append(one, other), np.append(rows, rows))
    raise ValueError(f"{len(kept)} of the table's {values.shape[1]} columns vary, where a plane section has x and y")


def _coordinate_columns(values: np.ndarray) -> list[int]:
    """All but those that number curves or points."""
    if values.shape[1] == 2:
        return [0, 1]
    starts = group_starts(values)
    kept = [column for column in range(values.shape[1]) if not _is_index(values[:, column], starts)]
    is_one_group = len(kept) > 3 and np.ptp(values[:, 0]) == 0
    return [column for column in kept if column > 0] if len(starts) or is_one_group else kept


def _is_index(column: np.ndarray, group_starts: np.ndarray) -> bool:
    restarts = np.flatnonzero(np.diff(column) != 1) + 1
    # An index may start again in each group, or on the second surface.
    counts_up = len(np.setdiff1d(restarts, group_starts)) <= 1
    return bool(counts_up and _is_whole(column) and column[0] in (0, 1))


def _is_whole(column: np.ndarray) -> bool:
    return bool((column == column.round()).all())


def _varying(values: np.ndarray, columns: list[int]) -> list[int]:
    if values.shape[1] == 2:
        return columns
    extents = np.ptp(values[:, columns], axis=0)
    noise = np.maximum(_FLAT * extents.max(initial=0), 1e-9 * abs(values[:, columns]).max(axis=0))
    return [column for column, varies in zip(columns, extents > noise, strict=True) if varies]


def _axes(heading: list[str], width: int, coordinates: list[int]) -> dict[str, int]:
    """The column of each axis: by the heading, or else by position if there are three."""
    names = [word.removesuffix("/c") for word in heading if word not in MILLIMETRES]
    named = {axis: names.index(axis) for axis in "xyz" if names.count(axis) == 1}
    if len(names) == width and len(named) >= 2:
        return named
    return dict(zip("xyz", coordinates, strict=True)) if len(coordinates) == 3 else {}


def _runs_one_way(x: np.ndarray) -> bool:
    return bool(abs(np.diff(x)).sum() < 1.05 * abs(x[-1] - x[0]))
