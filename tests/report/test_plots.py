import numpy as np
import pytest
from matplotlib.figure import Figure

from afcjax.report import (
    Curve,
    plot_history,
    plot_jets,
    plot_learning_curve,
    plot_surface_pressure,
    plot_vorticity,
)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def labelled(ax):
    return {line.get_label(): line for line in ax.lines}


def test_diverged_episodes_are_flagged_and_enter_no_mean(ax):
    returns = np.full(100, 7.0)
    returns[[10, 60]] = np.nan, -np.inf
    lines = labelled(plot_learning_curve(ax, returns, [Curve("Baseline", np.array([1.0, np.nan, 3.0]))]))
    assert list(lines["Diverged (2)"].get_xdata()) == [11, 61]
    np.testing.assert_allclose(lines["Mean of last 5"].get_ydata(), 7.0)
    assert list(lines["Baseline"].get_ydata()) == [2.0, 2.0]


def test_labels_are_plain_text(ax):
    label = r"_$\nonsense{$"
    plot_history(ax, np.arange(3.0), [Curve(label, np.ones(3))], "Cl").figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [label]


def test_each_curve_may_have_its_own_times(ax):
    plot_history(ax, [np.arange(2.0), np.arange(3.0)], [Curve("a", np.ones(2)), Curve("b", np.ones(3))], "Cl")
    assert [len(line.get_xdata()) for line in ax.lines] == [2, 3]


def test_jets_get_a_lane_each_with_blowing_up(ax):
    plot_jets(ax, np.arange(2.0), [Curve("a", np.array([[1.0, -1.0]] * 2))], np.array([0.25, 0.75]))
    assert [label.get_text() for label in ax.get_yticklabels()] == ["0.25", "0.75"]
    np.testing.assert_allclose([line.get_ydata()[0] for line in ax.lines] - ax.get_yticks(), [1, -1])


def test_pressure_has_suction_up_and_a_dotted_lower_surface(ax, nodes):
    lines = labelled(plot_surface_pressure(ax, nodes[0], [Curve("a", -nodes[0].imag)], [0.25], [0.1, 0.9]))
    upper, lower = ax.lines[:2]
    assert ax.yaxis_inverted()
    assert (upper.get_ydata()[1:] < 0).all() and (lower.get_ydata()[1:] > 0).all()
    assert lower.get_linestyle() == ":"
    assert (list(lines["Jets"].get_xdata()), list(lines["Probes"].get_xdata())) == ([0.25], [0.1, 0.9])


def test_the_airfoil_is_nose_up_in_a_level_wind(ax, nodes):
    plot_vorticity(ax, nodes, np.full(nodes.shape, 4.0), alpha=30.0)
    outline = ax.patches[0].get_xy()
    np.testing.assert_allclose(outline[0], [np.cos(np.pi / 6), -0.5], atol=0.02)
    assert ax.collections[-1].get_clim() == (-4.0, 4.0)
