"""The airfoil problems on OpenFOAM. Only the flow differs: reward, actions and sensors are the native ones."""

import math
import os
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Complex, Float

from afcjax import geometry
from afcjax.envs.airfoil import AirfoilEnv
from afcjax.envs.body import FORCE_LIMIT, BodyState
from afcjax.envs.section import SectionEnv
from afcjax.envs.synthetic_jet import SyntheticJetEnv
from afcjax.solvers.conformal import Case, Compressible, Loads, Mesh
from afcjax.solvers.conformal.scheme import jet_thrust
from afcjax.solvers.openfoam import Settings, airfoil_case
from afcjax.solvers.openfoam.callbacks import Bridge, Handle
from afcjax.solvers.openfoam.coupling import FORCE_COLUMNS
from afcjax.solvers.openfoam.development import Development
from afcjax.solvers.openfoam.polymesh import Layout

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


class FoamFlow(struct.PyTreeNode):
    handle: Handle
    jets: Float[Array, " jets"]


@dataclass(frozen=True, kw_only=True)
class FoamSectionEnv(SectionEnv):
    """Jets on an airfoil in pimpleFoam, or with a Mach number in rhoPimpleFoam.

    Example:
        env, params = afcjax.make("airfoil", airfoil="NACA4412", solver="openfoam")
    """

    layout: Layout
    solver_steps: int
    bridge: Bridge
    field_probes: int
    """How many points away from the wall are read."""

    def _mesh(self, mapping: geometry.ConformalMap) -> FoamMesh:
        points = jnp.asarray(self.layout.points(mapping))
        faces = (points[:, 0] + jnp.roll(points[:, 0], -1)) / 2
        return FoamMesh(**vars(super()._mesh(mapping).replace(wall=faces)), points=points)

    def _loads(self, case: Case, readings: Array, thrust: Array) -> Loads:
        force = 2 * case.to_wind_axes * (readings[0] + 1j * readings[1])
        rays, places = self.layout.rays, self.layout.rays + self.field_probes
        pressure = 2 * readings[FORCE_COLUMNS:][:places]
        velocity = readings[FORCE_COLUMNS + places :].reshape(-1, 3)[rays:, :2]
        field = jnp.vstack([pressure[rays:], velocity.T])
        return Loads(force.imag, force.real, None, thrust.imag, thrust.real, pressure[:rays], None, field)

    def _field_points(self, sensors: Any) -> Complex[Array, " field_probes"]:
        return jnp.zeros(0, complex)

    def _settle(self, params: Any, case: Case, sensors: Any) -> tuple[Any, Array, Array]:
        points = params.mesh.points
        jets, _ = self._layout(params.replace(mesh=params.mesh.replace(wall=points[:, 0])))
        # The last face closes the wall at the trailing edge, where no jet is.
        outflows = jnp.diff(jets.stream, append=jets.stream[:, -1:])
        steps: dict[str, Any] = {"time_step": self.solver.interval / self.solver_steps, "steps": self.solver_steps}
        write_case = partial(airfoil_case.write_case, force_limit=FORCE_LIMIT, **steps)
        places = points, outflows, self._field_points(sensors)
        flow = case.alpha, case.reynolds, *(case.gas or ())
        starts, readings = self.bridge.develop(write_case, ~self._valid(params), *places, *flow)
        loads = jax.vmap(lambda row: self._loads(case, row, jnp.zeros((), complex)))(readings)
        sensed = jax.vmap(lambda each: self._read(sensors, case, None, each))(loads)
        return starts, self.bridge.at_starts(sensed), loads.cd.reshape(-1, self.start_spacing).mean(axis=1)

    def _restart(self, case: Case, start: Any) -> FoamFlow:
        return FoamFlow(start, jnp.zeros(len(case.jets.thrust)))

    def _advance(self, case: Case, flow: FoamFlow, jets: Array, broken: Array, left: Array) -> tuple[Any, Loads]:
        handle, readings = self.bridge.advance(flow.handle, jets, broken, left)
        return FoamFlow(handle, jets), self._loads(case, readings, jet_thrust(case, flow.jets, jets))

    def fields(self, *_: Any, **__: Any) -> NoReturn:  # type: ignore[override]
        raise ValueError("OpenFOAM's fields are read in ParaView: call env.export(state, folder)")

    def export(self, state: BodyState, folder: str | os.PathLike[str], every: int = 2, frames: int = 100) -> None:
        """Write the episode up to this state as a case that opens in ParaView. It runs the solver through it again.

        Args:
            every: The solver's intervals between the times that are written.
            frames: How many of the latest of those times to keep.
        """
        self.bridge.export(state.flow.handle, folder, every * self.solver_steps, frames)


@dataclass(frozen=True, kw_only=True)
class FoamAirfoilEnv(FoamSectionEnv, AirfoilEnv):
    pass


@dataclass(frozen=True, kw_only=True)
class FoamSyntheticJetEnv(FoamSectionEnv, SyntheticJetEnv):
    """Its sensors are OpenFOAM's own probes."""

    def _sensors(self, mesh: Mesh, points: Array) -> Array:
        return points

    def _field_points(self, sensors: Array) -> Array:
        return sensors

    def _sensed(self, sensors: Any, field: Array) -> Array:
        return field


def on_openfoam(
    native: SectionEnv, resolution: str, field_probes: int = 0, development_time: float | None = None, **limits: Any
) -> Any:
    """The same problem on OpenFOAM. `limits` go to `Settings.of`."""
    slow_gas = isinstance(native.solver, Compressible) and native.band.high <= 200
    layout, time_step = (SLOW_GAS_RESOLUTIONS if slow_gas else RESOLUTIONS)[resolution]
    if development_time is None:
        development_time = 90.0 if slow_gas else 36.0
    if not 0 < development_time <= 1000:
        raise ValueError("development_time must lie between 0 and 1000")
    interval, spacing = native.solver.interval, native.start_spacing
    rounds = math.ceil(development_time / (spacing * interval) - 1e-9)
    # With probes in the field, the velocity's three components are read wherever the pressure is.
    readings = FORCE_COLUMNS + (layout.rays + field_probes) * (4 if field_probes else 1)
    plan = Development(rounds, spacing, min(STARTS * (1 + slow_gas), rounds))
    bridge = Bridge(Settings.of(**limits), readings, plan)
    changes: dict[str, Any] = {
        "batch_width": bridge.batch_width,
        "recipe": {**native.recipe, "solver": "openfoam", "development_time": development_time},
        "solver_steps": math.ceil(native.jet_limit * interval / time_step - 1e-9),
    }
    kind = FoamSyntheticJetEnv if isinstance(native, SyntheticJetEnv) else FoamAirfoilEnv
    return kind(**vars(native) | changes, layout=layout, bridge=bridge, field_probes=field_probes)
