from types import SimpleNamespace

import numpy as np
import pytest

from afcjax.report.comparison import gain, judge, mean_rows, number, percent_change, without_feedback


def scoring(*returns):
    return {"returns": np.array(returns, dtype=float)}


@pytest.mark.parametrize(
    ("returns", "headline"),
    [
        ((198, 200, 202), "raises the return by 100% and beats the best constant action"),
        ((119, 120, 121), "raises the return by 20%, but falls short of the best constant action"),
        ((145, 155, 165), "raises the return by 55%, but does not clearly beat the best constant action"),
        ((90, 101, 112), "does not clearly change the return and falls short of the best constant action"),
        ((49, 50, 51), "does worse than no control and falls short of the best constant action"),
        ((300, np.nan, 301), "diverged from 1 of 3 start phases"),
        ((np.nan, np.nan, np.nan), "diverged from every start phase"),
    ],
)
def test_only_a_clear_win_over_both_baselines_is_a_success(make_report, returns, headline):
    verdict = judge(make_report(controlled=scoring(*returns)))
    assert verdict.headline.endswith(headline)
    assert verdict.is_success == (returns == (198, 200, 202))


@pytest.mark.parametrize("role", ["uncontrolled", "constant"])
def test_a_diverged_baseline_is_not_beaten(make_report, role):
    verdict = judge(make_report(**{role: scoring(np.nan, 100, 100)}))
    assert "diverged" in verdict.headline
    assert not verdict.is_success


def test_a_single_start_is_disclosed(make_report):
    assert "one start phase" in judge(make_report(every=scoring(200))).detail


@pytest.mark.parametrize(
    ("baseline", "expected"),
    [
        ((10, 10), ("+10.0", "+100%")),
        ((0, 0), ("+20.0", "")),
        ((0.1, 0.1), ("+19.9", "")),
        ((-10, -10), ("+30.0", "")),
        ((-5, 25), ("+10.0", "")),
    ],
)
def test_a_percentage_needs_a_clearly_positive_baseline(make_score, baseline, expected):
    found = gain(make_score([20, 20]), make_score(baseline), "return", decimals=1)
    assert (found.difference, found.percent) == expected


def test_a_gain_is_judged_start_by_start(make_report):
    by_start = np.array([100, 150, 200])
    report = make_report(every=scoring(*by_start), controlled=scoring(109, 160, 211))
    assert judge(report).is_success
    assert gain(report.controlled.score, report.uncontrolled.score, "return", 2) == ("+10.00", "± 2.48", "+6.7%")


def test_numbers():
    assert [number(value, 2, signed=True) for value in (1, -1, -0.001, np.nan)] == ["+1.00", "−1.00", "0.00", "–"]
    assert percent_change(0.95, 1.0) == "−5.0%"


def test_means_are_grouped_and_an_environments_own_come_last(make_report):
    report = make_report(every={"means": {"nusselt": 4.5}})
    groups = mean_rows([case.score for case in report.cases.values()])
    surface, jets, net, energy, others = ([row.cells[2][0] for row in rows.values()] for rows in groups.values())
    assert surface == ["2.000", "0.500", "4.00", "−0.0500"]
    assert (jets, net) == (["−0.100", "0.0200"], ["1.900", "0.520", "3.65"])
    assert (energy, others) == (["0.0300", "0.0400"], ["4.500"])


def test_no_ratio_without_drag(make_score):
    assert mean_rows([make_score([1], cl=1.0, cd=0.0)])["Surface stress"]["cl/cd"].cells == [("–", "")]


@pytest.mark.parametrize(
    ("stored", "forced", "headline", "is_success"),
    [
        ("controlled", 180, "The controller raises the return by 100% and beats the best periodic forcing", True),
        ("controlled", 230, "by 100%, but falls short of the best periodic forcing", False),
        ("periodic", 230, "The best periodic forcing raises the return by 130%, and feedback adds nothing", True),
        ("uncontrolled", 90, "Nothing that was tried clearly beats no control", False),
    ],
)
def test_the_headline_is_about_the_winner_and_the_better_open_loop(make_report, stored, forced, headline, is_success):
    periodic = make_report(constant=scoring(forced - 1, forced, forced + 1)).constant
    verdict = judge(make_report(periodic=periodic, stored=stored))
    assert verdict.headline.endswith(headline) and verdict.is_success == is_success


def test_feedback_gets_no_credit_for_what_it_gains_with_frozen_sensors(make_report, make_score):
    blind = SimpleNamespace(score=make_score([189, 190, 191]))
    assert [without_feedback(make_report(checks=checks)).mean for checks in ({}, {"blind": blind})] == [150, 190]
