"""Whole jobs. Each command of the command line is one of these calls."""

from afcjax.core.scores import Score
from afcjax.workflows.controlling import ControlResult, control
from afcjax.workflows.distilling import collect, distill
from afcjax.workflows.evaluating import Trial, evaluate
from afcjax.workflows.exporting import export
from afcjax.workflows.optimizing import Design, optimize
from afcjax.workflows.recipes import rebuild
from afcjax.workflows.replaying import Replay, replay
from afcjax.workflows.simulating import Simulation, simulate
from afcjax.workflows.studying import Study, study
from afcjax.workflows.training import Training, train

__all__ = [
    "ControlResult",
    "Design",
    "Replay",
    "Score",
    "Simulation",
    "Study",
    "Training",
    "Trial",
    "collect",
    "control",
    "distill",
    "evaluate",
    "export",
    "optimize",
    "rebuild",
    "replay",
    "simulate",
    "study",
    "train",
]
