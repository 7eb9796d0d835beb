"""How the controller fares against its baselines, in numbers and in words."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from afcjax.report.results import ControlReport

if TYPE_CHECKING:
    from afcjax.core.scores import Score

MISSING = "–"
# A larger ratio says that the baseline is near zero, not that the gain is great.
LARGEST_RELATIVE_CHANGE = 5.0
SMALLEST_DRAG = 1e-3
RETURNS = {"net_return": "Net return", "return": "Return", "return_net_of_power": "Return net of power"}
OTHERS = "Other means"
_NET_RATIO = "net_cl/net_cd"
_GROUPS = {
    "Surface stress": {"cl": "Cl", "cd": "Cd", "cl/cd": "Cl/Cd", "cm": "Pitching moment, Cm"},
    "The jets’ own momentum flux": {"jet_cl": "Cl", "jet_cd": "Cd"},
    "Net force: surface plus jets": {"net_cl": "Net Cl", "net_cd": "Net Cd", _NET_RATIO: "Net Cl/Cd"},
    "Energy": {"momentum_coefficient": "Momentum coefficient, Cμ", "power": "Actuator power"},
}

Standing = Literal["better", "level", "worse", "unknown"]


class Verdict(NamedTuple):
    headline: str
    detail: str
    is_success: bool


class Gain(NamedTuple):
    """A difference of means, its 95% margin, and its percentage. The last two are empty where they mean nothing."""

    difference: str
    margin: str
    percent: str


class Row(NamedTuple):
    """A quantity, and for each case its value and its change from the first case."""

    name: str
    cells: list[tuple[str, str]]


def number(value: float, decimals: int, signed: bool = False) -> str:
    """Fixed-point text with a true minus sign, and no sign on zero."""
    if not math.isfinite(value):
        return MISSING
    rounded = round(float(value), decimals) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''}.{decimals}f}".replace("-", "−")


def plus_minus(margin: float, decimals: int) -> str:
    return f"± {number(margin, decimals)}" if math.isfinite(margin) else ""


def percent_change(value: float, baseline: float, noise: float = 0.0) -> str:
    """Empty where a percentage would mislead: from a baseline that is negative, near zero or lost in its noise."""
    if not (baseline > 2 * noise and abs(value - baseline) <= LARGEST_RELATIVE_CHANGE * baseline):
        return ""
    percent = 100 * (value / baseline - 1)
    return f"{number(percent, 0 if abs(percent) >= 10 else 1, signed=True)}%"


def return_decimals(scores: Sequence["Score"]) -> int:
    """Enough for about four digits of the largest mean return."""
    largest = max((abs(score.mean) for score in scores if not score.diverged), default=0)
    return 1 if largest >= 100 else 2 if largest >= 10 else 3


def gain(score: "Score", baseline: "Score", name: str, decimals: int) -> Gain:
    """How far one of a score's values exceeds the baseline's, start by start."""
    found = score.gain(baseline, name)
    before = baseline.estimate(name)
    percent = percent_change(before.mean + found.mean, before.mean, 0.0 if math.isnan(before.std) else before.std)
    return Gain(number(found.mean, decimals, signed=True), plus_minus(found.margin, decimals), percent)


def standing(score: "Score", baseline: "Score", name: str) -> Standing:
    """A gain counts once its confidence interval leaves out zero."""
    found = score.gain(baseline, name)
    if math.isnan(found.mean):
        return "unknown"
    if abs(found.mean) <= found.margin or math.isclose(score.means[name], baseline.means[name], rel_tol=1e-4):
        return "level"
    return "better" if found.mean > 0 else "worse"


def judge(report: ControlReport) -> Verdict:
    """The headline. It claims success only for a controller that never diverged and clearly beats both baselines."""
    uncontrolled, constant, controlled = scores = [case.score for case in report.cases.values()]
    name = report.measure
    measure = RETURNS[name].lower()
    decimals = return_decimals(scores)
    starts = len(controlled.returns)
    if controlled.diverged:
        share = (
            "every start phase" if controlled.diverged == starts else f"{controlled.diverged} of {starts} start phases"
        )
        return Verdict(f"The controlled flow diverged from {share}", "There is no mean return to compare.", False)
    standings = standing(controlled, uncontrolled, name), standing(controlled, constant, name)
    free, held, learnt = (number(score.means[name], decimals) for score in scores)
    detail = f"Its mean {measure} is {learnt}, against {free} with no control and {held} with the best constant action."
    if name == "net_return":
        plain = gain(controlled, uncontrolled, "return", decimals)
        detail += (
            f" That adds the jets’ own momentum to the force. Without it, the return changes by {plain.difference}."
        )
    if "level" in standings:
        detail += " A difference within its 95% confidence interval is not counted."
    if math.isnan(controlled.estimate().margin):
        detail += " It was scored from one start phase, so it has no confidence interval."
    found = gain(controlled, uncontrolled, name, decimals)
    headline = _headline(*standings, measure=measure, rise=(found.percent or found.difference).lstrip("+"))
    return Verdict(headline, detail, standings == ("better", "better"))


def _headline(against_uncontrolled: Standing, against_constant: Standing, measure: str, rise: str) -> str:
    opening = {
        "better": f"The controller raises the {measure} by {rise}",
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


def mean_rows(scores: Sequence["Score"]) -> dict[str, dict[str, Row]]:
    """Every mean but the returns, by group and by name. Those that an environment names itself come last."""
    means = [score.means for score in scores]
    for each in means:
        for lift, drag in ("cl", "cd"), ("net_cl", "net_cd"):
            if lift in each and drag in each:
                each[f"{lift}/{drag}"] = each[lift] / each[drag] if each[drag] > SMALLEST_DRAG else math.nan

    def row(name: str, label: str) -> Row:
        values = [each[name] for each in means]
        largest = max((abs(value) for value in values if math.isfinite(value)), default=0)
        decimals = 2 if name in ("cl/cd", _NET_RATIO) else 4 if largest < 0.1 else 3
        changes = ["", *(percent_change(value, values[0]) for value in values[1:])]
        return Row(label, [(number(value, decimals), change) for value, change in zip(values, changes, strict=True)])

    known = set(RETURNS).union(*_GROUPS.values())
    groups = _GROUPS | {OTHERS: {name: name for name in means[0] if name not in known}}
    return {
        group: rows
        for group, labels in groups.items()
        if (rows := {name: row(name, label) for name, label in labels.items() if name in means[0]})
    }
