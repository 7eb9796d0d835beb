"""Finds the title and the table of points in the lines of a coordinate file."""

import math
import re
from bisect import bisect
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from afcjax.geometry import segments
from afcjax.geometry.airfoil import MAX_POINTS, MAX_VALUE
from afcjax.geometry.columns import group_starts, plane_of
from afcjax.geometry.lines import MILLIMETRES, NUMBER, Line, printable
from afcjax.geometry.ordering import MIN_POINTS, second_surface_start

MAX_TITLE_LENGTH = 200

_BRACKETED = re.compile(r"\([0-9]*\.[0-9]+\)")
_SETTING = re.compile(r"(?:3d|polyline|fit|fittol|sep)\s*=", re.IGNORECASE)  # SpaceClaim's and Excel's


class Table(NamedTuple):
    title: str
    points: np.ndarray
    """Complex, with any segments joined."""
    lines: np.ndarray
    """The line number of each point."""
    is_side_view: bool


def read_table(lines: list[Line]) -> Table:
    """The title and the points. Notes are passed over, and a damaged row is refused."""
    shapes = Counter((len(line.values), len(line.fields)) for line in lines if len(line.values) >= 2)
    if not shapes:
        raise ValueError("no line holds an x and a y value")
    columns, width = shapes.most_common(1)[0][0]
    rows = [line for line in lines if _is_row(line, columns, width)]
    if len(rows) > MAX_POINTS:
        raise ValueError(f"there are more than {MAX_POINTS:,} points")
    rows = _without_notes(rows, lines)
    if _starts_with_heading(rows):
        rows = rows[1:]
    if len(rows) < MIN_POINTS // 2:
        raise ValueError(f"an airfoil needs at least {MIN_POINTS} points, one a line, and {len(rows)} lines hold one")
    counts = _segment_counts(lines, rows)
    lines = [line for line in lines if line.number not in counts]
    _refuse_broken_rows(lines, rows, width)
    _require_full_segments(counts, rows)
    values = np.array([row.values for row in rows])
    _refuse_unusable_values(values, rows)
    values = _in_one_unit(values, rows)

    header = [line for line in lines if line.number < rows[0].number]
    plane = plane_of(values, header[-1].fields if header and len(rows[0].fields) == columns else [])
    numbers = np.array([row.number for row in rows])[plane.rows]
    order = np.arange(len(numbers))
    if len(plane.points) == len(rows):
        starts = np.union1d(np.searchsorted(numbers, np.array(list(counts))), group_starts(values))
        order = _outline_order(plane.points, numbers, starts[starts > 0])
    return Table(_title(header), plane.points[order], numbers[order], plane.is_side_view)


def _outline_order(points: np.ndarray, numbers: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Joins the segments that the file declares at `starts`, or else any that blank lines or labels set apart."""
    if len(starts):
        return segments.chained(points, starts)
    spacing = np.diff(numbers)
    breaks = np.flatnonzero(spacing > np.median(spacing)) + 1
    return segments.chained(points, breaks) if segments.meet_end_to_end(points, breaks) else np.arange(len(points))


def _segment_counts(lines: list[Line], rows: list[Line]) -> dict[int, int]:
    """By line number, the counts that open the segments of a Pointwise file. A lone one may be a title, and is left."""
    numbers = [row.number for row in rows]
    opening = [line for line in lines if line.number < numbers[0] and line.fields][-1:]
    inner = [line for line in lines if numbers[0] < line.number < numbers[-1] and (line.whole_number or 0) >= 2]
    return {line.number: line.whole_number for line in opening + inner if line.whole_number} if inner else {}


def _require_full_segments(counts: dict[int, int], rows: list[Line]) -> None:
    numbers = [row.number for row in rows]
    for start, stop in pairwise([*counts, numbers[-1]]):
        found = bisect(numbers, stop) - bisect(numbers, start)
        if found != counts[start]:
            raise ValueError(f"line {start} announces {counts[start]:g} points, and {found} follow")


def _in_one_unit(values: np.ndarray, rows: list[Line]) -> np.ndarray:
    if len({unit for row in rows for unit in row.units if unit}) < 2:
        return values
    scales = np.array([[MILLIMETRES.get(unit, 0) for unit in row.units or [""] * len(row.values)] for row in rows])
    is_bare = ((scales == 0) & (values != 0)).any(axis=1)
    if is_bare.any():
        bare = rows[int(is_bare.argmax())]
        raise ValueError(f"line {bare.number}: {bare.quoted} has a value without a unit, and the file mixes units")
    return values * scales


def _has_decimals(line: Line) -> bool:
    return any("." in field and NUMBER.fullmatch(field) for field in line.fields)


def _is_row(line: Line, columns: int, width: int) -> bool:
    if len(line.values) != columns:
        return False
    return len(line.fields) == width or (all(map(NUMBER.fullmatch, line.fields[:columns])) and _has_decimals(line))


def _without_notes(rows: list[Line], lines: list[Line]) -> list[Line]:
    """Drops the odd lines of numbers that text parts from the table, before or after it."""
    row_numbers = {row.number for row in rows}
    blocks: list[list[Line]] = [[]]
    for line in lines:
        if line.number in row_numbers:
            blocks[-1].append(line)
        elif blocks[-1] and line.fields and not _starts_as_number(line):
            blocks.append([])
    tables = [block for block in blocks if len(block) >= MIN_POINTS // 2]
    if not tables:
        return rows
    first, last = tables[0][0], tables[-1][-1]
    before, after = (
        [row for row in rows if row.number < first.number],
        [row for row in rows if row.number > last.number],
    )
    # A label may also stand in the table, and then the rows beyond it carry the outline on.
    reach = 3 * max(math.dist(a.values, b.values) for a, b in pairwise(tables[0][: MIN_POINTS // 2]))
    start = 0 if before and math.dist(before[-1].values, first.values) < reach else len(before)
    stop = 0 if after and math.dist(after[0].values, last.values) < reach else len(after)
    return rows[start : len(rows) - stop]


def _starts_as_number(line: Line) -> bool:
    return bool(NUMBER.fullmatch(line.fields[0]) or re.match(r"[-+]?[0-9]*\.[0-9]", line.fields[0]))


def _starts_with_heading(rows: list[Line]) -> bool:
    """Whether the first row is a pair of Lednicer counts, right or wrong, or a title made of numbers."""
    first = rows[0].values
    if len(rows) <= MIN_POINTS or len(first) != 2 or not all(value.is_integer() for value in first):
        return False
    point, rest = complex(*first), np.array([complex(*row.values) for row in rows[1:]])
    if not (abs(rest) < MAX_VALUE).all():
        return False
    if min(first) >= 3 and second_surface_start(rest) and point not in rest:
        set_apart = rows[1].number - rows[0].number > rows[2].number - rows[1].number
        if set_apart or sum(first) == len(rest):
            return True
    apart_from_next = abs(point - rest[0]) > 3 * abs(np.diff(rest[:4])).max()
    return bool(apart_from_next and abs(point - rest[-1]) > 0.25 * abs(rest - rest[0]).max())


def _refuse_broken_rows(lines: list[Line], rows: list[Line], width: int) -> None:
    """A line in or beside the table that is partly numbers is a damaged point, and must not pass for a note."""
    row_numbers = {row.number for row in rows}
    first, last = rows[0].number, rows[-1].number
    for line in lines:
        # Printed NACA tables put dots where a surface has no ordinate.
        if line.number in row_numbers or not line.fields or any(field.startswith("..") for field in line.fields):
            continue
        is_count = len(line.values) == len(line.fields) and all(v.is_integer() and v > 2 for v in line.values)
        like_a_row = len(line.fields) <= width + 1 and _has_decimals(line)
        if first < line.number < last:
            broken = like_a_row or _starts_as_number(line)
        elif line.number in (first - 1, last + 1) and like_a_row and not is_count and line is not lines[0]:
            edge = rows[:2] if line.number < first else rows[:-3:-1]
            broken = (_starts_as_number(line) and len(line.fields) <= width) or _continues(line, *edge)
        else:
            broken = False
        if broken:
            raise ValueError(f"line {line.number}: expected {len(rows[0].values)} numbers, found {line.quoted}")


def _continues(line: Line, edge: Line, inner: Line) -> bool:
    """Whether the line's last numbers are a step beyond those of the row at the table's edge."""
    columns = zip(line.values[::-1], edge.values[::-1], inner.values[::-1], strict=False)
    return all(abs(value - near) <= 2 * abs(near - far) for value, near, far in columns)


def _refuse_unusable_values(values: np.ndarray, rows: list[Line]) -> None:
    usable = (abs(values) < MAX_VALUE).all(axis=1)
    if not usable.all():
        bad = rows[int(usable.argmin())]
        raise ValueError(f"line {bad.number}: {bad.quoted} holds a value that is not finite, or is far too large")
    # Printed tables bracket a doubtful value, and spreadsheets a negative one.
    bracketed = [row for row in rows if _BRACKETED.search(row.text)]
    if bracketed and values.min() >= 0:
        raise ValueError(f"line {bracketed[0].number}: brackets may stand for a minus sign; write the sign instead")


def _title(header: list[Line]) -> str:
    for line in header:
        title = re.sub(r"^name\s*[,;:]", "", printable(line.text), flags=re.IGNORECASE)
        title = title.lstrip("#!%/").strip(',;" ')
        words = line.fields or title.lower().split()
        names_columns = {"x", "y"} <= {word[:1] for word in words if len(word) <= 3}
        if title and not names_columns and not _SETTING.match(title):
            return title[:MAX_TITLE_LENGTH]
    return ""
