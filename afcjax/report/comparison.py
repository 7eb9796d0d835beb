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
SETTLED = "After the transient: the second half of each episode"
_OPEN_LOOP = {"constant": "the best constant action", "periodic": "the best periodic forcing"}
_NET_RATIO = "net_cl/net_cd"
_GROUPS = {
    "Surface stress": {"cl": "Cl", "cd": "Cd", "cl/cd": "Cl/Cd", "cm": "Pitching moment, Cm"},
    "The jets’ own momentum flux": {"jet_cl": "Cl", "jet_cd": "Cd"},
    "Net force: surface plus jets": {"net_cl": "Net Cl", "net_cd": "Net Cd", _NET_RATIO: "Net Cl/Cd"},
    SETTLED: {"settled_cl": "Net Cl", "settled_cd": "Net Cd", "lift_fluctuation": "Lift fluctuation, rms"},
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
    margins: list[str]
    """Of each value's 95% confidence interval, for the figures after the transient."""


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


def best_open_loop(report: ControlReport) -> str:
    """The role of the better of constant and periodic forcing."""
    means = {role: report.cases[role].score.means[report.measure] for role in _OPEN_LOOP if role in report.cases}
    return max(means, key=lambda role: -math.inf if math.isnan(means[role]) else means[role])


def without_feedback(report: ControlReport) -> "Score":
    """The best score that needs no sensors. It may be no control's, or the controller's own with them frozen."""
    scores = [case.score for role, case in report.cases.items() if role != "controlled"]
    scores += [check.score for name, check in report.checks.items() if name == "blind"]
    return max(scores, key=lambda score: -math.inf if score.diverged else score.means[report.measure])


def judge(report: ControlReport) -> Verdict:
    """The headline. Feedback is a success only if it never diverged and clearly beats no control and open loop."""
    if report.stored != "controlled":
        return _without_feedback(report)
    uncontrolled, controlled = report.uncontrolled.score, report.controlled.score
    rival = best_open_loop(report)
    name = report.measure
    starts = len(controlled.returns)
    if controlled.diverged:
        share = (
            "every start phase" if controlled.diverged == starts else f"{controlled.diverged} of {starts} start phases"
        )
        return Verdict(f"The controlled flow diverged from {share}", "There is no mean return to compare.", False)
    standings = standing(controlled, uncontrolled, name), standing(controlled, report.cases[rival].score, name)
    words = _OPEN_LOOP[rival]
    ending = {
        "better": f"beats {words}",
        "level": f"does not clearly beat {words}",
        "worse": f"falls short of {words}",
        "unknown": f"{words} diverged",
    }[standings[1]]
    agree = (standings[0] == "better") == (standings[1] == "better")
    headline = f"{_opening(report, 'The controller')}{' and' if agree else ', but'} {ending}"
    return Verdict(headline, _detail(report, rival, "level" in standings), standings == ("better", "better"))


def _without_feedback(report: ControlReport) -> Verdict:
    """The verdict where open-loop forcing, or no control, has won."""
    winner, uncontrolled = report.cases[report.stored].score, report.uncontrolled.score
    if report.stored == "uncontrolled" or standing(winner, uncontrolled, "return") == "level":
        detail = _means(report, ["uncontrolled", best_open_loop(report), "controlled"])
        return Verdict("Nothing that was tried clearly beats no control", detail, False)
    words = _OPEN_LOOP[report.stored].capitalize()
    against = standing(winner, uncontrolled, report.measure)
    adds = "little" if standing(report.controlled.score, winner, report.measure) == "better" else "nothing"
    headline = f"{_opening(report, words)}, and feedback adds {adds}"
    return Verdict(headline, _detail(report, "controlled", against == "level"), against == "better")


def _opening(report: ControlReport, subject: str) -> str:
    winner, uncontrolled = report.cases[report.stored].score, report.uncontrolled.score
    measure = RETURNS[report.measure].lower()
    found = gain(winner, uncontrolled, report.measure, _decimals(report))
    return {
        "better": f"{subject} raises the {measure} by {(found.percent or found.difference).lstrip('+')}",
        "level": f"{subject} does not clearly change the {measure}",
        "worse": f"{subject} does worse than no control"
        + " once the jets’ own force counts" * (winner.mean > uncontrolled.mean),
        "unknown": f"The uncontrolled flow diverged; {subject.lower()} finished",
    }[standing(winner, uncontrolled, report.measure)]


def _decimals(report: ControlReport) -> int:
    return return_decimals([case.score for case in report.cases.values()])


def _means(report: ControlReport, roles: list[str]) -> str:
    name = report.measure
    words = _OPEN_LOOP | {"uncontrolled": "no control", "controlled": "feedback"}
    first, second, third = (
        f"{number(report.cases[role].score.means[name], _decimals(report))} with {words[role]}" for role in roles
    )
    return f"The mean {RETURNS[name].lower()} is {first}, against {second} and {third}."


def _detail(report: ControlReport, rival: str, is_any_level: bool) -> str:
    winner = report.cases[report.stored].score
    detail = _means(report, [report.stored, "uncontrolled", rival])
    if report.measure == "net_return":
        plain = gain(winner, report.uncontrolled.score, "return", _decimals(report))
        detail += (
            f" That adds the jets’ own momentum to the force. Without it, the return changes by {plain.difference}."
        )
    if is_any_level:
        detail += " A difference within its 95% confidence interval is not counted."
    if math.isnan(winner.estimate().margin):
        detail += " It was scored from one start phase, so it has no confidence interval."
    return detail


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
        cells = [(number(value, decimals), change) for value, change in zip(values, changes, strict=True)]
        margins = [
            plus_minus(score.estimate(name).margin, decimals) if name in _GROUPS[SETTLED] else "" for score in scores
        ]
        return Row(label, cells, margins)

    known = set(RETURNS).union(*_GROUPS.values())
    groups = _GROUPS | {OTHERS: {name: name for name in means[0] if name not in known}}
    return {
        group: rows
        for group, labels in groups.items()
        if (rows := {name: row(name, label) for name, label in labels.items() if name in means[0]})
    }
