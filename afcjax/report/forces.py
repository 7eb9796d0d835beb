"""The force histories as one tidy CSV."""

import csv
from pathlib import Path

import numpy as np

from afcjax.report.results import ControlReport

FORMULA_SIGNS = ("=", "+", "-", "@")


def write_forces(report: ControlReport, path: str | Path) -> None:
    """Write one UTF-8 row per case and step: airfoil, case, time, cl, cd, jet_cl, jet_cd, reward, jet_1..jet_n.

    Text is quoted, and gains a leading apostrophe where a spreadsheet would run it as a formula.
    """
    jet_names = [f"jet_{number + 1}" for number in range(len(report.jet_positions))]
    with Path(path).open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerow(["airfoil", "case", "time", *report.controlled.histories, *jet_names])
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for case in report.cases.values():
            names = [inert(report.title), inert(case.label)]
            columns = [shortest(column) for column in (case.time, *case.histories.values(), *case.jets.T)]
            writer.writerows([*names, *numbers] for numbers in zip(*columns, strict=True))


def inert(text: str) -> str:
    # Some spreadsheets strip leading blanks before they look for a formula.
    is_risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(FORMULA_SIGNS)
    return f"'{text}" if is_risky else text


def shortest(column: np.ndarray) -> list[float]:
    """Going through text keeps a float32 0.1 from printing as 0.10000000149011612."""
    return [float(digits) for digits in np.asarray(column).astype(str)]


def cells(values: np.ndarray) -> list[float | str]:
    """Numbers for a CSV row, with an empty cell for each that is not finite."""
    return [value if np.isfinite(value) else "" for value in shortest(values)]
