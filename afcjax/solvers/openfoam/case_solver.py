"""A user's own OpenFOAM case as a `Solver`."""

import os
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Any, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.snapshot import Snapshot
from afcjax.solvers.openfoam.callbacks import Bridge, Handle
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS
from afcjax.solvers.openfoam.user_case import Adopted
from afcjax.solvers.protocol import Inputs, Outputs, Requirements, Solver, Starts


@final
@dataclass(frozen=True, kw_only=True)
class CaseSolver(Solver):
    """Its outputs are `force`, `moment`, and the bridge's `row` of readings, of which `probed` is the fields' part."""

    digest: bytes
    adopted: Adopted = field(compare=False, repr=False)
    bridge: Bridge

    reported = MappingProxyType({"force": "force", "moment": "moment", "actuators": "actuators"})
    writes_cases = True

    @property
    def interval(self) -> float:  # type: ignore[override]
        return self.adopted.coupling.steps * self.adopted.coupling.time_step

    @property
    def references(self) -> Mapping[str, float]:
        return self.adopted.references

    def interface(self) -> dict[str, Any]:
        return {"probes": self.adopted.coupling.probes}

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def requirements(self, params: Any, gains: Array) -> Requirements:
        return {}

    def stamp(self, params: Any) -> list[Array]:
        return [jnp.asarray(np.frombuffer(self.digest, np.uint8), float)]

    def case(self, params: Any, actuators: None, sensors: Any) -> None:
        return None

    def named(self, row: Float[Array, " readings"]) -> dict[str, Any]:
        """`force`, `moment`, and `probes` by field, in the case's own units with the references added back."""
        coupling = self.adopted.coupling
        widths = self.adopted.widths
        # A copy, since JAX remembers an array's precision, and this runs in two.
        row = row + np.copy(coupling.offsets)
        force, moment, *fields = jnp.split(row, np.cumsum([3, 3, *(len(coupling.probes) * np.array(widths))])[:-1])
        probes = [
            values.reshape(-1, width) if width > 1 else values for values, width in zip(fields, widths, strict=True)
        ]
        return {"force": force, "moment": moment, "probes": dict(zip(coupling.fields, probes, strict=True))}

    def _outputs(self, row: Array) -> Outputs:
        named = self.named(row)
        loads = {"force": named["force"], "moment": named["moment"]}
        return loads | {"row": row, "probed": row[FORCE_COLUMNS:], "valid": jnp.isfinite(row).all()}

    def develop(self, case: None, skip: Array) -> Starts:
        def write_case(folder: Path) -> None:
            shutil.copytree(self.adopted.case, folder, dirs_exist_ok=True, copy_function=os.link)

        handles, rows = self.bridge.develop(write_case, skip)
        return Starts(handles, jax.vmap(self._outputs)(self.bridge.at_starts(rows)), {})

    def advance(self, case: None, state: Handle, inputs: Inputs, time: Array) -> tuple[Handle, Outputs]:
        handle, row = self.bridge.advance(state, inputs.end, inputs.skip, inputs.left)
        return handle, self._outputs(row)

    def snapshot(self, case: None, state: Handle) -> Snapshot | None:
        flow = self.bridge.snapshot(state)
        return flow and flow._replace(sensors=np.array([complex(x, y) for x, y, _ in self.adopted.coupling.probes]))

    def in_words(self, params: Any) -> dict[str, str]:
        return {"Flow": f"your case in {self.adopted.coupling.solver}"}

    def export(self, state: Handle, folder: str | os.PathLike[str], every: int, frames: int) -> None:
        self.bridge.export(state, folder, every * self.adopted.coupling.steps, frames)
