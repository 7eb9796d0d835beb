"""A section in pimpleFoam, or with a Mach number in rhoPimpleFoam, as a `Solver`."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex

from afcjax import geometry
from afcjax.solvers import body
from afcjax.solvers.body import Instruments, Openings, Sites
from afcjax.solvers.conformal import Gas, Mesh
from afcjax.solvers.conformal.solver import ConformalSolver, gas_of
from afcjax.solvers.openfoam import airfoil_case
from afcjax.solvers.openfoam.callbacks import Bridge, Handle
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS
from afcjax.solvers.openfoam.development import Development
from afcjax.solvers.openfoam.installation import Settings
from afcjax.solvers.openfoam.polymesh import Layout
from afcjax.solvers.protocol import Inputs, Outputs, Requirements, Solver, Starts
from afcjax.solvers.surface import arc_length

RESOLUTIONS = {
    "coarse": (Layout(80, 32, 0.01), 0.025),
    "standard": (Layout(208, 80, 0.0035), 0.0125),
    "fine": (Layout(336, 126, 0.002), 0.005),
}
"""The mesh, and the longest time step."""
SLOW_GAS_RESOLUTIONS = {
    "coarse": (Layout(80, 44, 0.015, 8.0), 0.11),
    "standard": (Layout(128, 86, 0.01, 8.0), 0.11),
    "fine": (Layout(224, 144, 0.006, 8.0), 0.055),
}
"""For a gas up to Re 200, whose shedding depends on the wake several chords downstream."""
STARTS = 8


class FoamMesh(Mesh):
    """Its `wall` is the centres of OpenFOAM's wall faces, where the pressure is known."""

    points: Complex[Array, "rays rings"]


class SectionCase(NamedTuple):
    points: Complex[Array, "rays rings"]
    outflows: Array
    instruments: Instruments
    alpha: Array
    reynolds: Array
    gas: Gas | None


@final
@dataclass(frozen=True, kw_only=True)
class SectionSolver(Solver):
    """It takes the settings, and the ranges of them, that the `native` solver of the same problem does."""

    native: ConformalSolver
    layout: Layout
    solver_steps: int
    """In an interval."""
    development_time: float
    bridge: Bridge

    reported = body.REPORTED
    averaged = body.AVERAGED
    writes_cases = True

    @classmethod
    def like(
        cls,
        native: ConformalSolver,
        top_speed: float,
        probes: int,
        development_time: float | None = None,
        **limits: Any,
    ) -> "SectionSolver":
        """For jets up to this speed and so many probes in the flow. `limits` go to `Settings.of`."""
        is_slow_gas = native.is_compressible and native.band.high <= 200
        layout, time_step = (SLOW_GAS_RESOLUTIONS if is_slow_gas else RESOLUTIONS)[native.resolution]
        if development_time is None:
            development_time = 90.0 if is_slow_gas else 36.0
        if not 0 < development_time <= 1000:
            raise ValueError("development_time must lie between 0 and 1000")
        rounds = math.ceil(development_time / (native.start_spacing * native.interval) - 1e-9)
        plan = Development(rounds, native.start_spacing, min(STARTS * (1 + is_slow_gas), rounds))
        # With probes in the field, the velocity's three components are read wherever the pressure is.
        readings = FORCE_COLUMNS + (layout.rays + probes) * (4 if probes else 1)
        return cls(
            native=native,
            layout=layout,
            solver_steps=math.ceil(top_speed * native.interval / time_step - 1e-9),
            development_time=development_time,
            bridge=Bridge(Settings.of(**limits), readings, plan),
        )

    @property
    def interval(self) -> float:  # type: ignore[override]
        return self.native.interval

    def settings(self, given: Mapping[str, Any]) -> dict[str, Any]:
        fields = self.native.settings(given)
        mapping = geometry.conformal_map(geometry.load(given["airfoil"]))
        points = jnp.asarray(self.layout.points(mapping))
        faces = (points[:, 0] + jnp.roll(points[:, 0], -1)) / 2
        return fields | {"mesh": FoamMesh(**vars(fields["mesh"].replace(wall=faces)), points=points)}

    def requirements(self, params: Any, gains: Array) -> Requirements:
        return self.native.requirements(params, gains)

    def stamp(self, params: Any) -> list[Array]:
        return self.native.stamp(params)

    def case(self, params: Any, actuators: Openings, sensors: Sites) -> SectionCase:
        corners = params.mesh.points[:, 0]
        flow_before = actuators.on(corners).flow_before(arc_length(corners))
        # The last face closes the wall at the trailing edge, where no jet is.
        outflows = jnp.diff(flow_before, append=flow_before[:, -1:])
        instruments = Instruments.of(params.mesh.wall, params.alpha, actuators, sensors)
        return SectionCase(params.mesh.points, outflows, instruments, params.alpha, params.reynolds, gas_of(params))

    def _outputs(self, case: SectionCase, inputs: Inputs, readings: Array) -> Outputs:
        force = 2 * case.instruments.to_stream_axes * (readings[0] + 1j * readings[1])
        rays = self.layout.rays
        places = rays + len(case.instruments.points)
        pressure = 2 * readings[FORCE_COLUMNS:][:places]
        u, v, _ = readings[FORCE_COLUMNS + places :].reshape(-1, 3)[rays:].T
        loads = {"cl": force.imag, "cd": force.real, "wall_pressure": pressure[:rays]}
        loads |= {"cm": 0 * force.real, "wall_shear": 0 * pressure[:rays]}  # TEMP
        return case.instruments.outputs(loads, inputs) | {"probe_pressure": pressure[rays:], "probe_u": u, "probe_v": v}

    def develop(self, case: SectionCase, skip: Array) -> Starts:
        write_case = partial(
            airfoil_case.write_case,
            force_limit=body.FORCE_LIMIT,
            time_step=self.interval / self.solver_steps,
            steps=self.solver_steps,
        )
        places = case.points, case.outflows, case.instruments.points
        handles, readings = self.bridge.develop(write_case, skip, *places, case.alpha, case.reynolds, *(case.gas or ()))
        still = jnp.zeros(len(case.outflows))
        history = jax.vmap(partial(self._outputs, case, Inputs(still, still, skip, jnp.zeros((), int))))(readings)
        plan = self.bridge.plan
        recent = jax.tree.map(lambda leaf: leaf[-4 * plan.starts * plan.spacing :], history)
        return Starts(handles, jax.tree.map(self.bridge.at_starts, history), body.settled_means(recent))

    def advance(self, case: SectionCase, state: Handle, inputs: Inputs, time: Array) -> tuple[Handle, Outputs]:
        handle, readings = self.bridge.advance(state, inputs.end, inputs.skip, inputs.left)
        return handle, self._outputs(case, inputs, readings)

    def sample(self, case: SectionCase, state: Handle, last: Outputs) -> Outputs:
        return {name: value for name, value in last.items() if name.startswith("probe_")}

    def in_words(self, params: Any) -> dict[str, str]:
        grid = f"OpenFOAM's {self.native.resolution} mesh"
        return self.native.in_words(params) | {"Grid": grid, "Time step": f"{self.interval / self.solver_steps:.3g}"}

    def export(self, state: Handle, folder: str | os.PathLike[str], every: int, frames: int) -> None:
        self.bridge.export(state, folder, every * self.solver_steps, frames)
