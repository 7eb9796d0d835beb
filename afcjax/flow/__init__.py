"""The native flow solver: grids, jets, probes and forces. It knows nothing of rewards."""

from afcjax.flow.fields import Fields, Probes, fields, velocity
from afcjax.flow.grid import Grid
from afcjax.flow.incompressible import Case, Flow, Solver
from afcjax.flow.loads import Loads, advance
from afcjax.flow.mesh import Mesh
from afcjax.flow.statistics import ForceStatistics, force_statistics
from afcjax.flow.surface import Jets

__all__ = [
    "Case",
    "Fields",
    "Flow",
    "ForceStatistics",
    "Grid",
    "Jets",
    "Loads",
    "Mesh",
    "Probes",
    "Solver",
    "advance",
    "fields",
    "force_statistics",
    "velocity",
]
