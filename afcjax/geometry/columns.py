"""Picks x and y out of a table with more than two columns."""

import numpy as np


def points_from_columns(values: np.ndarray, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The table's complex points, and the row of each. `names` are the words of the line above the table."""
    rows = np.arange(len(values))
    kept = list(range(values.shape[1]))
    if len(kept) > 2:
        kept = [column for column in kept if not _is_constant_or_index(values[:, column])]
    axes = [name.removesuffix("/c") for name in names]
    if len(axes) == values.shape[1] and axes.count("x") == axes.count("y") == 1:
        named = [axes.index("x"), axes.index("y")]
        if set(named) <= set(kept) and ("z" not in axes or axes.index("z") not in kept):
            kept = named
    columns = values[:, kept].T
    if len(kept) == 2:
        return columns[0] + 1j * columns[1], rows

    # The surfaces side by side: x, upper y, lower y, or an x and a y for each.
    if len(kept) in (3, 4):
        other_x = columns[0] if len(kept) == 3 else columns[2]
        if _runs_one_way(columns[0]) and _runs_one_way(other_x):
            one, other = columns[0] + 1j * columns[1], other_x + 1j * columns[-1]
            return np.append(one, other), np.append(rows, rows)
    raise ValueError(f"{len(kept)} of the table's {values.shape[1]} columns vary, where a plane section has x and y")


def _is_constant_or_index(column: np.ndarray) -> bool:
    # An index may start again on the second surface.
    counts_up = np.count_nonzero(np.diff(column) != 1) <= 1 and (column == column.round()).all() and column[0] in (0, 1)
    return bool(counts_up or np.ptp(column) <= 1e-9 * max(abs(column).max(), 1))


def _runs_one_way(x: np.ndarray) -> bool:
    return bool(abs(np.diff(x)).sum() < 1.05 * abs(x[-1] - x[0]))
