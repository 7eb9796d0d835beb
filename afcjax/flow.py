"""The native flow solvers, as pure functions of arrays."""

from afcjax.solvers.conformal import Case, Compressible, Gas, Grid, Incompressible, Jets, Loads, Mesh
from afcjax.solvers.protocol import Fields
from afcjax.solvers.statistics import force_statistics

__all__ = [
    "Case",
    "Compressible",
    "Fields",
    "Gas",
    "Grid",
    "Incompressible",
    "Jets",
    "Loads",
    "Mesh",
    "force_statistics",
]
