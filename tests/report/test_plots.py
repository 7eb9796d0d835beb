import numpy as np
import pytest
from matplotlib.figure import Figure
from optional import imported

from afcjax.report import (
    Curve,
    plot_history,
    plot_jets,
    plot_learning_curve,
    plot_snapshot,
    plot_surface_pressure,
    plot_vorticity,
    write_snapshot,
)
from afcjax.report.field import streamfunction
from afcjax.report.wall import surface_places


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


def test_the_airfoil_is_nose_up_in_a_level_free_stream(ax, nodes):
    plot_vorticity(ax, nodes, np.full(nodes.shape, 4.0), alpha=30.0)
    outline = ax.patches[0].get_xy()
    np.testing.assert_allclose(outline[0], [np.cos(np.pi / 6), -0.5], atol=0.02)
    assert ax.collections[-1].get_clim() == (-4.0, 4.0)


def test_places_on_the_wall_do_not_depend_on_the_angle_of_attack(make_report, nodes):
    layout = make_report().layout
    places, lower = surface_places(layout.outlines[0], np.append(layout.actuators, layout.sensors))
    np.testing.assert_allclose(places, [*nodes[0, [0, 1, 18, 4]].real, np.nan], atol=0.005)
    assert list(lower[:4]) == [False, False, True, False]


def test_the_view_holds_every_body_and_sensor_but_stays_in_the_domain(ax, two_bodies):
    plot_snapshot(ax, two_bodies)
    assert len(ax.patches) == 2
    assert ax.get_xlim()[0] < -0.5 and 9 < ax.get_xlim()[1] < 12
    np.testing.assert_allclose(ax.get_ylim(), [-2, 2], atol=0.02)


def test_without_bodies_the_view_is_the_domain(ax, two_bodies):
    plot_snapshot(ax, two_bodies._replace(outlines=()))
    np.testing.assert_allclose(ax.get_xlim(), [-3, 15], atol=0.1)


def test_a_field_of_one_sign_spans_the_colours_and_an_unknown_one_is_refused(ax, two_bodies):
    density = 1 + two_bodies.fields["u"] / 10
    plot_snapshot(ax, two_bodies._replace(fields={"density": density}), "density")
    assert ax.collections[-1].get_clim() == (density.min(), density.max())
    with pytest.raises(ValueError, match="field must be one of u, v, vorticity"):
        plot_snapshot(ax, two_bodies, "pressure")


def test_the_streamfunction_on_unordered_cells(two_bodies):
    exact = -(two_bodies.points**2).real / 2
    anchor = abs(two_bodies.points - 0.5).argmin()
    np.testing.assert_allclose(streamfunction(two_bodies), exact - exact[anchor], atol=1e-6)


@pytest.mark.slow
def test_a_snapshot_for_paraview(two_bodies, tmp_path):
    vtk = imported("vtk")

    def read(snapshot, path):
        write_snapshot(snapshot, path)
        reader = vtk.vtkUnstructuredGridReader()
        reader.SetFileName(str(path))
        reader.Update()
        return reader.GetOutput()

    grid = read(two_bodies._replace(fields=two_bodies.fields | {"my field": np.ones(600)}), tmp_path / "flow.vtk")
    count = len(two_bodies.cells)
    assert [grid.GetCellType(cell) for cell in (0, count)] == [vtk.VTK_TRIANGLE, vtk.VTK_POLY_LINE]
    assert [grid.GetCell(7).GetPointId(corner) for corner in range(3)] == list(two_bodies.cells[7])
    x, y, _ = grid.GetPoint(5)
    assert grid.GetPointData().GetVectors().GetTuple(5) == (y, x, 0)
    assert grid.GetPointData().GetArray("my field").GetValue(5) == 1
    assert grid.GetCell(count + 1).GetBounds()[:2] == (1.5, 2.5)
    assert read(two_bodies._replace(points=(), cells=(), fields={}), tmp_path / "bodies.vtk").GetNumberOfCells() == 2
