import csv

import numpy as np
import pytest

from afcjax.report import write_forces


def rows_of(report, tmp_path):
    write_forces(report, tmp_path / "forces.csv")
    with (tmp_path / "forces.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_one_row_per_case_and_step_with_exact_values(make_report, tmp_path):
    report = make_report(n_jets=2)
    header, *rows = rows_of(report, tmp_path)
    assert ",".join(header) == "airfoil,case,time,cl,cd,jet_cl,jet_cd,reward,jet_1,jet_2,cm,power"
    assert [row[1] for row in rows] == ["Uncontrolled"] * 8 + ["Best constant"] * 8 + ["Controlled"] * 8
    assert rows[0][2] == "0.1"
    case = report.controlled
    forces = [case.histories[name] for name in header[3:7]]
    others = [case.histories[name] for name in header[10:]]
    expected = np.column_stack([case.time, *forces, case.rewards, case.actions, *others]).astype(np.float32)
    np.testing.assert_array_equal(np.array([row[2:] for row in rows[-8:]], dtype=np.float32), expected)


def test_a_problem_without_jets_has_its_own_columns(make_report, tmp_path):
    report = make_report(n_jets=1, every={"histories": {"y": np.ones(8), "=x": np.ones(8)}}, has_jets=False)
    assert rows_of(report, tmp_path)[0] == ["problem", "case", "time", "reward", "action_1", "'=x", "y"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "\n=1", "  =1+1"])
def test_formulas_are_disarmed(make_report, tmp_path, text):
    row = rows_of(make_report(title=text, uncontrolled={"label": text}), tmp_path)[1]
    assert row[:2] == [f"'{text}"] * 2


@pytest.mark.parametrize("title", ['Göttingen 187, "thin"', "two\nlines", "0012", "a;=1+1", ""])
def test_other_titles_are_quoted_and_survive(make_report, tmp_path, title):
    assert {row[0] for row in rows_of(make_report(title=title), tmp_path)[1:]} == {title}
    assert (tmp_path / "forces.csv").read_bytes().splitlines()[1].startswith(b'"')


def test_undecodable_bytes_in_a_title_are_replaced(make_report, tmp_path):
    assert rows_of(make_report(title="wing \udcff"), tmp_path)[1][0] == "wing ?"
