"""The native flow solvers: grids, jets, probes and forces. They know nothing of rewards."""

from afcjax.flow.case import Case, Gas
from afcjax.flow.compressible import Compressible
from afcjax.flow.grid import Grid
from afcjax.flow.incompressible import Incompressible
from afcjax.flow.mesh import Mesh
from afcjax.flow.probes import Probes
from afcjax.flow.solver import Fields, Loads, Solver
from afcjax.flow.statistics import ForceStatistics, force_statistics
from afcjax.flow.surface import Jets

__all__ = [
    "Case",
    "Compressible",
    "Fields",
    "ForceStatistics",
    "Gas",
    "Grid",
    "Incompressible",
    "Jets",
    "Loads",
    "Mesh",
    "Probes",
    "Solver",
    "force_statistics",
]
