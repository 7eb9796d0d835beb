"""A section in pimpleFoam, or with a Mach number in rhoPimpleFoam, as a `Solver`."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from afcjax import geometry
from afcjax.snapshot import Snapshot
from afcjax.solvers import body
from afcjax.solvers.body import Instruments, Openings, Sites
from afcjax.solvers.conformal import Gas, Mesh
from afcjax.solvers.conformal.solver import ConformalSolver, gas_of
from afcjax.solvers.openfoam import airfoil_case, slots
from afcjax.solvers.openfoam.callbacks import Bridge, Handle
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS
from afcjax.solvers.openfoam.development import Development
from afcjax.solvers.openfoam.installation import Settings
from afcjax.solvers.openfoam.polymesh import Layout
from afcjax.solvers.protocol import Inputs, Outputs, Requirements, Solver, Starts

RESOLUTIONS = {
    "coarse": (Layout(80, 32, 0.01), 0.025),
    "standard": (Layout(208, 80, 0.0035), 0.0125),
    "fine": (Layout(336, 126, 0.002), 0.005),
}
"""The mesh, and the longest time step."""
VISCOUS_COMPRESSIBLE_RESOLUTIONS = {
    "coarse": (Layout(80, 44, 0.015, 8.0), 0.11),
    "standard": (Layout(128, 86, 0.01, 8.0), 0.11),
    "fine": (Layout(224, 144, 0.006, 8.0), 0.055),
}
"""For compressible flow up to Re 200, whose shedding depends on the wake several chords downstream."""
STARTS = 8
_FLATTEST = 1.25
"""Crowding makes no wall cell shorter than this multiple of its height, which the time step was chosen for."""


class FoamMesh(Mesh):
    """Its `wall` is the centres of the faces between its `points`."""

    points: Complex[Array, "rays rings"]


class SectionCase(NamedTuple):
    points: Complex[Array, "rays rings"]
    """With the rays crowded at the slots."""
    face_indices: Float[Array, " rays"]
    """Where the faces between those rays lie among the task's own, at which wall values are given."""
    blowing: Complex[Array, "jets rays"]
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
        has_long_wake = native.is_compressible and native.band.high <= 200
        layout, time_step = (VISCOUS_COMPRESSIBLE_RESOLUTIONS if has_long_wake else RESOLUTIONS)[native.resolution]
        if development_time is None:
            development_time = 90.0 if has_long_wake else 36.0
        if not 0 < development_time <= 1000:
            raise ValueError("development_time must lie between 0 and 1000")
        rounds = math.ceil(development_time / (native.start_spacing * native.interval) - 1e-9)
        plan = Development(rounds, native.start_spacing, min(STARTS * (1 + has_long_wake), rounds))
        readings = FORCE_COLUMNS + (layout.rays + probes) * sum(airfoil_case.probed_fields(probes).values())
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
        indices = slots.crowded(corners, actuators.on(corners), _FLATTEST * self.layout.first_height)
        points = slots.rays_at(params.mesh.points, indices)
        return SectionCase(
            points=points,
            face_indices=(indices + jnp.append(indices[1:], len(indices)) - 1) / 2,
            blowing=slots.face_velocities(points[:, 0], actuators.on(points[:, 0])),
            instruments=Instruments.of(params.mesh.wall, params.alpha, actuators, sensors),
            alpha=params.alpha,
            reynolds=params.reynolds,
            gas=gas_of(params),
        )

    def _wall_shear(self, case: SectionCase, inputs: Inputs, velocity: Complex[Array, " rays"]) -> Array:
        """From the velocity in the cell beside each face, as OpenFOAM's own viscous force is."""
        wall, ring = (slots.closed(case.points[:, number]) for number in (0, 1))
        # Multiplying by it gives a vector's counter-clockwise part as real, and its inward part as imaginary.
        to_face_axes = jnp.abs(jnp.diff(wall)) / jnp.diff(wall)
        heights = -(to_face_axes * ((ring - wall)[1:] + (ring - wall)[:-1]) / 4).imag
        # Readings are taken at the ends of the solver's steps.
        levels = (inputs.start + inputs.end + (inputs.end - inputs.start) / self.solver_steps) / 2
        slip = (levels[:, None] * case.blowing.imag).sum(axis=0)
        return 2 * ((to_face_axes * velocity).real - slip) / (case.reynolds * heights)

    def _outputs(self, case: SectionCase, inputs: Inputs, readings: Array) -> Outputs:
        rays = self.layout.rays
        places = rays + len(case.instruments.points)
        loads, pressure, vectors = jnp.split(readings, [FORCE_COLUMNS, FORCE_COLUMNS + places])
        velocity, *vorticity = vectors.reshape(-1, places, 3)
        force = 2 * case.instruments.to_stream_axes * (loads[0] + 1j * loads[1])
        shear = self._wall_shear(case, inputs, velocity[:rays, 0] + 1j * velocity[:rays, 1])
        measured = {
            "cl": force.imag,
            "cd": force.real,
            # OpenFOAM's moment is counter-clockwise about the nose.
            "cm": 2 * (0.25 * loads[1] - loads[5]),
            "wall_pressure": jnp.interp(np.arange(rays), case.face_indices, 2 * pressure[:rays]),
            "wall_shear": jnp.interp(np.arange(rays), case.face_indices, shear),
        }
        outputs = case.instruments.outputs(measured, inputs)
        if not vorticity:
            return outputs
        probed = 2 * pressure, velocity[:, 0], velocity[:, 1], vorticity[0][:, 2]
        return outputs | {f"probe_{name}": values[rays:] for name, values in zip(body.PROBED, probed, strict=True)}

    def develop(self, case: SectionCase, skip: Array) -> Starts:
        write_case = partial(
            airfoil_case.write_case,
            force_limit=body.FORCE_LIMIT,
            time_step=self.interval / self.solver_steps,
            steps=self.solver_steps,
            averages_probes=self.native.averages_probes,
        )
        places = case.points, case.blowing, case.instruments.points
        handles, readings = self.bridge.develop(write_case, skip, *places, case.alpha, case.reynolds, *(case.gas or ()))
        still = jnp.zeros(len(case.blowing))
        history = jax.vmap(partial(self._outputs, case, Inputs(still, still, skip, jnp.zeros((), int))))(readings)
        plan = self.bridge.plan
        recent = jax.tree.map(lambda leaf: leaf[-4 * plan.starts * plan.spacing :], history)
        return Starts(handles, jax.tree.map(self.bridge.at_starts, history), body.settled_means(recent))

    def advance(self, case: SectionCase, state: Handle, inputs: Inputs, time: Array) -> tuple[Handle, Outputs]:
        handle, readings = self.bridge.advance(state, inputs.end, inputs.skip, inputs.left)
        return handle, self._outputs(case, inputs, readings)

    def sample(self, case: SectionCase, state: Handle, last: Outputs) -> Outputs:
        return {name: value for name, value in last.items() if name.startswith("probe_")}

    def snapshot(self, case: SectionCase, state: Handle) -> Snapshot | None:
        if (flow := self.bridge.snapshot(state)) is None:
            return None
        fields = dict(flow.fields or dict.fromkeys(body.PROBED, np.zeros(0)))
        fields["pressure"] = 2 * (fields["pressure"] - (Gas(*map(float, case.gas)).pressure if case.gas else 0))
        snapshot = case.instruments.snapshot(flow.points, flow.cells, fields)
        return snapshot if flow.fields else snapshot._replace(fields={})

    def in_words(self, params: Any) -> dict[str, str]:
        grid = f"OpenFOAM's {self.native.resolution} mesh"
        return self.native.in_words(params) | {"Grid": grid, "Time step": f"{self.interval / self.solver_steps:.3g}"}

    def export(self, state: Handle, folder: str | os.PathLike[str], every: int, frames: int) -> None:
        self.bridge.export(state, folder, every * self.solver_steps, frames)
