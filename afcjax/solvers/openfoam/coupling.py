"""How a case is driven and read. A case's folder holds this beside OpenFOAM's own files."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

_FILE = "coupling.json"
FORCE_COLUMNS = 6
VORTICITY = {"type": "vorticity", "libs": "(fieldFunctionObjects)", "writeControl": "none", "log": False}
"""The function object that works out that field, which no solver holds."""
_LONGEST_PATTERN = 250
"""OpenFOAM names a folder after each pattern of patches, and a file's name is limited to 255 bytes."""


@dataclass(frozen=True, eq=False)
class Coupling:
    """A reading is the mean over an action of the force, the moment, and then each field at each probe."""

    solver: str
    time_step: float
    steps: int
    """Solver steps an action."""
    patches: dict[str, int]
    """Those that are actuated, with their numbers of faces."""
    velocities: Float[np.ndarray, "actuators faces 3"]
    """What a command of one to each actuator adds to the faces of those patches, in the order of an exchange."""
    probes: list[list[float]]
    fields: list[str]
    forces: list[str]
    """The patches that the force and the moment are taken over; both are zero if there are none."""
    density: float = 1.0
    ranks: int = 1
    force_limit: float = np.inf
    """A force beyond it means that the flow has diverged."""
    rest: Float[np.ndarray, "faces 3"] | float = 0.0
    """The faces' velocities at a command of zero."""
    offsets: Float[np.ndarray, " readings"] | float = 0.0
    """Subtracted from an action's readings, so that single precision is spent on what varies."""
    sampled: Sequence[int] = ()
    """The readings that are taken at an action's end instead."""

    def save(self, case: Path) -> None:
        (case / _FILE).write_text(json.dumps(dataclasses.asdict(self), default=np.ndarray.tolist), encoding="utf-8")

    @classmethod
    def of(cls, case: Path) -> "Coupling":
        fields = json.loads((case / _FILE).read_bytes())
        return cls(**fields | {name: np.array(fields[name]) for name in ("velocities", "rest", "offsets")})

    @property
    def groups(self) -> dict[str, int]:
        """Patterns that share out the actuated patches in turn, with their numbers of faces.

        An exchange takes the groups in this order, and the patches within each in the mesh's.
        """
        groups: dict[str, int] = {}
        pattern = ""
        for name, faces in self.patches.items():
            literal = name.replace(".", "[.]").replace("+", "[+]")
            if len(literal) > _LONGEST_PATTERN:
                raise ValueError(f"the name of the actuator {name!r} is too long for OpenFOAM to exchange its data")
            if pattern and len(joined := f"{pattern}|{literal}") <= _LONGEST_PATTERN:
                groups[joined] = groups.pop(pattern) + faces
                pattern = joined
            else:
                groups[literal] = faces
                pattern = literal
        return {f"({pattern})": faces for pattern, faces in groups.items()}

    def readers(self) -> dict[str, Any]:
        """The function objects that write the readings."""
        from afcjax.solvers.openfoam.dictionaries import listed

        forces = {"type": "forces", "libs": "(forces)", "patches": listed(self.forces), "CofR": "(0 0 0)", "log": False}
        probes = {"type": "probes", "libs": "(sampling)", "fields": listed(self.fields)}
        readers: dict[str, Any] = {"vorticity": VORTICITY} if "vorticity" in self.fields else {}
        readers["probes"] = probes | {"probeLocations": listed(map(listed, self.probes))}
        return readers | ({"forces": forces | {"rho": "rhoInf", "rhoInf": self.density}} if self.forces else {})

    def exchange(self, recorded: Sequence[str] = ()) -> dict[str, Any]:
        """The function object that waits after each solver step for the next one's velocities.

        Args:
            recorded: Other patterns of patches, whose velocities it writes.
        """
        from afcjax.solvers.openfoam.dictionaries import in_order

        # The solver deletes FIELD.out for each field that it reads, so the one that it writes must be another.
        groups = {
            f'"{pattern}"': {"readFields": "(U)", "writeFields": "()" if number else "(p)"}
            for number, pattern in enumerate(self.groups)
        }
        groups |= {f'"{pattern}"': {"readFields": "()", "writeFields": "(U)"} for pattern in recorded}
        return {
            "type": "externalCoupled",
            "libs": "(fieldFunctionObjects)",
            "commsDir": '"<case>/comms"',
            "initByExternal": False,
            "calcFrequency": 1,
            "log": False,
            "regions": {"region0": in_order(groups)},
        }
