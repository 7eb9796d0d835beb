"""How a case is driven and read. A case's folder holds this beside OpenFOAM's own files."""

import dataclasses
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

_FILE = "coupling.json"
FORCE_COLUMNS = 6


@dataclass(frozen=True, eq=False)
class Coupling:
    """A reading is the mean over an action of the force, the moment, and then each field at each probe."""

    solver: str
    time_step: float
    steps: int
    """Solver steps an action."""
    patches: list[str]
    """Those that are actuated."""
    velocities: Float[np.ndarray, "actuators faces 3"]
    """What a command of one to each actuator gives the faces of those patches, in the mesh's order."""
    probes: list[list[float]]
    fields: list[str]
    forces: list[str]
    """The patches that the force and the moment are taken over; both are zero if there are none."""
    density: float = 1.0
    ranks: int = 1
    force_limit: float = np.inf
    """A force beyond it means that the flow has diverged."""

    def save(self, case: Path) -> None:
        (case / _FILE).write_text(json.dumps(dataclasses.asdict(self), default=np.ndarray.tolist), encoding="utf-8")

    @classmethod
    def of(cls, case: Path) -> "Coupling":
        fields = json.loads((case / _FILE).read_bytes())
        return cls(**fields | {"velocities": np.array(fields["velocities"])})

    @property
    def group(self) -> str:
        """A pattern for the actuated patches. OpenFOAM names the folder that it exchanges their data in after it."""
        return f"({'|'.join(name.replace('.', '[.]').replace('+', '[+]') for name in self.patches)})"

    def readers(self) -> dict[str, Any]:
        """The function objects that write the readings."""
        from afcjax.openfoam.dictionaries import listed

        forces = {"type": "forces", "libs": "(forces)", "patches": listed(self.forces), "CofR": "(0 0 0)", "log": False}
        probes = {"type": "probes", "libs": "(sampling)", "fields": listed(self.fields)}
        readers = {"probes": probes | {"probeLocations": listed(map(listed, self.probes))}}
        return readers | ({"forces": forces | {"rho": "rhoInf", "rhoInf": self.density}} if self.forces else {})

    def exchange(self) -> dict[str, Any]:
        """The function object that waits after each solver step for the next one's velocities."""
        # The solver deletes FIELD.out for each field that it reads, so the one that it writes must be another.
        group = {f'"{self.group}"': {"readFields": "(U)", "writeFields": "(p)"}}
        return {
            "type": "externalCoupled",
            "libs": "(fieldFunctionObjects)",
            "commsDir": '"<case>/comms"',
            "initByExternal": False,
            "calcFrequency": 1,
            "log": False,
            "regions": {"region0": group},
        }
