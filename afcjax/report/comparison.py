"""How the controller fares against its baselines, in numbers and in words."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from afcjax.report.results import Case, ControlReport

MISSING = "–"
# A larger ratio says that the baseline is near zero, not that the gain is great.
LARGEST_RELATIVE_CHANGE = 5.0
SMALLEST_DRAG = 1e-3
NET_FORCE = "Net force: surface plus jets"

Standing = Literal["better", "level", "worse", "unknown"]


@dataclass(frozen=True)
class Score:
    """Returns over start phases. Diverged episodes are counted, and left out of the statistics."""

    finite: np.ndarray
    diverged: int

    @classmethod
    def of(cls, case: Case, net: bool = False) -> "Score":
        returns = np.asarray(case.net_returns if net else case.returns, dtype=float)
        is_finite = np.isfinite(returns)
        return cls(returns[is_finite], int((~is_finite).sum()))

    @property
    def starts(self) -> int:
        return self.finite.size + self.diverged

    @property
    def mean(self) -> float:
        return float(self.finite.mean()) if self.finite.size else math.nan

    @property
    def deviation(self) -> float:
        return float(self.finite.std(ddof=1)) if self.finite.size > 1 else 0.0

    def standing(self, baseline: "Score") -> Standing:
        """A gain counts once it passes two standard errors of the difference of the means."""
        gain = self.mean - baseline.mean
        if math.isnan(gain):
            return "unknown"
        error = math.sqrt(sum(score.deviation**2 / score.finite.size for score in (self, baseline)))
        if abs(gain) <= 2 * error or math.isclose(self.mean, baseline.mean, rel_tol=1e-4):
            return "level"
        return "better" if gain > 0 else "worse"


class Verdict(NamedTuple):
    headline: str
    detail: str
    is_success: bool


class Row(NamedTuple):
    """A quantity, and for each case its value and its change from the uncontrolled flow."""

    name: str
    cells: list[tuple[str, str]]


def number(value: float, decimals: int, signed: bool = False) -> str:
    """Fixed-point text with a true minus sign, and no sign on zero."""
    if not math.isfinite(value):
        return MISSING
    rounded = round(float(value), decimals) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''}.{decimals}f}".replace("-", "−")


def percent_change(value: float, baseline: float, noise: float = 0.0) -> str:
    """Empty where a percentage would mislead: from a baseline that is negative, near zero or lost in its noise."""
    if not (baseline > 2 * noise and abs(value - baseline) <= LARGEST_RELATIVE_CHANGE * baseline):
        return ""
    percent = 100 * (value / baseline - 1)
    return f"{number(percent, 0 if abs(percent) >= 10 else 1, signed=True)}%"


def return_decimals(report: ControlReport) -> int:
    """Enough for about four digits of the largest mean return."""
    largest = np.nan_to_num([abs(Score.of(case).mean) for case in report.cases.values()]).max()
    return 1 if largest >= 100 else 2 if largest >= 10 else 3


def return_gain(score: Score, baseline: Score, decimals: int) -> tuple[str, str]:
    """The gain in mean return, as a difference and (where that is meaningful) as a percentage."""
    difference = number(score.mean - baseline.mean, decimals, signed=True)
    return difference, percent_change(score.mean, baseline.mean, baseline.deviation)


def judge(report: ControlReport) -> Verdict:
    """The headline. It claims success only for a controller that never diverged and clearly beats both baselines."""
    uncontrolled, constant, controlled = (Score.of(case, report.is_net) for case in report.cases.values())
    measure = "net return" if report.is_net else "return"
    decimals = return_decimals(report)
    if not controlled.finite.size:
        return Verdict("The controlled flow diverged from every start phase", "There is no return to compare.", False)
    standings = controlled.standing(uncontrolled), controlled.standing(constant)
    detail = (
        f"Its mean {measure} is {number(controlled.mean, decimals)}, against {number(uncontrolled.mean, decimals)} "
        f"with no control and {number(constant.mean, decimals)} with the best constant action."
    )
    if report.is_net:
        surface_gain, _ = return_gain(Score.of(report.controlled), Score.of(report.uncontrolled), decimals)
        detail += f" That counts the jets’ own momentum. The reward leaves it out, and changes by {surface_gain}."
    if "level" in standings:
        detail += " A difference within two standard errors over start phases is not counted."
    if controlled.starts == 1:
        detail += " It was scored from one start phase, so its spread is unknown."
    if controlled.diverged:
        headline = f"The controlled flow diverged from {controlled.diverged} of {controlled.starts} start phases"
        return Verdict(headline, f"{detail} Diverged episodes are left out of these means.", False)
    difference, percent = return_gain(controlled, uncontrolled, decimals)
    headline = _headline(*standings, measure=measure, gain=(percent or difference).lstrip("+"))
    return Verdict(headline, detail, standings == ("better", "better"))


def _headline(against_uncontrolled: Standing, against_constant: Standing, measure: str, gain: str) -> str:
    opening = {
        "better": f"The controller raises the {measure} by {gain}",
        "level": f"The controller does not clearly change the {measure}",
        "worse": "The controller does worse than no control",
        "unknown": "The uncontrolled flow diverged; the controller finished",
    }[against_uncontrolled]
    ending = {
        "better": "beats the best constant action",
        "level": "does not clearly beat the best constant action",
        "worse": "falls short of the best constant action",
        "unknown": "the best constant action diverged",
    }[against_constant]
    agree = (against_uncontrolled == "better") == (against_constant == "better")
    return f"{opening}{' and' if agree else ', but'} {ending}"


def force_rows(report: ControlReport) -> dict[str, list[Row]]:
    """The table of mean forces, by group."""

    def row(name: str, quantity: Callable[[Case], float], decimals: int = 3, compare: bool = True) -> Row:
        baseline, *others = map(quantity, report.cases.values())
        changes = ["", *(percent_change(value, baseline) if compare else "" for value in others)]
        return Row(name, [(number(v, decimals), c) for v, c in zip([baseline, *others], changes, strict=True)])

    def group(lift: Callable[[Case], float], drag: Callable[[Case], float]) -> list[Row]:
        def ratio(case: Case) -> float:
            return lift(case) / drag(case) if drag(case) > SMALLEST_DRAG else math.nan

        return [row("Cl", lift), row("Cd", drag), row("Cl/Cd", ratio, decimals=2)]

    return {
        "Surface stress": group(lambda case: case.cl, lambda case: case.cd),
        "The jets’ own momentum flux": [
            row("Cl", lambda case: case.jet_cl, compare=False),
            row("Cd", lambda case: case.jet_cd, compare=False),
        ],
        NET_FORCE: group(lambda case: case.cl + case.jet_cl, lambda case: case.cd + case.jet_cd),
    }
