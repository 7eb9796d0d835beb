"""The native flow solvers, as pure functions of arrays."""

from afcjax.solvers.conformal import Case, Compressible, Fields, Gas, Grid, Incompressible, Jets, Loads, Mesh
from afcjax.solvers.statistics import force_statistics

__all__ = ["Case", "Compressible", "Fields", "Gas", "Grid", "Incompressible", "Jets", "Loads", "Mesh", "force_statistics",]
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
