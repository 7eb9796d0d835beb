"""Loading a section by file or name, and saving one."""

import os
from pathlib import Path

from afcjax.geometry import dialects
from afcjax.geometry.airfoil import Airfoil, from_points
from afcjax.geometry.lines import Line, parsed_lines, printable
from afcjax.geometry.naca_series import NACA_NAME, naca
from afcjax.geometry.table import read_table

MAX_FILE_BYTES = 10_000_000


def load(source: str | os.PathLike | Airfoil) -> Airfoil:
    """The section in a coordinate file or, if no such file exists, with a NACA name such as "NACA4412".

    Raises:
        ValueError: With one line that names the cause, if the source is not exactly one airfoil.
    """
    if isinstance(source, Airfoil):
        return source
    name = os.fsdecode(source)
    if not name.strip():
        raise ValueError("no airfoil given: expected a coordinate file or a NACA name")
    path = Path(name)
    try:
        if path.is_file() or not NACA_NAME.fullmatch(name):
            return _read(path)
    except OSError as error:
        raise ValueError(f"{printable(name)}: {error.strerror}") from None
    except ValueError as error:
        raise ValueError(f"{printable(name)}: {error}") from None
    return naca(name)


def save(foil: Airfoil, path: str | os.PathLike) -> None:
    """Writes a Selig file: the name, then one point a line from the upper trailing edge round to the lower."""
    title = printable(foil.name) or "airfoil"
    if not title[0].isalpha():
        title = f"# {title}"  # Otherwise a name such as "1.0 0.5" would be read as a point.
    rows = [f"{x:13.10f} {y:13.10f}" for x, y in foil.coordinates]
    Path(path).write_text("\n".join([title, *rows, ""]), encoding="utf-8")


def _read(path: Path) -> Airfoil:
    lines = _lines(path)
    included = dialects.included_file(lines)
    if included is None:
        return _section(lines, path.stem)
    path = path.parent / included
    if not path.is_file():
        raise ValueError(f"NumCoords names {printable(str(path))} for the outline, and there is no such file")
    try:
        return _section(_lines(path), path.stem)
    except ValueError as error:
        raise ValueError(f"{printable(included)}: {error}") from None


def _section(lines: list[Line], default_name: str) -> Airfoil:
    table = read_table(dialects.plain_table(lines))
    name = table.title or printable(default_name)
    return from_points(table.points, name, lambda index: f"line {table.lines[index]}", table.is_side_view)


def _lines(path: Path) -> list[Line]:
    if path.is_dir():
        raise ValueError("this is a folder, not a coordinate file")
    if not path.exists():
        raise ValueError("no such file, and not a NACA name of four or five digits")
    if not path.is_file():
        raise ValueError("this is not a regular file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"the file is larger than the limit of {MAX_FILE_BYTES // 1_000_000} MB")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("the file holds NUL bytes, so it is UTF-16 or not text; save it as UTF-8 text")
    if not text.strip():
        raise ValueError("the file is empty")
    return parsed_lines(text)
