import numpy as np
import pytest

from afcjax.report.comparison import Score, force_rows, judge, number, percent_change, return_gain


def scoring(*returns):
    return {"returns": np.array(returns, dtype=float)}


@pytest.mark.parametrize(
    ("returns", "headline"),
    [
        ((199, 201), "raises the return by 100% and beats the best constant action"),
        ((119, 121), "raises the return by 20%, but falls short of the best constant action"),
        ((140, 170), "raises the return by 55%, but does not clearly beat the best constant action"),
        ((90, 112), "does not clearly change the return and falls short of the best constant action"),
        ((49, 51), "does worse than no control and falls short of the best constant action"),
        ((300, np.nan, 301), "diverged from 1 of 3 start phases"),
        ((np.nan, np.inf), "diverged from every start phase"),
    ],
)
def test_only_a_clear_win_over_both_baselines_is_a_success(make_report, returns, headline):
    verdict = judge(make_report(controlled=scoring(*returns)))
    assert verdict.headline.endswith(headline)
    assert verdict.is_success == (returns == (199, 201))


@pytest.mark.parametrize("role", ["uncontrolled", "constant"])
def test_a_diverged_baseline_is_not_beaten(make_report, role):
    verdict = judge(make_report(**{role: scoring(np.nan)}))
    assert "diverged" in verdict.headline
    assert not verdict.is_success


def test_a_single_start_is_disclosed(make_report):
    assert "one start phase" in judge(make_report(controlled=scoring(200))).detail


@pytest.mark.parametrize(
    ("baseline", "gain"),
    [
        ((10, 10), ("+10.0", "+100%")),
        ((0, 0), ("+20.0", "")),
        ((0.1, 0.1), ("+19.9", "")),
        ((-10, -10), ("+30.0", "")),
        ((-5, 25), ("+10.0", "")),
    ],
)
def test_a_percentage_needs_a_clearly_positive_baseline(baseline, gain):
    assert return_gain(Score(np.array([20.0]), 0), Score(np.array(baseline, dtype=float), 0), decimals=1) == gain


def test_numbers():
    assert [number(value, 2, signed=True) for value in (1, -1, -0.001, np.nan)] == ["+1.00", "−1.00", "0.00", "–"]
    assert percent_change(0.95, 1.0) == "−5.0%"


def test_net_force_adds_the_jets_to_the_surface(make_report):
    surface, jets, net = ([row.cells[2][0] for row in rows] for rows in force_rows(make_report()).values())
    assert (surface, jets, net) == (["2.000", "0.500", "4.00"], ["−0.100", "0.020"], ["1.900", "0.520", "3.65"])


def test_no_ratio_without_drag(make_report):
    assert force_rows(make_report(controlled={"cd": 0.0}))["Surface stress"][2].cells[2] == ("–", "")
