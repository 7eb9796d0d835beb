"""OpenFOAM as a pure function: meshes, cases, and solver processes that JAX steps by host callback."""

from afcjax.solvers.openfoam.installation import Installation, Settings, find, run

__all__ = ["Installation", "Settings", "find", "run"]
