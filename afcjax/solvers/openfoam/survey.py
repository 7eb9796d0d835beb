"""Running one time step of a user's case, to learn what only the solver can tell."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from afcjax.solvers.openfoam import folders
from afcjax.solvers.openfoam.coupling import Coupling
from afcjax.solvers.openfoam.installation import Settings, log_end
from afcjax.solvers.openfoam.output import face_areas, face_velocities, scalar_ranges
from afcjax.solvers.openfoam.process import Run, SolverFailure


class Survey(NamedTuple):
    """The patches are the actuated ones, in the order of an exchange."""

    areas: dict[str, Float[np.ndarray, "faces 3"]]
    """Of each patch's faces, pointing out of the fluid."""
    velocities: dict[str, Float[np.ndarray, "faces 3"]]
    """What the case itself gives those faces."""
    widths: tuple[int, ...]
    """How many numbers each field has at a probe."""
    ranges: dict[str, tuple[float, float]]
    """The least and greatest value, in the cells and on the boundary, of `p` and of each probed scalar field."""
    readings: Float[np.ndarray, " readings"]


def survey(case: Path, settings: Settings) -> Survey:
    """Take one time step with the case's coupling.

    Raises:
        ValueError: Naming the cause, if the case cannot be run or read as its coupling asks.
    """
    from afcjax.solvers.openfoam.dictionaries import listed

    coupling = Coupling.of(case)
    # A group cannot write a field that it reads, so each gets a twin that matches the same patches.
    twins = [f"({pattern})" for pattern in coupling.groups]
    fields = listed(sorted({"p", *coupling.fields}))
    extremes = {"type": "fieldMinMax", "libs": "(fieldFunctionObjects)", "fields": fields, "location": False}
    functions = {"extremes": extremes, "exchange": coupling.exchange(recorded=twins)}
    trial = Run(case, folders.times(case)[-1], settings, functions)
    try:
        readings = trial.start()
        if missing := trial.probes[0].missing_probes():
            raise ValueError(f"these probes lie outside the mesh: {', '.join(map(str, missing))}")
        if unknown := re.search(r"Cannot find any patch or group names matching (\S+)", trial.log()):
            raise ValueError(f"the mesh has no patch {unknown[1]}")
        records = [trial.exchanges[0].with_name(twin) for twin in twins]
        areas = {patch: faces for record in records for patch, faces in face_areas(record).items()}
        ends = np.cumsum([len(faces) for faces in areas.values()])
        velocities = np.split(np.vstack([face_velocities(record) for record in records]), ends[:-1])
        widths = tuple(table.width // len(coupling.probes) for table in trial.probes)
        return Survey(areas, dict(zip(areas, velocities, strict=True)), widths, scalar_ranges(trial.log()), readings)
    except SolverFailure as failure:
        raise ValueError(f"{coupling.solver} {failure}. Its log ends:\n{log_end(trial.log())}") from None
    finally:
        trial.close()
