"""Splits the text of a coordinate file into lines of words and numbers."""

import csv
import re
from typing import NamedTuple

from afcjax.geometry.airfoil import MAX_POINTS

MAX_NOTE_LINES = 1000
MAX_ROW_LENGTH = 1000
MILLIMETRES = {"um": 1e-3, "µm": 1e-3, "mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4, "ft": 304.8}
"""In each unit of length that a value may carry."""

NUMBER = re.compile(r"[-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[ed][-+]?[0-9]+)?|nan|inf|infinity)")
_UNIT = rf"(?:{'|'.join(MILLIMETRES)})\b"
_QUANTITY = re.compile(rf"({NUMBER.pattern})({_UNIT})?")
_SPACE_BEFORE_UNIT = re.compile(rf"(?<=[0-9.]) +(?={_UNIT})")
_BARE_ROW = re.compile(r"-?[0-9]*\.[0-9]+(?:[ \t]+-?[0-9]*\.[0-9]+)+")  # Nearly every line, and quick to split.
_COMMA_NUMBER = re.compile(rf"[-+]?(?:[0-9]*,)?[0-9]+(?:e[-+]?[0-9]+)?(?:{_UNIT})?")
_COMMENT = re.compile(r"^%.*|(?:^|\s)(?:#(?!n/a|[a-z/0]+[!?])|!|//).*")  # #N/A and #REF! are cells, not comments.
_SEPARATOR = re.compile(r"[\s,|]+|(?<=[0-9])(?=-[0-9]*\.[0-9])")  # Fixed-width columns can touch at a minus sign.
_PLAIN = str.maketrans({"−": "-", "–": "-", "μ": "µ", "\x1a": " ", "\ufeff": " "} | dict.fromkeys("()[]", " "))


class Line(NamedTuple):
    number: int
    text: str
    fields: list[str]
    """Its words and numbers in lower case, without any comment."""
    values: list[float]
    units: tuple[str, ...] = ()
    """One for each value, which may be empty, if the line holds nothing but lengths."""

    @property
    def whole_number(self) -> int | None:
        """Its value, if that is all that the line holds, as where it counts the points that follow."""
        is_alone = len(self.values) == len(self.fields) == 1
        return int(self.values[0]) if is_alone and self.values[0].is_integer() else None

    @property
    def quoted(self) -> str:
        return repr(printable(self.text)[:60])


def printable(text: str) -> str:
    """The text on one line, without control characters."""
    return " ".join("".join(c for c in text if c.isprintable() or c.isspace()).split())


def parsed_lines(text: str) -> list[Line]:
    """The lines that are not blank, numbered from 1."""
    if len(re.findall(r"\S.*", text)) > MAX_POINTS + MAX_NOTE_LINES or text.count("\n") > 10 * MAX_POINTS:
        raise ValueError(f"there are too many lines: the limit is {MAX_POINTS:,} points")
    numbered = enumerate(text.split("\n"), start=1)
    return [_parsed(number, line.strip()[:MAX_ROW_LENGTH]) for number, line in numbered if line.strip(' \t,;"')]


def _parsed(number: int, text: str) -> Line:
    if _BARE_ROW.fullmatch(text):
        return Line(number, text, text.split(), list(map(float, text.split())))
    plain = _COMMENT.sub("", text.translate(_PLAIN).lower())
    fields, units = _lengths(plain) or (_fields(plain), ())
    values = [float(field.replace("d", "e")) for field in fields if NUMBER.fullmatch(field)]
    return Line(number, text, fields, values, units)


def _lengths(line: str) -> tuple[list[str], tuple[str, ...]] | None:
    """The numbers and units of a line such as "1.5mm 2 mm 0". A note that only mentions a length has none."""
    if not re.search(_UNIT, line):
        return None
    fields = _fields(_SPACE_BEFORE_UNIT.sub("", line))
    matches = [match for field in fields if (match := _QUANTITY.fullmatch(field))]
    if len(matches) < len(fields):
        return None
    return [match[1] for match in matches], tuple(match[2] or "" for match in matches)


def _fields(line: str) -> list[str]:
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
