"""Separation control on an airfoil, with wall jets and pressure taps on its upper surface."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.choices import require_choice
from afcjax.core.spaces import Box
from afcjax.envs.plant import listed, plain
from afcjax.envs.section import Section, SectionEnv, SectionParams, foam_options, jet_limit_for
from afcjax.solvers.conformal import Case, Jets, Loads, resolutions
from afcjax.solvers import surface

REWARDS: dict[str, dict[str, float]] = {
    "lift-minus-drag": {},
    "lift-to-drag": {"lift_weight": 0.0, "drag_weight": 0.0, "lift_to_drag_weight": 1.0, "action_weight": 0.0},
}
PROBES = 0.05, 0.11, 0.17, 0.34, 0.41, 0.59, 0.66, 0.84, 0.9, 0.96
"""Between the default jets. Within a slot the pressure varies faster than a grid resolves, and no tap could sit."""
MAX_JETS = 12
# Jets can bring the mean drag of the first few steps through zero, where a ratio would be unbounded.
_LEAST_DRAG = 0.02


class AirfoilParams(SectionParams):
    probe_positions: Float[Array, " probes"]
    lift_weight: Float[Array, ""]
    drag_weight: Float[Array, ""]
    lift_to_drag_weight: Float[Array, ""]
    action_weight: Float[Array, ""]


@dataclass(frozen=True, kw_only=True)
class AirfoilEnv(SectionEnv):
    """Jets and pressure taps on the upper surface of a stalled airfoil.

    An action is one peak velocity a jet, in [-1, 1]; the jets' net mass flux is held at zero. The observation is the
    pressure coefficient at the probes. Like the forces, it is a mean over the step. The reward is

        lift_weight Cl - drag_weight Cd + lift_to_drag_weight (n R(n) - (n - 1) R(n - 1)) - action_weight sqrt(|jets|)

    at step n, where R(n) is mean Cl over mean Cd of the first n steps. So that term sums to n R(n).

    Example:
        env, params = afcjax.make("airfoil", airfoil="NACA4412", alpha=18.0, jet_positions=[0.1, 0.4])
    """

    narrowest_jet: float = 0.02
    development_steps: int = 510
    start_spacing: int = 3

    def task(self, airfoil: Section = "NACA0012", **settings: Any) -> AirfoilParams:
        settings = self._settings(settings)
        jets = listed("jet_positions", settings.get("jet_positions", (0.25, 0.5, 0.75)), 2, MAX_JETS)
        probes = listed("probe_positions", settings.get("probe_positions", PROBES))
        defaults: dict[str, Any] = {
            "alpha": 20.0,
            "reynolds": 1000.0,
            "wiring": np.eye(len(jets)),
            "sensor_noise": 0.0,
            "jet_positions": jets,
            "jet_widths": np.full(len(jets), 0.05),
            "jet_speed": 1.0,
            "probe_positions": probes,
            "lift_weight": 1.0,
            "drag_weight": 0.5,
            "lift_to_drag_weight": 0.0,
            "action_weight": 0.1,
        }
        return self._task(AirfoilParams(**self._shape(airfoil), **self._fluid(), **defaults), settings)

    def observation_space(self, params: AirfoilParams) -> Box:
        return Box(-np.inf, np.inf, jnp.asarray(params.probe_positions).shape[-1:])

    def interface(self, params: AirfoilParams) -> dict[str, Any]:
        return {"probe_positions": params.probe_positions, "jet_positions": params.jet_positions}

    def _layout_values(self, params: AirfoilParams) -> list[Array]:
        return [params.jet_positions, params.jet_widths, params.probe_positions]

    def _layout(self, params: AirfoilParams) -> tuple[Jets, Array]:
        wall = params.mesh.wall
        jets = Jets.of(
            self.solver.grid,
            params.mesh,
            surface.Slots(
                surface.on_upper_surface(wall, params.jet_positions),
                params.jet_widths,
                jnp.ones(len(params.jet_widths), complex),
                jnp.full(len(params.jet_widths), 1.0),
            ),
        )
        return jets, surface.taps(wall, surface.on_upper_surface(wall, params.probe_positions))

    def _actuate(self, params: AirfoilParams, command: Array) -> Array:
        return params.jet_speed * surface.balance(command, params.jet_widths)

    def _read(self, sensors: Array, case: Case, flow: Any, loads: Loads) -> Array:
        return (sensors * loads.wall_pressure[None]).sum(axis=1)

    def _reward(self, params: AirfoilParams, loads: Loads, jets: Array) -> Array:
        squared = jnp.sum(jets**2)
        # The inner `where` makes the gradient at zero action zero instead of NaN.
        effort = jnp.where(squared > 0, jnp.where(squared > 0, squared, 1) ** 0.25, 0)
        return params.lift_weight * loads.cl - params.drag_weight * loads.cd - params.action_weight * effort

    def _worth_of_means(self, params: AirfoilParams, cl: Array, cd: Array) -> Array:
        # A ratio at each step would pay for brief dips in drag, whatever they cost afterwards.
        return params.lift_to_drag_weight * cl / jnp.maximum(cd, _LEAST_DRAG)

    def _requirements(self, params: AirfoilParams) -> dict[str, Array]:
        if not params.jet_positions.shape == params.jet_widths.shape == params.wiring.shape[1:]:
            raise ValueError(
                "jet_positions, jet_widths and wiring must agree on the number of jets; make sets all three"
            )
        at, half = params.jet_positions, params.jet_widths / 2
        # Neighbours may touch, whichever way their positions were rounded.
        apart = jnp.abs(at[:, None] - at[None]) >= half[:, None] + half[None] - 1e-6
        return super()._requirements(params) | {
            "jets must not overlap": jnp.all(apart | np.eye(len(at), dtype=bool)),
            "probe_positions must lie between x/c = 0 and 1": jnp.all(jnp.abs(params.probe_positions - 0.5) <= 0.5),
        }


def build(
    airfoil: Section = "NACA0012",
    resolution: str = "standard",
    solver: str = "native",
    episode_steps: int = 200,
    reward: str = "lift-minus-drag",
    **settings: Any,
) -> tuple[AirfoilEnv, AirfoilParams]:
    """The environment and its unprepared params. `settings` are fields of `AirfoilParams`, or OpenFOAM's options."""
    foam = foam_options(solver, settings)
    require_choice("reward", reward, REWARDS)
    settings = REWARDS[reward] | settings
    jet_limit = jet_limit_for(settings.get("jet_speed", 1.0))
    table = resolutions.AIRFOIL_IN_GAS if "mach" in settings else resolutions.AIRFOIL
    env = AirfoilEnv(
        band=resolutions.choose(
            table, resolution, settings.get("reynolds", 1000.0), 0.1, jet_limit, settings.get("alpha", 20.0)
        ),
        jet_limit=jet_limit,
        episode_steps=episode_steps,
        recipe={"name": "airfoil", "resolution": resolution, "settings": plain(settings)},
    )
    if foam is not None:
        from afcjax.envs.foam_section import on_openfoam

        env = on_openfoam(env, resolution, **foam)
    return env, env.task(airfoil)
