"""Whole jobs. Each command of the command line is one of these calls."""

from afcjax.workflows.controlling import ControlResult, Score, control
from afcjax.workflows.distilling import collect, distill
from afcjax.workflows.simulating import Simulation, simulate

__all__ = ["ControlResult", "Score", "Simulation", "collect", "control", "distill", "simulate"]
