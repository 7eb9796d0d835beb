"""Rewrites the lines of particular programs' files as a title and a plain table of points."""

import re
from itertools import takewhile

from afcjax.geometry.lines import Line

_AERODYN_INCLUDE = re.compile(r"""@\s*(?:"([^"]+)"|'([^']+)'|(\S+))""")


def plain_table(lines: list[Line]) -> list[Line]:
    """The lines with every row a point of the outline, and every point of the outline a row."""
    for rewrite in _from_airfoiltools, _from_aerodyn, _from_openvsp, _from_ansys:
        lines = rewrite(lines)
    return lines


def included_file(lines: list[Line]) -> str | None:
    """The coordinate file that an AeroDyn polar file names, relative to its own folder."""
    heading = _aerodyn_heading(lines)
    match = _AERODYN_INCLUDE.match(heading.text) if heading else None
    return (match[1] or match[2] or match[3]).replace("\\", "/") if match else None


def _from_airfoiltools(lines: list[Line]) -> list[Line]:
    """Its exports go on to list the mean line and the chord."""
    for index, line in enumerate(lines[1:], start=1):
        if line.fields == ["camber", "line"] and len(lines[index - 1].values) >= 2:
            return lines[:index]
    return lines


def _aerodyn_heading(lines: list[Line]) -> Line | None:
    return next((line for line in lines if "numcoords" in line.fields[1:]), None)


def _from_aerodyn(lines: list[Line]) -> list[Line]:
    """NumCoords counts a reference point and then the outline. Settings and polars may stand around them."""
    heading = _aerodyn_heading(lines)
    if heading is None:
        return lines
    if len(heading.values) != 1 or not heading.values[0].is_integer() or heading.values[0] < 0:
        raise ValueError(f"line {heading.number}: NumCoords must count the points that follow, found {heading.quoted}")
    count = int(heading.values[0])
    if count == 0:
        raise ValueError(f"line {heading.number}: NumCoords is 0, so this AeroDyn file holds no outline")
    following = (line for line in lines if line.number > heading.number and line.fields)
    rows = list(takewhile(lambda line: not {"bl_file", "numtabs"} & set(line.fields), following))
    _require_count(heading, count, rows)
    # Some writers leave out the reference point. The first row then ends the outline, abreast of the last.
    is_on_outline = len(rows) > 1 and rows[0].values[:1] == rows[-1].values[:1]
    return rows if is_on_outline else rows[1:]


def _from_openvsp(lines: list[Line]) -> list[Line]:
    """A heading, a name, a symmetry flag and the counts. With the flag set, only the upper surface is listed."""
    flag = _openvsp_flag(lines)
    if flag is None:
        return lines
    name = lines[:flag][-1:]
    counts = list(takewhile(lambda line: len(line.values) == 1, lines[flag + 1 : flag + 3]))
    rows = lines[flag + 1 + len(counts) :]
    title = [line._replace(fields=[], values=[]) for line in name]
    points = [row for row in rows if len(row.values) == 2]
    if lines[flag].values[0] == 0 or not points:
        return title + rows
    if counts:
        # The mirror image of a surface that was cut short would pass for a section with a blunt base.
        _require_count(counts[0], counts[0].values[0], points)
    x = [point.values[0] for point in points]
    if abs(x[-1] - x[0]) > 0.5 * (max(x) - min(x)) and sum(value == min(x) for value in x) == 1:
        return title + rows + [_mirrored(point) for point in points]
    return title + rows


def _openvsp_flag(lines: list[Line]) -> int | None:
    """Where the symmetry flag is. Its label is optional, as the program goes by position."""
    has_heading = bool(lines) and "airfoil file" in lines[0].text.lower()
    for index, line in enumerate(lines[:3]):
        is_labelled = line.fields[1:3] == ["sym", "flag"]
        is_in_place = has_heading and index == 2 and line.whole_number is not None
        if (is_labelled or is_in_place) and line.values[:1] in ([0], [1]):
            return index
    return None


def _mirrored(point: Line) -> Line:
    return point._replace(values=[point.values[0], -point.values[1]])


def _from_ansys(lines: list[Line]) -> list[Line]:
    """A group that ends in point number 0 is closed, and any coordinates on that line mean nothing."""
    data = [line for line in lines if line.fields]
    closing = set()
    for index in range(2, len(data)):
        before, last, line = data[index - 2 : index + 1]
        if len(last.values) not in (4, 5):
            continue
        group, point = last.values[:2]
        is_numbered = before.values[:2] == [group, point - 1]
        goes_on = any(after.values[:1] == [group] for after in data[index + 1 : index + 2])
        if is_numbered and line.values[:2] == [group, 0] and point > 0 and not goes_on:
            closing.add(line.number)
    return [line for line in lines if line.number not in closing]


def _require_count(heading: Line, count: float, rows: list[Line]) -> None:
    if len(rows) < count:
        raise ValueError(f"line {heading.number} announces {count:g} points, and only {len(rows)} follow")
