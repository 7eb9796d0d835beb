"""Plots, the HTML page and the CSV of a run, from plain NumPy values."""

from afcjax.report.control_page import write_page
from afcjax.report.curves import write_learning_curve, write_returns
from afcjax.report.design_page import DesignCase, DesignReport, write_design_page, write_samples
from afcjax.report.field import plot_cylinder, plot_field, plot_snapshot, plot_vorticity
from afcjax.report.forces import write_forces
from afcjax.report.gains import write_gains, write_task_returns
from afcjax.report.paraview import write_field_series, write_fields, write_snapshot, write_snapshot_series
from afcjax.report.plots import (
    plot_history,
    plot_jets,
    plot_learning_curve,
    plot_learning_curves,
    plot_mean_and_spread,
    plot_surface_pressure,
)
from afcjax.report.results import Case, ControlReport
from afcjax.report.study import StudyPart, StudyReport, Trials, write_study_table
from afcjax.report.study_page import write_study_page
from afcjax.report.style import CONSTANT, CONTROLLED, UNCONTROLLED, Curve, Pen
from afcjax.report.view import View

__all__ = [
    "CONSTANT",
    "CONTROLLED",
    "UNCONTROLLED",
    "Case",
    "ControlReport",
    "Curve",
    "DesignCase",
    "DesignReport",
    "Pen",
    "StudyPart",
    "StudyReport",
    "Trials",
    "View",
    "plot_cylinder",
    "plot_field",
    "plot_history",
    "plot_jets",
    "plot_learning_curve",
    "plot_learning_curves",
    "plot_mean_and_spread",
    "plot_snapshot",
    "plot_surface_pressure",
    "plot_vorticity",
    "write_design_page",
    "write_field_series",
    "write_fields",
    "write_forces",
    "write_gains",
    "write_learning_curve",
    "write_page",
    "write_returns",
    "write_samples",
    "write_snapshot",
    "write_snapshot_series",
    "write_study_page",
    "write_study_table",
    "write_task_returns",
]
