"""The airfoil problem on OpenFOAM. Only the flow differs: reward, actions and sensors are the native environment's."""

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
from afcjax.flow import Case, Loads, Mesh
from afcjax.flow.loads import jet_thrust
from afcjax.openfoam import Settings, airfoil_case
from afcjax.openfoam.callbacks import Bridge, Handle
from afcjax.openfoam.coupling import FORCE_COLUMNS
from afcjax.openfoam.development import Development
from afcjax.openfoam.polymesh import Layout

RESOLUTIONS = {
    "coarse": (Layout(80, 32, 0.01), 4),
    "standard": (Layout(208, 80, 0.0035), 8),
    "fine": (Layout(336, 126, 0.002), 20),
}
"""The mesh, and the solver's steps an action."""
STARTS, START_SPACING = 8, 3


class FoamMesh(Mesh):
    """Its `wall` is the centres of OpenFOAM's wall faces, where the pressure is known."""

    points: Complex[Array, "rays rings"]


class FoamFlow(struct.PyTreeNode):
    handle: Handle
    jets: Float[Array, " jets"]


@dataclass(frozen=True, kw_only=True)
class FoamAirfoilEnv(AirfoilEnv):
    """Jets and pressure taps on an airfoil, in pimpleFoam.

    Example:
        env, params = afcjax.make("airfoil", airfoil="NACA4412", solver="openfoam")
    """

    layout: Layout
    solver_steps: int
    bridge: Bridge

    def _mesh(self, mapping: geometry.ConformalMap) -> FoamMesh:
        points = jnp.asarray(self.layout.points(mapping))
        faces = (points[:, 0] + jnp.roll(points[:, 0], -1)) / 2
        return FoamMesh(**vars(super()._mesh(mapping).replace(wall=faces)), points=points)

    def _loads(self, case: Case, readings: Array, thrust: Array) -> Loads:
        force = 2 * case.to_wind_axes * (readings[0] + 1j * readings[1])
        return Loads(force.imag, force.real, thrust.imag, thrust.real, 2 * readings[FORCE_COLUMNS:])

    def _settle(self, params: Any, case: Case, sensors: Any) -> tuple[Any, Array, Array]:
        points = params.mesh.points
        jets, _ = self._layout(params.replace(mesh=params.mesh.replace(wall=points[:, 0])))
        # The last face closes the wall at the trailing edge, where no jet is.
        outflows = jnp.diff(jets.stream, append=jets.stream[:, -1:])
        steps: dict[str, Any] = {"time_step": self.solver.interval / self.solver_steps, "steps": self.solver_steps}
        write_case = partial(airfoil_case.write_case, force_limit=FORCE_LIMIT, **steps)
        starts, readings = self.bridge.develop(
            write_case, ~self._valid(params), points, outflows, params.alpha, params.reynolds
        )
        loads = jax.vmap(lambda row: self._loads(case, row, jnp.zeros((), complex)))(readings)
        sensed = jax.vmap(lambda each: self._read(sensors, case, None, each))(loads)
        return starts, self.bridge.at_starts(sensed), loads.cd.reshape(-1, START_SPACING).mean(axis=1)

    def _restart(self, case: Case, start: Any) -> FoamFlow:
        return FoamFlow(start, jnp.zeros(len(case.jets.thrust)))

    def _advance(self, case: Case, state: BodyState, jets: Array, broken: Array) -> tuple[Any, Loads]:
        handle, readings = self.bridge.advance(state.flow.handle, jets, broken, self.episode_steps - state.step - 1)
        return FoamFlow(handle, jets), self._loads(case, readings, jet_thrust(case, state.flow.jets, jets))

    def fields(self, *_: Any, **__: Any) -> NoReturn:  # type: ignore[override]
        raise ValueError("OpenFOAM's fields are read in ParaView: call env.export(state, folder)")

    def export(self, state: BodyState, folder: str | os.PathLike[str], every: int = 2, frames: int = 100) -> None:
        """Write the episode up to this state as a case that opens in ParaView. It runs the solver through it again.

        Args:
            every: The steps between the times that are written.
            frames: How many of the latest of those times to keep.
        """
        self.bridge.export(state.flow.handle, folder, every * self.solver_steps, frames)


def on_openfoam(native: AirfoilEnv, resolution: str, development_time: float = 36.0, **limits: Any) -> FoamAirfoilEnv:
    """The same problem on OpenFOAM. `limits` go to `Settings.of`."""
    if not 0 < development_time <= 1000:
        raise ValueError("development_time must lie between 0 and 1000")
    (layout, steps), rounds = (
        RESOLUTIONS[resolution],
        math.ceil(development_time / (START_SPACING * native.solver.interval) - 1e-9),
    )
    plan = Development(rounds, START_SPACING, min(STARTS, rounds))
    bridge = Bridge(Settings.of(**limits), FORCE_COLUMNS + layout.rays, plan)
    changes: dict[str, Any] = {
        "batch_width": bridge.batch_width,
        "recipe": {**native.recipe, "solver": "openfoam", "development_time": development_time},
    }
    return FoamAirfoilEnv(
        **vars(native) | changes, layout=layout, solver_steps=round(steps * native.jet_limit), bridge=bridge
    )
