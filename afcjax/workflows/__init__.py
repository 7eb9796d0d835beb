"""Whole jobs. Each command of the command line is one of these calls."""

from afcjax.workflows.controlling import ControlResult, Score, control
from afcjax.workflows.distilling import collect, distill
from afcjax.workflows.simulating import Simulation, simulate
from afcjax.workflows.training import Training, train

__all__ = ["ControlResult", "Score", "Simulation", "Training", "collect", "control", "distill", "simulate", "train"]
