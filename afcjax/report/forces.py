"""The histories of a control run as one tidy CSV."""

import csv
from pathlib import Path

import numpy as np

from afcjax.report.results import ControlReport

FORCES = ("cl", "cd", "jet_cl", "jet_cd")
FORMULA_SIGNS = ("=", "+", "-", "@")


def write_forces(report: ControlReport, path: str | Path) -> None:
    """Write one UTF-8 row per case and step: airfoil, case, time, cl, cd, jet_cl, jet_cd, reward, jet_1..jet_n.

    Any other histories follow, such as cm, momentum_coefficient and power. Without jets the columns begin problem,
    case, time, reward, action_1..action_n. Text is quoted, and gains a leading apostrophe where a spreadsheet would run
    it as a formula.
    """
    subject, action = ("airfoil", "jet") if report.has_jets else ("problem", "action")
    forces = [name for name in FORCES if name in report.controlled.histories]
    others = sorted(set(report.controlled.histories) - set(forces))
    actions = [f"{action}_{number + 1}" for number in range(len(report.constant_action))]
    with Path(path).open("w", encoding="utf-8", errors="replace", newline="") as file:
        csv.writer(file).writerow([subject, "case", "time", *forces, "reward", *actions, *map(inert, others)])
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for case in report.cases.values():
            history = case.histories.__getitem__
            columns = case.time, *map(history, forces), case.rewards, *case.actions.T, *map(history, others)
            rows = zip(*map(shortest, columns), strict=True)
            writer.writerows([inert(report.title), inert(case.label), *numbers] for numbers in rows)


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
