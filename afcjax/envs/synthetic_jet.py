"""One jet near the nose of a stalled airfoil in compressible flow, with sensors around it and in its wake."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

from afcjax.choices import require_choice
from afcjax.core.spaces import Box
from afcjax.envs.plant import listed, plain
from afcjax.envs.section import Section, SectionEnv, SectionParams, foam_options, jet_limit_for
from afcjax.solvers.conformal import Case, Jets, Loads, Mesh, Probes, resolutions
from afcjax.solvers import surface

SHEDDING_PERIOD = 4.33
"""Of the nominal case without control."""
PLACEMENTS = "foil", "wake", "full"
VARIABLES = {"pressure": slice(1), "velocity": slice(1, 3), "both": slice(3)}
REWARDS = {
    "paper": {"lift_weight": 0.0, "lift_size_weight": 0.2},
    "signed": {"lift_weight": 0.2, "lift_size_weight": 0.0},
}
PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"suction": False, "action_time": SHEDDING_PERIOD, "episode_steps": 25, "reward": "paper"},
    "feedback": {
        "suction": True,
        "action_time": SHEDDING_PERIOD / 10,
        "episode_steps": 100,
        "reward": "paper",
        "jet_widths": 0.05,
        "jet_speed": 1.0,
    },
}
FOIL_PROBES = 0.05, 0.25, 0.5, 0.75, 0.95
WAKE_PROBES = [(x, y) for x in (1.0, 1.5, 2.25, 3.0) for y in (-0.5, 0.0, 0.5)]
_PROBE_HEIGHT = 0.08
_LONGEST_RAMP = SHEDDING_PERIOD / 10


class SyntheticJetParams(SectionParams):
    foil_probes: Float[Array, " pairs"]
    """x/c. Each has one sensor 0.08 above the section, and one as far below."""
    wake_probes: Float[Array, "probes 2"]
    """From mid-chord, along the wind and across it."""
    reward_offset: Float[Array, ""]
    drag_weight: Float[Array, ""]
    lift_weight: Float[Array, ""]
    lift_size_weight: Float[Array, ""]
    action_weight: Float[Array, ""]


@dataclass(frozen=True, kw_only=True)
class SyntheticJetEnv(SectionEnv):
    """The problem of Scientific Reports 16:528, and a form of it in which feedback matters.

    The action is the jet's uniform velocity over `jet_speed`: from 0 to 1, or with `suction` from -1. The observation
    is the pressure coefficient at each sensor, then u, then v, as means over the action's last interval. The reward is

        reward_offset - drag_weight Cd + lift_weight Cl - lift_size_weight |Cl| - action_weight jet²

    Example:
        env, params = afcjax.make("synthetic-jet", preset="feedback", placement="wake", variables="velocity")
    """

    suction: bool
    placement: str
    variables: str
    narrowest_jet: float = 0.005

    def task(self, airfoil: Section = "NACA0012", **settings: Any) -> SyntheticJetParams:
        settings = self._settings(settings)
        defaults: dict[str, Any] = {
            "alpha": 35.0,
            "reynolds": 100.0,
            "mach": 0.2,
            "gamma": 1.097,
            "prandtl": 0.72,
            "wiring": np.eye(1),
            "sensor_noise": 0.0,
            "jet_positions": [0.1],
            "jet_widths": [0.0133],
            "jet_speed": 0.3,
            "foil_probes": listed("foil_probes", settings.get("foil_probes", FOIL_PROBES)),
            "wake_probes": listed("wake_probes", settings.get("wake_probes", WAKE_PROBES), points=True),
            "reward_offset": 3.0,
            "drag_weight": 1.0,
            "action_weight": 0.0,
            **REWARDS["paper"],
        }
        return self._task(SyntheticJetParams(**self._shape(airfoil), **defaults), settings)

    def action_space(self, params: Any) -> Box:
        return Box(-1.0 if self.suction else 0.0, 1.0, (1,))

    def observation_space(self, params: SyntheticJetParams) -> Box:
        foil, wake = 2 * np.shape(params.foil_probes)[-1], np.shape(params.wake_probes)[-2]
        places = {"foil": foil, "wake": wake, "full": foil + wake}[self.placement]
        return Box(-np.inf, np.inf, (places * len(range(3)[VARIABLES[self.variables]]),))

    def interface(self, params: SyntheticJetParams) -> dict[str, Any]:
        foil, wake = {"foil_probes": params.foil_probes}, {"wake_probes": params.wake_probes}
        probes = {"foil": foil, "wake": wake, "full": foil | wake}[self.placement]
        return probes | {"jet_positions": params.jet_positions}

    def sensor_points(self, params: SyntheticJetParams) -> Complex[Array, " places"]:
        """Where the sensors are, in body axes: above the section, below it, and then in the wake."""
        wall, (along, across) = params.mesh.wall, jnp.asarray(params.wake_probes).T

        def above(wall: Array) -> Array:
            places = surface.on_upper_surface(wall, jnp.asarray(params.foil_probes))
            return jnp.interp(places, surface.arc_length(wall), wall) + 1j * _PROBE_HEIGHT

        foil = [above(wall), above(wall[::-1].conj()).conj()]
        wake = [0.5 + (along + 1j * across) * jnp.exp(1j * jnp.radians(params.alpha))]
        return jnp.concatenate({"foil": foil, "wake": wake, "full": foil + wake}[self.placement])

    def _layout_values(self, params: SyntheticJetParams) -> list[Array]:
        return [params.jet_positions, params.jet_widths, params.foil_probes, params.wake_probes]

    def _layout(self, params: SyntheticJetParams) -> tuple[Jets, Any]:
        wall = params.mesh.wall
        jets = Jets.of(
            self.solver.grid,
            params.mesh,
            surface.Slots(
                surface.on_upper_surface(wall, params.jet_positions),
                params.jet_widths,
                jnp.ones(len(params.jet_widths), complex),
                jnp.full(len(params.jet_widths), 0.0),
            ),
        )
        return jets, self._sensors(params.mesh, self.sensor_points(params))

    def _sensors(self, mesh: Mesh, points: Array) -> Any:
        return Probes.at(mesh.nodes, jnp.stack([points.real, points.imag], axis=1))

    def _sensed(self, sensors: Probes, field: Array) -> Float[Array, "3 places"]:
        return jnp.stack([sensors.read(row) for row in field])

    def _read(self, sensors: Any, case: Case, flow: Any, loads: Any) -> Array:
        return self._sensed(sensors, loads.field)[VARIABLES[self.variables]].ravel()

    def _actuate(self, params: SyntheticJetParams, command: Array) -> Array:
        return params.jet_speed * command

    def _reward(self, params: SyntheticJetParams, loads: Loads, jets: Array) -> Array:
        lift = params.lift_weight * loads.cl - params.lift_size_weight * jnp.abs(loads.cl)
        return params.reward_offset - params.drag_weight * loads.cd + lift - params.action_weight * jnp.sum(jets**2)

    def _requirements(self, params: SyntheticJetParams) -> dict[str, Array]:
        distance = jnp.hypot(*params.wake_probes.T)
        return super()._requirements(params) | {
            "foil_probes must lie between x/c = 0 and 1": jnp.all(jnp.abs(params.foil_probes - 0.5) <= 0.5),
            "wake_probes must lie between 0.6 and 10 chords from mid-chord": jnp.all(
                (distance >= 0.6) & (distance <= 10)
            ),
        }


def build(
    airfoil: Section = "NACA0012",
    preset: str = "paper",
    resolution: str = "standard",
    solver: str = "native",
    placement: str = "full",
    variables: str = "both",
    **settings: Any,
) -> tuple[SyntheticJetEnv, SyntheticJetParams]:
    """The environment and its unprepared params. `settings` change the preset, or are OpenFOAM's options."""
    choices: dict[str, Any] = {"placement": placement, "variables": variables}
    for name, value, known in (
        ("preset", preset, PRESETS),
        ("placement", placement, PLACEMENTS),
        ("variables", variables, VARIABLES),
    ):
        require_choice(name, value, known)
    foam, defaults = foam_options(solver, settings), PRESETS[preset]
    require_choice("reward", reward := settings.pop("reward", defaults["reward"]), REWARDS)
    settings = defaults | REWARDS[reward] | settings
    suction, action_time, steps, _ = map(settings.pop, ("suction", "action_time", "episode_steps", "reward"))
    if not 0.05 <= action_time <= 50:
        raise ValueError("action_time must lie between 0.05 and 50")
    intervals, jet_limit = int(np.ceil(action_time / _LONGEST_RAMP - 1e-6)), jet_limit_for(settings.get("jet_speed", 0))
    reynolds, interval = settings.get("reynolds", 100.0), action_time / intervals
    alpha = settings.get("alpha", 35.0)
    recipe = {"name": "synthetic-jet", "preset": preset, "resolution": resolution, "action_time": action_time}
    env = SyntheticJetEnv(
        band=resolutions.choose(resolutions.AIRFOIL_IN_GAS, resolution, reynolds, interval, jet_limit, alpha),
        jet_limit=jet_limit,
        episode_steps=steps,
        intervals=intervals,
        # Shedding this near its onset takes long to reach its full strength.
        development_steps=round(120 / interval),
        start_spacing=max(1, round(_LONGEST_RAMP / interval)),
        suction=bool(suction),
        recipe=recipe | choices | {"suction": bool(suction), "settings": plain(settings)},
        **choices,
    )
    if foam is not None:
        from afcjax.envs.foam_section import on_openfoam

        env = on_openfoam(env, resolution, len(env.sensor_points(env.task(airfoil))), **foam)
    return env, env.task(airfoil)
