"""Finds the title and the table of points in the text of a coordinate file."""

import csv
import math
import re
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from afcjax.geometry.airfoil import MAX_POINTS, MAX_VALUE
from afcjax.geometry.columns import points_from_columns
from afcjax.geometry.ordering import MIN_POINTS, second_surface_start

MAX_NOTE_LINES = 1000
MAX_ROW_LENGTH = 1000
MAX_TITLE_LENGTH = 200

_NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[ed][-+]?[0-9]+)?|nan|inf|infinity)")
_BARE_ROW = re.compile(r"-?[0-9]*\.[0-9]+(?:[ \t]+-?[0-9]*\.[0-9]+)+")  # Nearly every line, and quick to split.
_COMMA_NUMBER = re.compile(r"[-+]?(?:[0-9]*,)?[0-9]+(?:e[-+]?[0-9]+)?")
_COMMENT = re.compile(r"^%.*|(?:^|\s)(?:#(?!n/a|[a-z/0]+[!?])|!|//).*")  # #N/A and #REF! are cells, not comments.
_BRACKETED = re.compile(r"\([0-9]*\.[0-9]+\)")
_SEPARATOR = re.compile(r"[\s,|]+|(?<=[0-9])(?=-[0-9]*\.[0-9])")  # Fixed-width columns can touch at a minus sign.
_PLAIN = str.maketrans({"−": "-", "–": "-", "\x1a": " ", "\ufeff": " "} | dict.fromkeys("()[]", " "))


class Table(NamedTuple):
    title: str
    points: np.ndarray
    lines: np.ndarray


class _Line(NamedTuple):
    number: int
    text: str
    fields: list[str]
    values: list[float]


def read_table(text: str) -> Table:
    """The file's title, its points as complex numbers, and the line that each came from."""
    lines = _parsed_lines(text)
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
    _refuse_broken_rows(lines, rows, width)
    values = np.array([row.values for row in rows])
    _refuse_unusable_values(values, rows)
    header = [line for line in lines if line.number < rows[0].number]
    names = header[-1].fields if header and len(rows[0].fields) == columns else []
    points, sources = points_from_columns(values, names)
    return Table(_title(header), points, np.array([row.number for row in rows])[sources])


def printable(text: str) -> str:
    """The text on one line, without control characters."""
    return " ".join("".join(c for c in text if c.isprintable() or c.isspace()).split())


def _parsed_lines(text: str) -> list[_Line]:
    if len(re.findall(r"\S.*", text)) > MAX_POINTS + MAX_NOTE_LINES or text.count("\n") > 10 * MAX_POINTS:
        raise ValueError(f"there are too many lines: the limit is {MAX_POINTS:,} points")
    lines: list[_Line] = []
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip(' \t,;"'):
            continue
        line = line.strip()[:MAX_ROW_LENGTH]
        fields = _fields(line)
        # airfoiltools.com exports go on to list the mean line and the chord.
        if fields == ["camber", "line"] and any(len(earlier.values) >= 2 for earlier in lines[-1:]):
            break
        values = [float(field.replace("d", "e")) for field in fields if _NUMBER.fullmatch(field)]
        lines.append(_Line(number, line, fields, values))
    return lines


def _fields(line: str) -> list[str]:
    if _BARE_ROW.fullmatch(line):
        return line.split()
    line = _COMMENT.sub("", line.translate(_PLAIN).lower())
    if ";" in line.rstrip("; \t"):
        cells = line.split(";")
    elif '"' in line and "\t" not in line and '" "' not in line:
        cells = next(csv.reader([line], skipinitialspace=True))
    else:
        line = line.replace('"', " ").replace(";", " ")
        cells = line.split()
        if len(cells) < 2 or not all(_COMMA_NUMBER.fullmatch(cell) for cell in cells):
            cells = _SEPARATOR.split(line)
    return [word.replace(",", ".") for cell in cells for word in cell.replace('"', " ").replace("'", " ").split()]


def _has_decimals(line: _Line) -> bool:
    return any("." in field and _NUMBER.fullmatch(field) for field in line.fields)


def _is_row(line: _Line, columns: int, width: int) -> bool:
    if len(line.values) != columns:
        return False
    return len(line.fields) == width or (all(map(_NUMBER.fullmatch, line.fields[:columns])) and _has_decimals(line))


def _without_notes(rows: list[_Line], lines: list[_Line]) -> list[_Line]:
    """Drops the odd lines of numbers that text parts from the table, before or after it."""
    row_numbers = {row.number for row in rows}
    blocks: list[list[_Line]] = [[]]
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


def _starts_as_number(line: _Line) -> bool:
    return bool(_NUMBER.fullmatch(line.fields[0]) or re.match(r"[-+]?[0-9]*\.[0-9]", line.fields[0]))


def _starts_with_heading(rows: list[_Line]) -> bool:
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


def _refuse_broken_rows(lines: list[_Line], rows: list[_Line], width: int) -> None:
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
            counts_the_rest = is_count and line.values == [sum(number > line.number for number in row_numbers)]
            broken = like_a_row or (_starts_as_number(line) and not counts_the_rest)
        elif line.number in (first - 1, last + 1) and like_a_row and not is_count and line is not lines[0]:
            edge = rows[:2] if line.number < first else rows[:-3:-1]
            broken = (_starts_as_number(line) and len(line.fields) <= width) or _continues(line, *edge)
        else:
            broken = False
        if broken:
            raise ValueError(f"line {line.number}: expected {len(rows[0].values)} numbers, found {_quoted(line)}")


def _continues(line: _Line, edge: _Line, inner: _Line) -> bool:
    """Whether the line's last numbers are a step beyond those of the row at the table's edge."""
    columns = zip(line.values[::-1], edge.values[::-1], inner.values[::-1], strict=False)
    return all(abs(value - near) <= 2 * abs(near - far) for value, near, far in columns)


def _refuse_unusable_values(values: np.ndarray, rows: list[_Line]) -> None:
    usable = (abs(values) < MAX_VALUE).all(axis=1)
    if not usable.all():
        bad = rows[int(usable.argmin())]
        raise ValueError(f"line {bad.number}: {_quoted(bad)} holds a value that is not finite, or is far too large")
    # Printed tables bracket a doubtful value, and spreadsheets a negative one.
    bracketed = [row for row in rows if _BRACKETED.search(row.text)]
    if bracketed and values.min() >= 0:
        raise ValueError(f"line {bracketed[0].number}: brackets may stand for a minus sign; write the sign instead")


def _quoted(line: _Line) -> str:
    return repr(printable(line.text)[:60])


def _title(header: list[_Line]) -> str:
    for line in header:
        title = re.sub(r"^name\s*[,;:]", "", printable(line.text), flags=re.IGNORECASE)
        title = title.lstrip("#!%/").strip(',;" ')
        if title and not {"x", "y"} <= {field[:1] for field in line.fields if len(field) <= 3}:
            return title[:MAX_TITLE_LENGTH]
    return ""
