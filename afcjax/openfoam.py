"""Finding OpenFOAM, and running its programs on a case."""

from afcjax.solvers.openfoam.installation import Installation, Settings, find, run

__all__ = ["Installation", "Settings", "find", "run"]
