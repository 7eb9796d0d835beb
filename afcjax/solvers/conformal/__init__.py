"""The native flow solvers: grids, jets, probes and forces. They know nothing of rewards."""

from afcjax.solvers.conformal.case import Case, Gas
from afcjax.solvers.conformal.compressible import Compressible
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import Incompressible
from afcjax.solvers.conformal.jets import Jets
from afcjax.solvers.conformal.mesh import Mesh
from afcjax.solvers.conformal.probes import Probes
from afcjax.solvers.conformal.scheme import Fields, Loads, Scheme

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
    "Probes",
    "Scheme",
]
