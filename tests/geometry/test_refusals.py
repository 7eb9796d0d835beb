"""Whatever is not exactly one airfoil is refused in one line that names the cause."""

import numpy as np
import pytest
from geometry.sections import loop, pairs, rows, surfaces

from afcjax import geometry
from afcjax.geometry.airfoil import MAX_POINTS
from afcjax.geometry.files import MAX_FILE_BYTES

LINES = ["A title", *rows(loop())]


def replaced(number, text):
    return [*LINES[: number - 1], text, *LINES[number:]]


BAD_FILES = {
    "empty": ([], "empty"),
    "prose": (["Dear reader,", "no numbers here"], "no line holds an x and a y"),
    "one column": ([line.split()[0] for line in LINES], "no line holds an x and a y"),
    "three points": (["1 0", "0 0.1", "1 -0.1"], "at least 8"),
    "one point repeated": (["0.5 0.5"] * 20, "at least 8"),
    "nan": (replaced(12, "0.85 nan"), "line 12.*not finite"),
    "infinity": (replaced(2, "inf 0.0"), "line 2.*not finite"),
    "overflow": (replaced(12, "0.85 1e999"), "line 12.*not finite"),
    "missing value": (replaced(12, "0.85"), "line 12: expected 2 numbers"),
    "extra value": (replaced(12, "0.85 0.04 0.3"), "line 12: expected 2 numbers"),
    "letter for a digit": (replaced(12, "0.85 0.O4"), "line 12: expected 2 numbers"),
    "word in a cell": (replaced(12, "about 0.85 0.04"), "line 12: expected 2 numbers"),
    "spreadsheet error": (replaced(2, "#DIV/0! 0.0"), "line 2: expected 2 numbers"),
    "cut off in a row": (replaced(82, "1.00"), "line 82: expected 2 numbers"),
    "lost decimal point": (replaced(82, "10000 0.0"), "line 82.*far from the outline"),
    "slipped digit": (replaced(22, "0.5 0.93"), "line 22"),
    "smaller slip": (replaced(22, "0.5 0.19"), "line 22.*off the outline"),
    "brackets for minus": ([line.replace("-", "(") + ")" * ("-" in line) for line in LINES], "brackets"),
    "one surface": (rows(surfaces()[0]), "not closed"),
    "cut off": (LINES[:-15], "not closed.*line 2 and line 67"),
    "second surface cut off": ([*rows(surfaces()[0]), *rows(surfaces()[1][:6])], "not closed"),
    "tail point slipped": (replaced(82, "1.7 0.0"), "line 82.*off the outline"),
    "first surface cut off": ([*rows(surfaces()[0][20:]), *rows(surfaces()[1])], "not closed"),
    "slip longer than the chord": (replaced(62, "0.5 -1.22"), "line 62.*off the outline"),
    "sorted by x": (rows(np.sort(loop())), "not closed"),
    "two sections": ([*LINES, "Another", *rows(loop(0.09))], "several sections"),
    "section and flap": ([*LINES, *rows(0.3 * loop() + 1.02 - 0.05j)], "several sections"),
    "figure of eight": (rows(loop(camber=0).real + 1j * loop(camber=0).imag * (0.6 - loop().real)), "surfaces cross"),
    "no thickness": (rows(loop(0.0)), "thick"),
    "curve in space": ([f"{line} {np.sin(i):.3f}" for i, line in enumerate(LINES[1:])], "3 columns vary"),
    "too many points": (["0 0"] * (2 * MAX_POINTS), "limit is 100,000 points"),
    "too large": (["x" * (MAX_FILE_BYTES + 1)], "limit of 10 MB"),
}


def assert_refused(source, cause):
    with pytest.raises(ValueError, match=cause) as refusal:
        geometry.load(source)
    assert str(refusal.value).isprintable()


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_files(case, tmp_path):
    lines, cause = BAD_FILES[case]
    path = tmp_path / "section.dat"
    path.write_text("\n".join(lines))
    assert_refused(path, f"section.dat: .*{cause}")


def test_utf16(tmp_path):
    path = tmp_path / "section.dat"
    path.write_text("\n".join(LINES), encoding="utf-16")
    assert_refused(path, "UTF-16")


def test_missing_files_and_folders(tmp_path):
    assert_refused(tmp_path / "two\nlines.dat", "no such file")
    assert_refused(tmp_path, "is a folder")
    assert_refused("", "no airfoil given")


@pytest.mark.parametrize(
    ("points", "cause"),
    [
        (pairs(loop()).T, r"shape \(n, 2\)"),
        ([[0, 1], [2]], "array of real numbers"),
        (pairs(loop()) * 1j, "array of real numbers"),
        (np.zeros((0, 2)), "at least 8"),
        (np.insert(pairs(loop()), 7, np.nan, axis=0), "point 7 is not finite"),
        (np.random.default_rng(0).random((50, 2)), "out of order"),
        (np.zeros((MAX_POINTS + 1, 2)), "more than 100,000 points"),
    ],
)
def test_bad_coordinates(points, cause):
    with pytest.raises(ValueError, match=cause):
        geometry.from_coordinates(points)
